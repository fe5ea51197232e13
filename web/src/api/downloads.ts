import { request } from "./client";

/** An address for what cannot send a header. `path` starts with `/api/v1/`. */
async function ticketFor(path: string, filename: string): Promise<string> {
  const response = await request("/api/v1/sign-in/tickets", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ path, filename }),
  });
  return ((await response.json()) as { url: string }).url;
}

/** The browser streams it to disk, whatever its size. */
export async function download(path: string, filename: string) {
  follow(await ticketFor(path, filename), filename);
}

/** Saves what the page itself has made. */
export function save(content: Blob, filename: string) {
  const url = URL.createObjectURL(content);
  follow(url, filename);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

function follow(href: string, filename: string) {
  Object.assign(document.createElement("a"), { href, download: filename }).click();
}
