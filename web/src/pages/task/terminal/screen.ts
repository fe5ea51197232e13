/** xterm.js, fitted to a page whose policy allows no style without its nonce. */
import "@xterm/xterm/css/xterm.css";

import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";

import { STYLE_NONCE } from "@/theme/nonce";

/** xterm makes its `<style>` elements as it opens, and its `documentOverride` option does not reach all of them. */
function withNonce(open: () => void) {
  const plain = document.createElement.bind(document);
  document.createElement = (tag: string) =>
    Object.assign(plain(tag), tag === "style" && { nonce: STYLE_NONCE });
  try {
    open();
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}

/**
 * xterm colours a cell through its `style` attribute, which the policy refuses.
 * The same declarations are allowed through `style.cssText`.
 */
function setAttribute(this: HTMLSpanElement, name: string, value: string) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

const FONT = "'JetBrains Mono Variable', ui-monospace, monospace";

/** xterm measures its cells once, so the font must be there first. */
export const fontLoaded = () => document.fonts.load(`13px ${FONT}`).catch(() => {});

export function openScreen(holder: HTMLElement): { terminal: Terminal; dispose: () => void } {
  HTMLSpanElement.prototype.setAttribute = setAttribute;
  const terminal = new Terminal({
    fontFamily: FONT,
    fontSize: 13,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: { background: getComputedStyle(holder).backgroundColor, foreground: "#dfe3ec" },
  });
  const fitting = new FitAddon();
  terminal.loadAddon(fitting);
  terminal.attachCustomKeyEventHandler(({ key, shiftKey, ctrlKey }) => {
    const leaves = key === "Tab" && shiftKey;
    const copies = key === "c" && ctrlKey && terminal.hasSelection();
    return !leaves && !copies;
  });
  withNonce(() => terminal.open(holder));
  // After a copy, Ctrl+C must interrupt again.
  terminal.element!.addEventListener("copy", () => setTimeout(() => terminal.clearSelection()));
  fitting.fit();
  const resizing = new ResizeObserver(() => fitting.fit());
  resizing.observe(holder);
  return {
    terminal,
    dispose() {
      resizing.disconnect();
      terminal.dispose();
      Reflect.deleteProperty(HTMLSpanElement.prototype, "setAttribute");
    },
  };
}
