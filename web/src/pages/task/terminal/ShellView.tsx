import { Button, Group, Kbd, Text } from "@mantine/core";
import { useEffect, useRef, useState } from "react";

import { sentence } from "@/ui/format";
import { Section } from "@/ui/Section";
import { Status, type Tone } from "@/ui/Status";

import { useRestOfWindow } from "../useRestOfWindow";
import { fontLoaded, openScreen } from "./screen";
import { Shell } from "./shell";

interface Props {
  taskId: string;
  node: number;
  onDone: () => void;
}

const TONES = { connecting: "wait", open: "good", reconnecting: "wait", closed: "quiet" } satisfies Record<
  string,
  Tone
>;

export default function ShellView({ taskId, node, onDone }: Props) {
  const frame = useRestOfWindow();
  const holder = useRef<HTMLDivElement>(null);
  const button = useRef<HTMLButtonElement>(null);
  const shell = useRef<Shell>(null);
  const [state, setState] = useState<keyof typeof TONES>("connecting");
  const [ending, setEnding] = useState("");

  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const hold = async () => {
      await fontLoaded();
      if (signal.aborted) return;
      const { terminal, dispose } = openScreen(holder.current!);
      const own = (shell.current = new Shell({
        size: () => ({ rows: terminal.rows, columns: terminal.cols }),
        write: (data, done) => terminal.write(data, done),
        onState: setState,
      }));
      terminal.onData((text) => own.type(new TextEncoder().encode(text)));
      terminal.onBinary((text) => own.type(Uint8Array.from(text, (each) => each.charCodeAt(0))));
      terminal.onResize(({ rows, cols }) => own.resize({ rows, columns: cols }));
      terminal.focus();
      addEventListener("pagehide", () => own.close(), { signal });
      signal.addEventListener("abort", () => {
        own.close();
        dispose();
      });
      const ending = await own.run(taskId, node).then(
        (status) => (status === null ? "You closed the shell." : `The shell exited with status ${status}.`),
        (error: Error) => sentence(error.message),
      );
      if (signal.aborted) return;
      terminal.options.disableStdin = true;
      if (holder.current!.contains(document.activeElement)) button.current!.focus();
      setEnding(ending);
      setState("closed");
    };
    void hold();
    return () => leaving.abort();
  }, [taskId, node]);

  return (
    <Section flush>
      <div ref={frame} style={{ display: "flex", flexDirection: "column" }}>
        <Group gap="sm" px="sm" py="xs" wrap="nowrap">
          <Group role="status" gap="sm" mr="auto" wrap="nowrap">
            <Status status={state} tone={TONES[state]} />
            <Text size="sm">{ending || `Node ${node}`}</Text>
          </Group>
          {!ending && (
            <Text size="xs" c="dimmed">
              <Kbd size="xs">Shift</Kbd> + <Kbd size="xs">Tab</Kbd> leaves the terminal. Going to another page
              or tab of this task closes it.
            </Text>
          )}
          <Button
            ref={button}
            variant="default"
            size="xs"
            flex="none"
            onClick={() => (ending ? onDone() : shell.current?.close())}
          >
            {ending ? "Done" : "Close the shell"}
          </Button>
        </Group>
        <div
          style={{
            flex: 1,
            minHeight: 0,
            padding: "8px 0 8px 12px",
            background: "#0b0d13",
            contain: "strict",
          }}
        >
          <div
            ref={holder}
            role="group"
            aria-label="Terminal"
            style={{ height: "100%", background: "inherit" }}
          />
        </div>
      </div>
    </Section>
  );
}
