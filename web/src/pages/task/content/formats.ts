/** How a file is shown, by its extension. What the server or the task calls its type is never taken. Pure. */

export type Form = "table" | "plotly" | "html" | "text" | "image" | "audio" | "video";

const MIB = 2 ** 20;
export const MOST_SHOWN = 64 * MIB;
export const MOST_UNASKED = 8 * MIB;
export const MOST_TEXT = 256 * 1024;

export const MEDIA_TYPES = new Map([
  ...["png", "jpeg", "gif", "webp", "avif", "bmp"].map((each) => [each, `image/${each}`] as const),
  ...["wav", "ogg", "flac"].map((each) => [each, `audio/${each}`] as const),
  ...["mp4", "webm"].map((each) => [each, `video/${each}`] as const),
  ...Object.entries({ jpg: "image/jpeg", svg: "image/svg+xml", mp3: "audio/mpeg", m4a: "audio/mp4" }),
]);

const TEXTS =
  "txt log out err md rst csv tsv json jsonl yaml yml toml ini cfg xml py sh sql diff patch".split(" ");

export function formOf(extension: string): Form | undefined {
  if (extension === "html" || extension === "htm") return "html";
  if (TEXTS.includes(extension)) return "text";
  return MEDIA_TYPES.get(extension)?.split("/")[0] as Form | undefined;
}

export const extensionOf = (filename: string) => /\.(\w+)$/.exec(filename)?.[1]?.toLowerCase() ?? "";
