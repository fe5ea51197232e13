import { ActionIcon, Button, Group, Loader, Text } from "@mantine/core";
import { IconChevronDown, IconChevronUp } from "@tabler/icons-react";
import { useEffect, useImperativeHandle, useMemo, useRef, useState, type Ref } from "react";

import { pause } from "@/api/streams";
import { withoutCodes } from "@/parts/ansi";
import { count, plural } from "@/ui/format";
import { ErrorNotice } from "@/ui/Notice";

import classes from "./console.module.css";
import { readPage, type Asked } from "./reading";
import { rowsOf, type Entry } from "./rows";
import { RowText } from "./RowText";

const STEP = 100;
const MOST = 1000;
const LOOK_AGAIN = 3000;

interface Props {
  taskId: string;
  /** Give the component a new `key` when this changes. */
  asked: Asked;
  sought: RegExp;
  visible: boolean;
  line: number | undefined;
  onPick: (line: number) => void;
  onDownload: () => void;
  ref: Ref<{ step: (by: 1 | -1) => void }>;
}

/** The lines of the whole console that hold a text, from its start. */
export function Matches({ taskId, asked, sought, visible, line, onPick, onDownload, ref }: Props) {
  const [wanted, setWanted] = useState(STEP);
  const { entries, dropped, after, total, error } = useSearch(taskId, asked, wanted, visible);
  const rows = useMemo(() => rowsOf(entries), [entries]);
  const whole = total !== null && after >= total;
  const searching = !whole && !error && dropped + entries.length < wanted;

  const step = (by: 1 | -1) => {
    const order = by > 0 ? rows : [...rows].reverse();
    const next = order.find(({ number }) => line === undefined || (number - line) * by > 0) ?? order[0];
    if (next) onPick(next.number);
    if (next === rows.at(-1) && !whole && !searching) setWanted(wanted + STEP);
  };
  useImperativeHandle(ref, () => ({ step }));

  return (
    <section className={classes.matches} aria-label="Matches">
      <Group gap="xs" px="sm" py={4} wrap="nowrap">
        {searching && <Loader size={14} aria-hidden />}
        <Text size="sm" role="status" mr="auto">
          {dropped > 0 && "The last "}
          {whole && !rows.length ? "No line matches" : plural(rows.length, "matching line")}
          {!whole && total !== null && ` in the first ${count(after)}  of ${count(total)} lines`}
        </Text>
        {!whole && !searching && (
          <Button variant="default" size="compact-xs" onClick={() => setWanted(wanted + STEP)}>
            Find more
          </Button>
        )}
        <Button variant="default" size="compact-xs" disabled={!rows.length} onClick={onDownload}>
          Download all matches
        </Button>
        <ActionIcon
          variant="default"
          size={24}
          aria-label="Previous match"
          disabled={!rows.length}
          onClick={() => step(-1)}
        >
          <IconChevronUp size={15} />
        </ActionIcon>
        <ActionIcon
          variant="default"
          size={24}
          aria-label="Next match"
          disabled={!rows.length}
          onClick={() => step(1)}
        >
          <IconChevronDown size={15} />
        </ActionIcon>
      </Group>
      <ErrorNotice error={error} />
      <div
        className={classes.found}
        style={{ "--digits": `${String(total).length}ch` } as React.CSSProperties}
      >
        {rows.map(({ number, text }, at) => (
          <button
            key={number}
            ref={number === line ? intoView : undefined}
            type="button"
            className={classes.row}
            data-line={number}
            aria-current={number === line || undefined}
            tabIndex={at ? -1 : 0}
            onClick={() => onPick(number)}
          >
            <span className={classes.text}>
              <RowText row={{ text: around(withoutCodes(text), sought) }} sought={sought} />
            </span>
          </button>
        ))}
      </div>
    </section>
  );
}

const intoView = (element: HTMLElement | null) => void element?.scrollIntoView({ block: "nearest" });

function around(text: string, sought: RegExp): string {
  const from = text.search(sought) - 60;
  return from > 20 ? `…${text.slice(from, from + 300)}` : text.slice(0, 300);
}

interface Found {
  entries: Entry[];
  /** How many earlier ones have made room for these. */
  dropped: number;
  after: number;
  total: number | null;
  error?: Error;
}

function useSearch(taskId: string, asked: Asked, wanted: number, visible: boolean): Found {
  const [found, setFound] = useState<Found>({ entries: [], dropped: 0, after: 0, total: null });
  const latest = useRef(found);
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const search = async () => {
      while (latest.current.dropped + latest.current.entries.length < wanted) {
        const { entries, dropped, after } = latest.current;
        const page = await readPage(
          taskId,
          { ...asked, after, limit: wanted - dropped - entries.length },
          signal,
        );
        signal.throwIfAborted();
        const all = [...entries, ...page.lines];
        const over = Math.max(0, all.length - MOST);
        latest.current = {
          entries: all.slice(over),
          dropped: dropped + over,
          after: page.after,
          total: page.total,
        };
        setFound(latest.current);
        if (page.after < page.total) continue;
        if (page.ended) return;
        await pause(LOOK_AGAIN, signal);
      }
    };
    if (visible) search().catch((error: Error) => signal.aborted || setFound({ ...latest.current, error }));
    return () => leaving.abort();
  }, [taskId, asked, wanted, visible]);
  return found;
}
