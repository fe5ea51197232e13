import { Group, Switch } from "@mantine/core";
import { IconChartDots } from "@tabler/icons-react";

import type { Got } from "@/api/types";
import { useQueryState } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";

import { records } from "./ranking";
import { choiceScale, numberScale } from "./scales";
import { Scatter } from "./Scatter";
import classes from "./sweeps.module.css";

const KEYS = { best: "Best", completed: "Completed", stopped: "Stopped early", record: "Best so far" };

export function Plots({ sweep }: { sweep: Got<"Sweep"> }) {
  const [query, change] = useQueryState();
  const trials = sweep.trials.filter(({ value }) => value !== null);
  if (!trials.length) {
    return (
      <Section>
        <Empty
          icon={IconChartDots}
          title={sweep.ended_at ? "No trial gave a result" : "No results yet"}
          about={`A trial is plotted once it has ended with a value of ${sweep.objective}.`}
        />
      </Section>
    );
  }
  const values = trials.map(({ value }) => value ?? 0);
  const positive = values.every((value) => value > 0);
  const log = positive && query.get("scale") === "log";
  const shared = { trials, best: sweep.best?.number, y: numberScale(values, { log }) };
  return (
    <>
      <Section
        title={`${sweep.objective} by trial`}
        actions={
          <Group gap="md" fz="xs" c="dimmed">
            {Object.entries(KEYS).map(([look, label]) => (
              <span key={look} className={classes.key} data-look={look}>
                {label}
              </span>
            ))}
            <Switch
              size="xs"
              label="Log scale"
              checked={log}
              disabled={!positive}
              onChange={() => change({ scale: log ? null : "log" })}
            />
          </Group>
        }
      >
        <Scatter
          {...shared}
          label={`${sweep.objective} by trial`}
          xOf={({ number }) => number}
          x={numberScale([1, ...sweep.trials.map(({ number }) => number)], { whole: true })}
          records={records(trials, sweep.goal)}
          height={190}
        />
      </Section>
      <Portion items={Object.entries(sweep.definition.space)} size={9}>
        {(space) => (
          <div className={classes.parameters}>
            {space.map(([name, { values: choices, low, high, log, integer }]) => (
              <Section key={name} title={`By ${name}`}>
                <Scatter
                  {...shared}
                  label={`${sweep.objective} by ${name}`}
                  xOf={({ parameters }) => parameters[name]}
                  x={
                    choices
                      ? choiceScale(choices)
                      : numberScale([low ?? 0, high ?? 1], { log, whole: Boolean(integer) })
                  }
                  height={160}
                />
              </Section>
            ))}
          </div>
        )}
      </Portion>
    </>
  );
}
