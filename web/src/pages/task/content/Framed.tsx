import { useEffect, useRef, useState } from "react";

import { usePalette } from "@/charts/palette";
import type { Drawing } from "@/frame/messages";

interface Props {
  kind: Drawing["kind"];
  text: string;
  label: string;
  height: number | string;
}

/** The frame takes any number of figures in turn, but only one page of HTML: give each page its own `key`. */
export function Framed({ kind, text, label, height }: Props) {
  const frame = useRef<HTMLIFrameElement>(null);
  const [loaded, setLoaded] = useState(false);
  const palette = usePalette();
  useEffect(() => {
    if (!loaded) return;
    const colors = { ...palette, surface: getComputedStyle(frame.current!).getPropertyValue("--surface") };
    // An opaque origin has no name to address it by.
    frame.current!.contentWindow!.postMessage({ kind, text, colors } satisfies Drawing, "*");
  }, [loaded, kind, text, palette]);
  return (
    <iframe
      ref={frame}
      src="/frame.html"
      sandbox="allow-scripts"
      title={label}
      onLoad={() => setLoaded(true)}
      style={{
        display: "block",
        width: "100%",
        height,
        colorScheme: "light",
        ...(kind === "html"
          ? { background: "#fff", border: "1px solid var(--line)", borderRadius: 6 }
          : { border: 0 }),
      }}
    />
  );
}
