/** Text as it was meant, whatever an editor, a chat or a web page added to it. */
export const clean = (text: string) =>
  text
    .replace(/[\ufeff\u200b]/g, "")
    .replace(/\r\n?/g, "\n")
    .replaceAll("\u00a0", " ")
    .trim();

export const cleanLines = (text: string) => clean(text).split("\n").map(clean).join("\n");

/** Slashes nest, so the spaces around them and any empty parts go. */
export const cleanProject = (name: string) => name.split("/").map(clean).filter(Boolean).join("/");
