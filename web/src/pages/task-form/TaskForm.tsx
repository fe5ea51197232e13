import { Button, Stack } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { useNavigate, useSearchParams } from "react-router";

import type { Sent } from "@/api/types";
import { clean } from "@/parts/pasted";
import { QueuePicker } from "@/parts/QueuePicker";
import { useQueues } from "@/parts/queues";
import { useAction } from "@/ui/actions";
import { ErrorNotice, Notice } from "@/ui/Notice";
import { Section } from "@/ui/Section";

import { CodeSection } from "./CodeSection";
import { faultsIn, faultsNamed } from "./faults";
import type { Fields, Task } from "./fields";
import { FoldedSections } from "./FoldedSections";
import classes from "./form.module.css";
import { LeaveGuard } from "./LeaveGuard";
import { EnvironmentSection, NameSection, ResourcesSection } from "./MainSections";
import { ParametersSection } from "./ParametersSection";

interface Props {
  /** What is saved. When it changes, it replaces what was typed. */
  saved: Fields;
  draft?: Task;
  /** Gives the id of the task to show next. */
  save: (fields: Fields, enqueue: Sent<"Enqueue"> | null) => Promise<string>;
  /** On the buttons, in place of "Save". */
  verb?: string;
}

export function TaskForm({ saved, draft, save, verb = "Save" }: Props) {
  const form = useForm<Fields>({ initialValues: saved });
  const take = useEffectEvent((fields: Fields) => {
    if (form.getInitialValues() === fields) return;
    form.setInitialValues(fields);
    form.setValues(fields);
  });
  useEffect(() => take(saved), [saved]);
  const [query] = useSearchParams();
  const [queue, setQueue] = useState(query.get("queue") ?? draft?.attempts.at(-1)?.queue ?? null);
  const [cluster, setCluster] = useState<string | null>(null);
  const chosen = useQueues().data?.find(({ name }) => name === queue);
  const navigate = useNavigate();
  const done = useRef(false);

  const whole = useRef<HTMLFormElement>(null);
  const [refusals, setRefusals] = useState(0);
  useEffect(() => whole.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus(), [refusals]);
  const mark = (faults: Record<string, string>) => {
    form.setErrors(faults);
    setRefusals((count) => count + 1);
  };

  const sending = useAction((enqueue: Sent<"Enqueue"> | null) => save(form.getValues(), enqueue), {
    inline: true,
    then: (id) => {
      done.current = true;
      void navigate(`/tasks/${id}`, { replace: true });
    },
  });
  const send = (enqueues: boolean) => {
    if (sending.isPending) return;
    sending.reset();
    const faults = faultsIn(form.values, enqueues || !draft);
    if (draft?.code.snapshot && form.values.source === "git" && !clean(form.values.repository))
      faults.repository = "Give the repository that replaces the stored copy.";
    if (enqueues && !queue) faults.queue = "Choose a queue.";
    mark(faults);
    if (Object.keys(faults).length) return;
    sending.mutate(enqueues ? { queue: queue!, cluster } : null, {
      onError: (error) => mark(faultsNamed(error.message, form.getValues())),
    });
  };
  const faulty = Object.keys(form.errors).some((field) => field !== "queue");

  return (
    // No button submits it, so that Enter in a field does not start a half-stated task.
    <form ref={whole} className={classes.layout} aria-label="Task" noValidate>
      <Stack>
        <NameSection form={form} />
        {draft && <ParametersSection form={form} />}
        <CodeSection form={form} draft={draft} />
        <EnvironmentSection form={form} draft={draft} />
        <ResourcesSection form={form} queue={chosen} />
        <FoldedSections form={form} />
      </Stack>
      <div className={classes.aside}>
        <Section title="Where it runs">
          <Stack>
            <QueuePicker
              value={queue}
              onChange={setQueue}
              cluster={cluster}
              onClusterChange={setCluster}
              error={!queue && form.errors.queue}
            />
            {faulty ? (
              <Notice tone="bad" title="Check the marked fields." />
            ) : (
              <ErrorNotice error={sending.error} />
            )}
            <Stack gap="xs">
              <Button loading={sending.isPending && Boolean(sending.variables)} onClick={() => send(true)}>
                {verb} and enqueue
              </Button>
              <Button
                variant="default"
                loading={sending.isPending && !sending.variables}
                onClick={() => send(false)}
              >
                {verb} as draft
              </Button>
            </Stack>
          </Stack>
        </Section>
      </div>
      <LeaveGuard
        unsaved={() => !done.current && JSON.stringify(form.getValues()) !== JSON.stringify(saved)}
      />
    </form>
  );
}
