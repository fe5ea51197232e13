import { useLayoutEffect, useRef } from "react";

const LEAST = 380;
const MARGIN = 42;

/** Makes an element reach the foot of the window, whatever stands above it. */
export function useRestOfWindow() {
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const element = ref.current!;
    const fit = () => {
      const top = Math.ceil(element.getBoundingClientRect().top + scrollY);
      element.style.height = `max(${LEAST}px, 100vh - ${top + MARGIN}px)`;
    };
    const resizing = new ResizeObserver(() => requestAnimationFrame(fit));
    resizing.observe(element.closest("section")!.parentElement!);
    fit();
    return () => resizing.disconnect();
  }, []);
  return ref;
}
