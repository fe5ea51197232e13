/** Reads a terminal's control codes. What comes out is text and a few named styles, never markup. */

export interface Style {
  /** One of the 16 basic colours. Others are brought to the nearest, so that each can be read in either theme. */
  color?: number;
  background?: number;
  bold?: boolean;
  dim?: boolean;
  italic?: boolean;
  underline?: boolean;
  inverse?: boolean;
}

export interface Span {
  text: string;
  style: Style;
}

/* eslint-disable no-control-regex */
const CODE =
  /\x1b\[[0-?]*[ -/]*(?:[@-~]|$)|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
const SETS_STYLE = /^\x1b\[([\d;:]*)m$/;
/* eslint-enable no-control-regex */

export const withoutCodes = (text: string) => text.replace(CODE, "");

/** A line's pieces, and the style that the next line starts in. */
export function styled(line: string, style: Style = {}): { spans: Span[]; style: Style } {
  let spans: Span[] = [];
  let from = 0;
  let returned = false;
  const write = (text: string) => {
    if (!text) return;
    if (returned) spans = [];
    returned = false;
    spans.push({ text, style });
  };
  for (const { 0: code, index } of line.matchAll(CODE)) {
    write(line.slice(from, index));
    from = index + code.length;
    const setting = SETS_STYLE.exec(code);
    const last = spans.at(-1);
    if (setting) style = restyled(style, setting[1]!);
    else if (["\r", "\x1b[G", "\x1b[1G", "\x1b[2K"].includes(code)) returned = true;
    else if (code === "\b" && last) {
      last.text = last.text.slice(0, -1);
      if (!last.text) spans.pop();
    }
  }
  write(line.slice(from));
  return { spans, style };
}

const SWITCHES: Record<number, Style> = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  7: { inverse: true },
  22: { bold: undefined, dim: undefined },
  23: { italic: undefined },
  24: { underline: undefined },
  27: { inverse: undefined },
  39: { color: undefined },
  49: { background: undefined },
};

function restyled(before: Style, settings: string): Style {
  let style = { ...before };
  const codes = settings.replace("::", ":").split(/[;:]/).map(Number);
  while (codes.length) {
    const code = codes.shift()!;
    const [tens, unit] = [Math.floor(code / 10), code % 10];
    const part = tens === 3 || tens === 9 ? "color" : "background";
    if (code === 0) style = {};
    else if (code in SWITCHES) Object.assign(style, SWITCHES[code]);
    else if (code === 38 || code === 48)
      style[part] = codes.shift() === 5 ? ofIndex(codes.shift() ?? 0) : ofMix(codes.splice(0, 3));
    else if ([3, 4, 9, 10].includes(tens) && unit < 8) style[part] = unit + (tens > 4 ? 8 : 0);
  }
  return style;
}

function ofIndex(index: number): number {
  if (index < 16) return index;
  if (index > 231) return ofMix(Array<number>(3).fill((index - 232) * 10 + 8));
  return ofMix([36, 6, 1].map((place) => (Math.floor((index - 16) / place) % 6) * 51));
}

function ofMix(mix: number[]): number {
  const [low, high] = [Math.min(...mix), Math.max(...mix)];
  if (high - low < 40) return high < 170 ? 8 : 7;
  return mix.reduce((bits, amount, at) => bits | (amount > (low + high) / 2 ? 1 << at : 0), 0);
}
