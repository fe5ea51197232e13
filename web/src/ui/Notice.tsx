import { Code, Stack, Text } from "@mantine/core";
import { IconAlertTriangle, IconCircleCheck, IconClock, IconInfoCircle } from "@tabler/icons-react";
import type { ReactNode } from "react";

import { ApiError } from "@/api/errors";

import { sentence } from "./format";
import type { Tone } from "./Status";
import classes from "./ui.module.css";

const ICONS = {
  good: IconCircleCheck,
  bad: IconAlertTriangle,
  wait: IconClock,
  busy: IconInfoCircle,
  quiet: IconInfoCircle,
};

export function Notice({ tone, title, children }: { tone: Tone; title?: ReactNode; children?: ReactNode }) {
  const Icon = ICONS[tone];
  return (
    <div className={classes.notice} data-tone={tone} role={tone === "bad" ? "alert" : "note"}>
      <Icon size={18} aria-hidden />
      <Stack gap={4} miw={0} flex={1}>
        {title && (
          <Text component="div" fw={600}>
            {title}
          </Text>
        )}
        {children}
      </Stack>
    </div>
  );
}

/** A message from the API, with what it puts in backticks set as code. */
export function Prose({ text }: { text: string }) {
  return (
    <span style={{ whiteSpace: "pre-line" }}>
      {text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? <Code key={at}>{part}</Code> : part))}
    </span>
  );
}

/** What went wrong and what to do next; nothing if there is no error. */
export function ErrorNotice({ error }: { error: Error | null | undefined }) {
  if (!error) return null;
  return (
    <Notice tone="bad" title={<Prose text={sentence(error.message)} />}>
      {error instanceof ApiError && error.remedy && <Prose text={error.remedy} />}
    </Notice>
  );
}
