import type { CSSProperties, ReactNode } from "react";

import { styled, type Style } from "@/parts/ansi";

import type { Row } from "./rows";

/** Black and white each vanish on one of the themes, so they are the quiet and the plain text. */
const COLORS = ["quiet", "bad", "good", "wait", "accent", "magenta", "cyan", "mantine-color-text"];

function cssOf({ color, background, bold, dim, italic, underline, inverse }: Style): CSSProperties {
  const [front, back] = inverse ? [undefined, color ?? 7] : [color ?? (dim ? 0 : undefined), background];
  const named = (index: number) => `var(--${COLORS[index % 8]})`;
  return {
    color: front === undefined || back !== undefined ? undefined : named(front),
    background: back === undefined ? undefined : `color-mix(in srgb, ${named(back)} 24%, var(--surface))`,
    fontWeight: bold ? 700 : undefined,
    fontStyle: italic ? "italic" : undefined,
    textDecoration: underline ? "underline" : undefined,
  };
}

/** `sought` has the flag `g`. A match is marked even where its colour changes. */
export function RowText({ row, sought }: { row: Pick<Row, "text" | "style">; sought: RegExp | null }) {
  const { spans } = styled(row.text, row.style);
  const matches = sought
    ? [
        ...spans
          .map(({ text }) => text)
          .join("")
          .matchAll(sought),
      ].slice(0, 200)
    : [];
  let offset = 0;
  return spans.map(({ text, style }, at) => {
    const parts: ReactNode[] = [];
    let done = 0;
    for (const { index, 0: match } of matches) {
      const [from, to] = [Math.max(index - offset, 0), Math.min(index + match.length - offset, text.length)];
      if (from >= to) continue;
      parts.push(text.slice(done, from), <mark key={from}>{text.slice(from, to)}</mark>);
      done = to;
    }
    offset += text.length;
    return (
      <span key={at} style={cssOf(style)}>
        {parts}
        {text.slice(done)}
      </span>
    );
  });
}
