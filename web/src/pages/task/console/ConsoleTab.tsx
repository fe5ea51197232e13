import { Button, Group, Text } from "@mantine/core";
import { useDocumentVisibility } from "@mantine/hooks";
import { IconArrowBarToDown, IconArrowBarToUp, IconTerminal2 } from "@tabler/icons-react";
import { useEffect, useMemo, useRef, useState, useSyncExternalStore } from "react";

import { download } from "@/api/downloads";
import { useAction } from "@/ui/actions";
import { useQueryState, withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { plural } from "@/ui/format";
import { Failed, Loading } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";

import { fileName, hasEnded, type Task } from "../task";
import { useRestOfWindow } from "../useRestOfWindow";
import classes from "./console.module.css";
import { Lines } from "./Lines";
import { Matches } from "./Matches";
import { readPage, type Filters } from "./reading";
import { rowsOf } from "./rows";
import { Stretch } from "./stretch";
import { STREAMS, Toolbar } from "./Toolbar";

const whole = (text: string | null) => (text && /^\d{1,15}$/.test(text) ? Number(text) : undefined);

export default function ConsoleTab({ task }: { task: Task }) {
  const [query, change] = useQueryState();
  const visible = useDocumentVisibility() === "visible";
  const frame = useRestOfWindow();
  const matches = useRef<{ step: (by: 1 | -1) => void }>(null);

  const [attempt, node, line] = ["attempt", "node", "line"].map((name) => whole(query.get(name)));
  const stream = Object.keys(STREAMS).find((each) => each === query.get("stream")) as Filters["stream"];
  const filters = useMemo(() => ({ attempt, node, stream }), [attempt, node, stream]);
  const [search, ignore_case] = [query.get("search"), !query.has("case")];
  const asked = useMemo(() => ({ ...filters, search, ignore_case }), [filters, search, ignore_case]);
  const sought = useMemo(
    () =>
      search ? new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), ignore_case ? "gi" : "g") : null,
    [search, ignore_case],
  );

  // Going to where the address already points must move the view too.
  const [trips, setTrips] = useState(0);
  const place = useMemo(() => ({ line, trips }), [line, trips]);
  const goTo = (to: number | undefined) => (to === line ? setTrips(trips + 1) : change({ line: to }));

  const save = useAction((only: Filters & { search?: string | null; ignore_case?: string }) =>
    download(
      withQuery(`/api/v1/tasks/${task.id}/console.txt`, { ...only }),
      fileName(task.name, "console") + ".txt",
    ),
  );
  return (
    <Section flush>
      <div ref={frame} className={classes.console}>
        <Toolbar
          task={task}
          onStep={(by) => matches.current?.step(by)}
          onDownload={() => save.mutate(filters)}
        />
        {sought && (
          <Matches
            key={JSON.stringify(asked)}
            ref={matches}
            taskId={task.id}
            {...{ asked, sought, visible, line }}
            onPick={goTo}
            onDownload={() => save.mutate({ ...asked, ignore_case: String(ignore_case) })}
          />
        )}
        <Reader
          key={JSON.stringify(filters)}
          {...{ task, filters, place, goTo, visible, sought }}
          times={query.has("times")}
          wrap={query.get("wrap") !== "0"}
        />
      </div>
    </Section>
  );
}

interface Props {
  task: Task;
  filters: Filters;
  /** With no line, the end. */
  place: { line: number | undefined };
  goTo: (line: number | undefined) => void;
  visible: boolean;
  sought: RegExp | null;
  times: boolean;
  wrap: boolean;
}

function Reader({ task, filters, place, goTo, visible, ...look }: Props) {
  const [stretch] = useState(
    () => new Stretch((asked, ...rest) => readPage(task.id, { ...filters, ...asked }, ...rest)),
  );
  const held = useSyncExternalStore(stretch.subscribe, stretch.snapshot);
  const rows = useMemo(() => rowsOf(held.entries), [held.entries]);
  const [left, setLeft] = useState<Props["place"] | null>(null);
  const [tries, setTries] = useState(0);
  const [sought, setSought] = useState<Props["place"] | null>(null);
  const target = place.line === undefined ? null : (place as { line: number });
  const following = !target && left !== place;

  useEffect(() => {
    stretch.seek(place.line ?? "end");
    setSought(place);
  }, [stretch, place]);
  useEffect(() => {
    const leaving = new AbortController();
    if (visible) void stretch.run(leaving.signal);
    return () => leaving.abort();
  }, [stretch, place, visible, task.status, tries]);

  const complete = held.seeking === null && held.after >= held.total && held.start < held.first;
  return (
    <>
      <div className={classes.body}>
        <Lines
          {...{ rows, held, following, ...look }}
          target={sought === place ? target : null}
          onFollow={(follows) => setLeft(follows ? null : place)}
          onView={(view) => stretch.look(view)}
        />
        {(held.error || !rows.length) && (
          <div className={classes.cover}>
            {held.error ? (
              <Failed error={held.error} retry={() => setTries(tries + 1)} />
            ) : !complete ? (
              <Loading />
            ) : held.total ? (
              <Empty icon={IconTerminal2} title="No line passes these filters" />
            ) : (
              <Empty
                icon={IconTerminal2}
                title={hasEnded(task) ? "It printed nothing" : "No output yet"}
                about={!hasEnded(task) && "What the task prints shows here as it runs."}
              />
            )}
          </div>
        )}
      </div>
      <Group gap="xs" px="sm" py={6}>
        <span role="status">
          {held.outage ? (
            <Status status="reconnecting" tone="wait" />
          ) : (
            task.status === "running" && (
              <Status
                status={following ? "following" : "not following"}
                tone={following ? "busy" : "quiet"}
              />
            )
          )}
        </span>
        <Text size="xs" c="dimmed" mr="auto">
          {plural(held.total, "line")} in all
        </Text>
        <Button
          variant="default"
          size="compact-xs"
          leftSection={<IconArrowBarToUp size={13} aria-hidden />}
          onClick={() => goTo(held.first)}
        >
          Go to the start
        </Button>
        <Button
          variant="default"
          size="compact-xs"
          leftSection={<IconArrowBarToDown size={13} aria-hidden />}
          onClick={() => goTo(undefined)}
        >
          Go to the end
        </Button>
      </Group>
    </>
  );
}
