import { Stack, Text } from "@mantine/core";
import { useMemo, useState } from "react";

import { Portion } from "@/ui/Portion";

import { filesOf, type FileDiff } from "./diff";
import classes from "./task.module.css";

export function DiffView({ diff }: { diff: string }) {
  const files = useMemo(() => filesOf(diff), [diff]);
  return (
    <Stack gap="xs">
      <Portion items={files} size={30}>
        {(shown) => shown.map((file, at) => <File key={at} file={file} startsOpen={at < 5} />)}
      </Portion>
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
        <Portion items={lines} size={500}>
          {(shown) => (
            <pre tabIndex={0}>
              {shown.map(({ kind, text, number }, at) => (
                <div key={at} data-kind={kind} data-number={number}>
                  {text}
                </div>
              ))}
            </pre>
          )}
        </Portion>
      )}
    </details>
  );
}
