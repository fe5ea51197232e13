/** Where a pipeline's steps and arrows go, from left to right. */
import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel, type Point } from "@dagrejs/dagre";

export const BOX = { width: 200, height: 76 };
const GAP = { x: 52, y: 16 };
const MARGIN = 16;

/** dagre's time grows steeply with the columns that arrows cross. */
const MOST_FOR_DAGRE = 300;

/** Each step with its parents, and after them. */
export type Shape = [name: string, parents: string[]][];

export interface Drawing {
  width: number;
  height: number;
  /** Of each box's top left corner. */
  places: Map<string, Point>;
  arrows: { from: string; to: string; path: string }[];
}

export function draw(shape: Shape): Drawing {
  const columns = new Map<string, number>();
  let work = 0;
  for (const [name, parents] of shape) {
    const column = Math.max(-1, ...parents.map((parent) => columns.get(parent) ?? -1)) + 1;
    columns.set(name, column);
    work += parents.reduce((total, parent) => total + column - (columns.get(parent) ?? 0), 1);
  }
  const small = work <= MOST_FOR_DAGRE;
  const { places, bends } = small ? untangled(shape) : stacked(columns);
  const arrows = shape.flatMap(([to, parents]) =>
    parents.map((from) => {
      const [start, end] = [places.get(from)!, places.get(to)!];
      const points = [
        { x: start.x + BOX.width, y: start.y + BOX.height / 2 },
        ...bends(from, to),
        { x: end.x, y: end.y + BOX.height / 2 },
      ];
      return { from, to, points };
    }),
  );
  const lowest = arrows.reduce((most, { points }) => Math.max(most, ...points.map(({ y }) => y)), 0);
  const corners = [...places.values()];
  return {
    width: Math.max(...corners.map(({ x }) => x)) + BOX.width + MARGIN,
    height: Math.max(lowest, ...corners.map(({ y }) => y + BOX.height)) + MARGIN,
    places,
    arrows: arrows.map(({ from, to, points }) => ({
      from,
      to,
      path: small ? curveThrough(points) : squared(points),
    })),
  };
}

interface Placing {
  places: Map<string, Point>;
  bends: (from: string, to: string) => Point[];
}

function untangled(shape: Shape): Placing {
  // dagre keeps nodes in plain objects, where a step named `constructor` would not do.
  const ids = new Map(shape.map(([name], at) => [name, `step ${at}`]));
  const id = (name: string) => ids.get(name)!;
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>();
  graph.setGraph({ rankdir: "LR", ranksep: GAP.x, nodesep: GAP.y, marginx: MARGIN, marginy: MARGIN });
  for (const [name, parents] of shape) {
    graph.setNode(id(name), { ...BOX });
    for (const parent of parents) graph.setEdge(id(parent), id(name), {});
  }
  layout(graph);
  const corner = ({ x = 0, y = 0 }: NodeLabel) => ({ x: x - BOX.width / 2, y: y - BOX.height / 2 });
  return {
    places: new Map(shape.map(([name]) => [name, corner(graph.node(id(name)))])),
    // Every other point lies in a column that the arrow crosses, in a lane kept free for it.
    bends: (from, to) =>
      (graph.edge(id(from), id(to)).points ?? [])
        .slice(1, -1)
        .filter((_, at) => at % 2 === 1)
        .flatMap(({ x, y }) => [-1, 1].map((side) => ({ x: x + (side * BOX.width) / 2, y }))),
  };
}

function stacked(columns: Map<string, number>): Placing {
  const heights: number[] = [];
  const places = new Map<string, Point>();
  for (const [name, column] of columns) {
    const row = heights[column] ?? 0;
    heights[column] = row + 1;
    places.set(name, { x: MARGIN + column * (BOX.width + GAP.x), y: MARGIN + row * (BOX.height + GAP.y) });
  }
  return { places, bends: () => [] };
}

function curveThrough(points: Point[]): string {
  return points
    .map(({ x, y }, at) => {
      const last = points[at - 1];
      return last ? `C${(last.x + x) / 2},${last.y} ${(last.x + x) / 2},${y} ${x},${y}` : `M${x},${y}`;
    })
    .join("");
}

/** The arrows of a wide fan share one upright line, where curves would fill the gap. */
function squared(points: Point[]): string {
  const [start, end] = [points[0]!, points.at(-1)!];
  return `M${start.x},${start.y}h${GAP.x / 2}V${end.y}H${end.x}`;
}

/** The step that an arrow key leads to: the nearest in that direction. Up and down keep to the column. */
export function neighbour(
  places: Drawing["places"],
  from: string,
  dx: number,
  dy: number,
): string | undefined {
  const here = places.get(from)!;
  const ahead = [...places].flatMap(([name, { x, y }]) => {
    const [along, across] = dx
      ? [(x - here.x) * dx, Math.abs(y - here.y)]
      : [(y - here.y) * dy, Math.abs(x - here.x)];
    return along > 0 && (dx || across < 1) ? [{ name, along, across }] : [];
  });
  return ahead.sort((a, b) => a.along - b.along || a.across - b.across)[0]?.name;
}
