import classes from "./shell.module.css";

export function Brand() {
  return (
    <div className={classes.brand}>
      <img src="/favicon.svg" alt="" width={26} height={26} />
      Crossdock
    </div>
  );
}
