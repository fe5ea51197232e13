/** What a page asks the sandboxed frame to draw. */

export interface Colors {
  surface: string;
  text: string;
  grid: string;
  series: string[];
}

export type Drawing = { kind: "html"; text: string } | { kind: "plotly"; text: string; colors: Colors };
