import { NavLink } from "react-router";

import classes from "./ui.module.css";

/** Tabs that are links, so that each has an address. */
export function RouteTabs({ label, tabs }: { label: string; tabs: { label: string; to: string }[] }) {
  return (
    <nav className={classes.tabs} aria-label={label}>
      {tabs.map((tab) => (
        <NavLink key={tab.to} to={tab.to} end>
          {tab.label}
        </NavLink>
      ))}
    </nav>
  );
}
