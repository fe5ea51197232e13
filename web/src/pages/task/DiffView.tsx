import { Stack, Text } from "@mantine/core";
import { useMemo, useState } from "react";

import { filesOf, type FileDiff } from "./diff";
import { Shortened } from "./Shortened";
import classes from "./task.module.css";

export function DiffView({ diff }: { diff: string }) {
  const files = useMemo(() => filesOf(diff), [diff]);
  return (
    <Stack gap="xs">
      <Shortened items={files} step={30}>
        {(shown) => shown.map((file, at) => <File key={at} file={file} startsOpen={at < 5} />)}
      </Shortened>
    </Stack>
  );
}

function File({ file: { path, lines }, startsOpen }: { file: FileDiff; startsOpen: boolean }) {
  const [open, setOpen] = useState(startsOpen);
  const counted = (kind: string) => lines.filter((line) => line.kind === kind).length;
  return (
    <details className={classes.diff} open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {path}{" "}
        <Text span inherit c="green" ml="xs">
          +{counted("added")}
        </Text>{" "}
        <Text span inherit c="red">
          −{counted("removed")}
        </Text>
      </summary>
      {open && (
        <Shortened items={lines} step={500}>
          {(shown) => (
            <pre tabIndex={0}>
              {shown.map(({ kind, text, number }, at) => (
                <div key={at} data-kind={kind} data-number={number}>
                  {text}
                </div>
              ))}
            </pre>
          )}
        </Shortened>
      )}
    </details>
  );
}
