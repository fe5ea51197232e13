import classes from "./orchestration.module.css";

/** How much of a whole is taken. The figures are written beside it, so a screen reader skips it. */
export function Meter({ part, whole, warns }: { part: number; whole: number; warns?: boolean }) {
  const share = whole > 0 ? Math.min(part / whole, 1) : 0;
  return (
    <div className={classes.meter} data-tone={warns && part >= whole ? "bad" : "busy"} aria-hidden>
      <span className={classes.held} style={{ width: `${share * 100}%` }} />
    </div>
  );
}
