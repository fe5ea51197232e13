import { Button, Group, Loader, Select, Stack, Text, Textarea, VisuallyHidden } from "@mantine/core";
import { IconMessageCircle, IconPlayerStopFilled, IconSend } from "@tabler/icons-react";
import { useLayoutEffect, useRef } from "react";

import { SchemaFields } from "@/pages/apps/SchemaFields";
import { Columns } from "@/ui/Columns";
import { Copy } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { duration, figure, plural } from "@/ui/format";
import { ErrorNotice } from "@/ui/Notice";
import { Section } from "@/ui/Section";

import { progressOf, type Endpoint } from "../reading";
import { tokensPerSecond } from "./answer";
import classes from "./chat.module.css";
import { SAMPLING, type Conversation, type Turn } from "./useConversation";

interface Props {
  endpoint: Endpoint;
  conversation: Conversation;
}

export function Chat({ endpoint, conversation }: Props) {
  const { turns, draft, setDraft, settings, setSettings, error, busy } = conversation;
  const adapter = endpoint.adapters.find(({ name }) => name === settings.model)?.name ?? null;
  const log = useRef<HTMLDivElement>(null);
  const input = useRef<HTMLTextAreaElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) log.current?.scrollTo({ top: log.current.scrollHeight });
  }, [turns, error]);
  const send = () => {
    following.current = true;
    input.current?.focus();
    void conversation.send(adapter);
  };
  return (
    <Columns
      aside={
        <Section
          title="Settings"
          actions={
            <Button variant="default" size="xs" disabled={busy || !turns.length} onClick={conversation.clear}>
              New chat
            </Button>
          }
        >
          <Stack>
            {endpoint.adapters.length > 0 && (
              <Select
                label="Adapter"
                allowDeselect={false}
                data={[{ value: endpoint.name, label: "None" }, ...endpoint.adapters.map(({ name }) => name)]}
                value={adapter ?? endpoint.name}
                onChange={(model) => setSettings({ ...settings, model: model! })}
              />
            )}
            <Textarea
              label="System prompt"
              placeholder="How it should behave"
              rows={5}
              resize="vertical"
              value={settings.system ?? ""}
              onChange={(event) => setSettings({ ...settings, system: event.currentTarget.value })}
            />
            <SchemaFields schema={SAMPLING} values={settings} onChange={setSettings} />
          </Stack>
        </Section>
      }
    >
      <Section flush>
        <div className={classes.box}>
          <div
            ref={log}
            className={classes.log}
            role="log"
            aria-label="Conversation"
            aria-busy={busy}
            tabIndex={0}
            onScroll={({ currentTarget: box }) =>
              (following.current = box.scrollHeight - box.scrollTop - box.clientHeight < 40)
            }
          >
            {turns.length ? (
              <Stack gap="lg">
                {turns.map((turn, at) => (
                  <Exchange key={at} turn={turn} endpoint={endpoint} />
                ))}
              </Stack>
            ) : (
              <Empty
                icon={IconMessageCircle}
                title={`Chat with ${endpoint.name}`}
                about="It needs no key. The conversation is not stored, and ends when you leave this endpoint's page."
              />
            )}
          </div>
          <Stack className={classes.composer} gap="xs">
            <ErrorNotice error={error} />
            <Group gap="xs" align="flex-end" wrap="nowrap">
              <Textarea
                ref={input}
                aria-label="Message"
                placeholder="Ask something. Shift+Enter starts a new line."
                flex={1}
                autosize
                maxRows={8}
                value={draft}
                onChange={(event) => setDraft(event.currentTarget.value)}
                onKeyDown={(event) => {
                  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
                  event.preventDefault();
                  send();
                }}
              />
              {busy ? (
                <Button
                  w={92}
                  variant="default"
                  leftSection={<IconPlayerStopFilled size={14} aria-hidden />}
                  onClick={() => {
                    conversation.stop();
                    input.current?.focus();
                  }}
                >
                  Stop
                </Button>
              ) : (
                <Button
                  w={92}
                  px={0}
                  disabled={!draft.trim()}
                  leftSection={<IconSend size={15} aria-hidden />}
                  onClick={send}
                >
                  Send
                </Button>
              )}
            </Group>
          </Stack>
        </div>
      </Section>
    </Columns>
  );
}

function Exchange({ turn, endpoint }: { turn: Turn; endpoint: Endpoint }) {
  const { question, answer, state } = turn;
  return (
    <Stack gap="sm">
      <div className={classes.question}>
        <VisuallyHidden>You: </VisuallyHidden>
        {question}
      </div>
      {state === "open" && answer.first === null ? (
        <Group gap="xs" wrap="nowrap">
          <Loader size="xs" type="dots" aria-hidden />
          <Text size="sm" c="dimmed">
            {endpoint.status === "active"
              ? "Waiting for the first token."
              : `Waking the endpoint. Your message waits for up to ${duration(endpoint.hold_timeout)}. ${progressOf(endpoint)}`}
          </Text>
        </Group>
      ) : (
        <Stack gap={2}>
          {answer.reasoning && (
            <details open={!answer.text}>
              <Text component="summary" size="sm" c="dimmed">
                Reasoning
              </Text>
              <Text size="sm" c="dimmed" className={classes.answer}>
                {answer.reasoning}
              </Text>
            </details>
          )}
          <div className={classes.answer}>
            <VisuallyHidden>Answer: </VisuallyHidden>
            {answer.text}
          </div>
          <Group gap={4} mih={26}>
            <Text size="xs" c="dimmed">
              {figuresOf(turn)}
            </Text>
            {state !== "open" && answer.text && <Copy text={answer.text} what="the answer" />}
          </Group>
        </Stack>
      )}
    </Stack>
  );
}

function figuresOf({ answer, state, model }: Turn): string {
  const pace = tokensPerSecond(answer);
  return [
    model,
    state === "stopped" && "Stopped",
    state === "broken" && "Broke off",
    answer.finish === "length" && "Cut at the most tokens",
    `${answer.counted ? "" : "~"}${plural(answer.tokens, "token")}`,
    pace && `${figure(pace, 3)} tokens a second`,
    answer.first !== null && `first after ${duration(answer.first / 1000)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}
