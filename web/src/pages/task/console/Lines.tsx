import { useVirtualizer } from "@tanstack/react-virtual";
import { memo, useCallback, useEffect, useLayoutEffect, useRef } from "react";

import { count, moment } from "@/ui/format";

import classes from "./console.module.css";
import { placeOf, type Row } from "./rows";
import { RowText } from "./RowText";
import type { Held, View } from "./stretch";

interface Props {
  rows: Row[];
  held: Held;
  /** The line to bring into view and mark. A new object goes there again. */
  target: { line: number } | null;
  following: boolean;
  onFollow: (following: boolean) => void;
  onView: (view: View) => void;
  sought: RegExp | null;
  times: boolean;
  wrap: boolean;
}

const ROW_HEIGHT = 20;
const NEAR = 1200;

const isAtEnd = ({ scrollTop, scrollHeight, clientHeight }: Element) =>
  scrollHeight - clientHeight - scrollTop < 4;
const leftTheEnd = (element: Element, lastTop: number) =>
  element.scrollTop < lastTop - 1 && !isAtEnd(element);

export function Lines({ rows, held, target, following, onFollow, onView, sought, times, wrap }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    getItemKey: useCallback((index: number) => rows[index]!.number, [rows]),
    estimateSize: () => ROW_HEIGHT,
    // This keeps the row that is being read in its place as others come and go.
    anchorTo: following ? "start" : "end",
    overscan: 20,
    paddingStart: 6,
    paddingEnd: 8,
  });

  const marked = target && held.seeking === null ? placeOf(rows, target.line) : -1;
  const reached = useRef<Props["target"]>(null);
  useLayoutEffect(() => {
    if (marked < 0 || reached.current === target) return;
    if (held.after >= Math.min(target!.line, held.total)) reached.current = target;
    list.scrollToIndex(marked, { align: "center" });
  }, [list, marked, target, held.after, held.total]);

  const lastTop = useRef(0);
  const tell = () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current!;
    onView({
      following,
      nearStart: scrollTop < NEAR,
      nearEnd: scrollHeight - clientHeight - scrollTop < NEAR,
    });
  };
  useLayoutEffect(() => {
    const element = scroller.current!;
    if (!following || leftTheEnd(element, lastTop.current)) return; // Its scroll event is yet to come.
    element.scrollTop = element.scrollHeight;
    lastTop.current = element.scrollTop;
  });
  useEffect(tell);

  const onScroll = () => {
    const element = scroller.current!;
    if (following && leftTheEnd(element, lastTop.current)) onFollow(false);
    else if (!following && !target && isAtEnd(element) && held.after >= held.total) onFollow(true);
    lastTop.current = element.scrollTop;
    tell();
  };

  const items = list.getVirtualItems();
  return (
    <div
      ref={scroller}
      className={classes.lines}
      style={{ "--digits": `${String(held.total).length}ch` } as React.CSSProperties}
      data-wrap={wrap || undefined}
      role="log"
      aria-live="off"
      aria-label="Console"
      tabIndex={0}
      onScroll={onScroll}
    >
      <div className={classes.sheet} style={{ height: list.getTotalSize(), paddingTop: items[0]?.start }}>
        {items.map(({ index, key }) => {
          const row = rows[index]!;
          const earlier = rows[index - 1]?.attempt ?? row.attempt;
          return (
            <div key={key} ref={list.measureElement} data-index={index}>
              {index === 0 && held.start < held.first && held.first > 1 && (
                <div className={classes.divider}>Lines before {count(held.first)} are no longer kept</div>
              )}
              {earlier !== row.attempt && (
                <div className={classes.divider}>
                  Attempt {row.attempt}
                  {earlier > row.attempt && ", late output"}
                </div>
              )}
              <Line {...{ row, sought, times }} marked={index === marked} />
            </div>
          );
        })}
      </div>
    </div>
  );
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

const Line = memo(function Line({
  row,
  sought,
  times,
  marked,
}: Pick<Props, "sought" | "times"> & { row: Row; marked: boolean }) {
  const dated = times && Math.abs(row.time) < 8e15;
  return (
    <div
      className={classes.row}
      data-line={row.number}
      data-stream={row.stream}
      aria-current={marked || undefined}
    >
      {dated && <time title={moment(row.time)}>{CLOCK.format(row.time)}</time>}
      {(row.nodes > 1 || row.node > 0) && <span className={classes.node}>[node {row.node}] </span>}
      <span className={classes.text}>
        <RowText row={row} sought={sought} />
      </span>
    </div>
  );
});
