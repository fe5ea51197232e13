/** Runs in the sandboxed frame, which has no origin, no cookie and no network. Only here may a task's markup run. */
import type { Drawing } from "./messages";

addEventListener("message", ({ source, data }: MessageEvent<Drawing>) => {
  // Outside its sandbox, as behind a proxy that drops the policy, this page has the origin that keeps the sign-in.
  if (source !== parent || origin !== "null") return;
  if (data.kind === "html") {
    document.open();
    document.write(data.text);
    document.close();
  } else {
    import("./figure")
      .then(({ draw }) => draw(data.text, data.colors))
      .catch((error: Error) => {
        document.body.style.cssText = `font: 14px system-ui; color: ${data.colors.text}; background: ${data.colors.surface}`;
        document.body.textContent = `This figure could not be drawn: ${error.message}`;
      });
  }
});
