import { Fragment, type ReactNode } from "react";

import classes from "./ui.module.css";

/** Labels and values. A row with no value is left out. */
export function Facts({ rows }: { rows: [label: string, value: ReactNode][] }) {
  const stated = rows.filter(([, value]) => value != null && value !== false && value !== "");
  return (
    <dl className={classes.facts}>
      {stated.map(([label, value]) => (
        <Fragment key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}
