import type { Range } from "@/charts/plotting";
import { useQueryState } from "@/ui/address";

import { zoomsIn, zoomText } from "./panels";

/** Each chart's range, by its name, kept in the address. */
export function useZooms() {
  const [query, change] = useQueryState();
  const zooms = zoomsIn(query.getAll("zoom"));
  const setZoom = (name: string, range: Range | null) => {
    const others = [...zooms].filter(([each]) => each !== name).map(([each, kept]) => zoomText(kept, each));
    change({ zoom: range ? [...others, zoomText(range, name)] : others });
  };
  return [zooms, setZoom] as const;
}
