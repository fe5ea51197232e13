import Plotly from "plotly.js-dist-min";

import type { Colors } from "./messages";

interface Layout {
  title?: unknown;
  template?: { layout?: Record<string, object> };
}

const holder = document.createElement("div");
holder.style.height = "100vh";

/** Our colours go into the template, so whatever the figure sets for itself still holds. */
export async function draw(json: string, { surface, text, grid, series }: Colors) {
  const {
    data,
    layout = {},
    frames,
  } = JSON.parse(json) as { data: unknown; layout?: Layout; frames?: unknown };
  const given = layout.template?.layout;
  const axis = { gridcolor: grid, zerolinecolor: grid, linecolor: grid, automargin: true };
  const looks = {
    colorway: series,
    ...given,
    paper_bgcolor: surface,
    plot_bgcolor: surface,
    font: { color: text, family: "system-ui, sans-serif" },
    margin: { l: 50, r: 20, t: layout.title ? 50 : 30, b: 40 },
    modebar: { bgcolor: surface, color: text, activecolor: series[0] },
    xaxis: { ...given?.xaxis, ...axis },
    yaxis: { ...given?.yaxis, ...axis },
  };
  document.body.style.cssText = `margin: 0; overflow: hidden; background: ${surface}`;
  document.body.replaceChildren(holder);
  Plotly.purge(holder);
  await Plotly.newPlot(holder, {
    data,
    frames,
    layout: {
      ...layout,
      width: undefined,
      height: undefined,
      template: { ...layout.template, layout: looks },
    },
    // The sandbox allows neither a download nor a new window.
    config: {
      responsive: true,
      displaylogo: false,
      showSendToCloud: false,
      modeBarButtonsToRemove: ["toImage"],
    },
  });
}
