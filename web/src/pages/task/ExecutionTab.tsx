import { Anchor, Button, Code, Group, NativeSelect, SimpleGrid, Stack, Text, Title } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import type { ReactNode } from "react";

import { answer, api } from "@/api/client";
import { download, save } from "@/api/downloads";
import { useLive } from "@/api/queries";
import { useAction } from "@/ui/actions";
import { useQueryState, webAddress } from "@/ui/address";
import { Copy, Snippet } from "@/ui/Copy";
import { Facts } from "@/ui/Facts";
import { bytes, shellWord } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";

import { DiffView } from "./DiffView";
import { Inputs, Placement } from "./Settings";
import { fileName, type Task } from "./task";

export default function ExecutionTab({ task }: { task: Task }) {
  return (
    <Stack>
      <Section title="Command">
        {task.command.length ? (
          <Snippet text={task.command.map(shellWord).join(" ")} what="the command" height={240} wrap />
        ) : (
          <Quiet>It has no command.</Quiet>
        )}
      </Section>
      <Source task={task} />
      <Packages task={task} />
      <SimpleGrid cols={{ base: 1, md: 2 }}>
        <Placement task={task} />
        <Inputs task={task} />
      </SimpleGrid>
      <Job task={task} />
    </Stack>
  );
}

const Quiet = ({ children }: { children: ReactNode }) => (
  <Text size="sm" c="dimmed">
    {children}
  </Text>
);

function Part({ title, action, children }: { title: string; action?: ReactNode; children: ReactNode }) {
  return (
    <Stack gap={6} miw={0}>
      <Group justify="space-between">
        <Title order={3} fz="sm" fw={550}>
          {title}
        </Title>
        {action}
      </Group>
      {children}
    </Stack>
  );
}

function Source({ task: { code, cwd, name } }: { task: Task }) {
  const { repository, commit, snapshot, diff } = code;
  const fetchSnapshot = useAction(() =>
    download(`/api/v1/files/${snapshot!.digest}`, fileName(name, "code") + ".tar.gz"),
  );
  const link = webAddress(repository);
  const saveDiff = () => save(new Blob([diff], { type: "text/plain" }), fileName(name) + ".patch");
  return (
    <Section
      title="Code"
      actions={
        snapshot && (
          <Button
            variant="default"
            size="xs"
            leftSection={<IconDownload size={14} aria-hidden />}
            onClick={() => fetchSnapshot.mutate()}
          >
            Download snapshot
          </Button>
        )
      }
    >
      <Stack>
        <Facts
          rows={[
            [
              "Runs from",
              snapshot ? (
                `A snapshot of its author's files (${bytes(snapshot.size)})`
              ) : repository ? (
                "A clone of the repository"
              ) : cwd ? (
                <>
                  The folder <Code>{cwd}</Code> on the node
                </>
              ) : (
                "An empty folder"
              ),
            ],
            [
              "Repository",
              link ? (
                <Anchor href={link} target="_blank" rel="noopener noreferrer">
                  {link}
                </Anchor>
              ) : (
                repository
              ),
            ],
            ["Branch", code.branch],
            ["Tag", code.tag],
            [
              "Commit",
              commit && (
                <Group gap={4}>
                  <Code>{commit}</Code>
                  <Copy text={commit} what="the commit" />
                </Group>
              ),
            ],
            ["Opened with the secret", code.secret],
            ["Working directory", code.working_dir !== "." && code.working_dir],
            ["Script", code.entry_point],
            ["First run with", code.binary],
          ]}
        />
        {diff && (
          <Part
            title="Changes that were not committed"
            action={
              <Button variant="subtle" size="compact-xs" onClick={saveDiff}>
                Download patch
              </Button>
            }
          >
            <DiffView diff={diff} />
          </Part>
        )}
      </Stack>
    </Section>
  );
}

function Packages({ task: { packages, container } }: { task: Task }) {
  const { file, requirements, in_use, resolved, conda } = packages;
  const list = (text: string, what: string) => <Snippet text={text} what={what} height={220} />;
  return (
    <Section title="Packages">
      <SimpleGrid cols={{ base: 1, md: 2 }}>
        <Part title="Asked for">
          {file ? (
            <Quiet>
              Those in <Code>{file}</Code>.
            </Quiet>
          ) : requirements ? (
            list(requirements, "the requirements")
          ) : requirements === "" ? (
            <Quiet>None: it uses the node's Python as it is.</Quiet>
          ) : (
            <Quiet>
              Those in the code's own project files{in_use && ", or else those that its author had imported"}.
            </Quiet>
          )}
        </Part>
        <Part title={resolved ? `Installed, on ${resolved.platform}` : "Installed"}>
          {resolved?.requirements ? (
            list(resolved.requirements, "the installed packages")
          ) : (
            <Quiet>No run has installed any.</Quiet>
          )}
        </Part>
        {in_use?.requirements && (
          <Part title={`Imported on its author's machine, ${in_use.platform}`}>
            {list(in_use.requirements, "the imported packages")}
          </Part>
        )}
        {conda && (
          <Part title="Conda environment (recorded, not installed)">
            {list(conda, "the conda environment")}
          </Part>
        )}
        {container.setup_shell_script && (
          <Part title="Setup script (recorded, not run)">
            {list(container.setup_shell_script, "the setup script")}
          </Part>
        )}
      </SimpleGrid>
    </Section>
  );
}

function Job({ task }: { task: Task }) {
  const [query, change] = useQueryState();
  const placed = task.attempts.filter(({ cluster }) => cluster);
  const attempt = placed.find(({ number }) => String(number) === query.get("attempt")) ?? placed.at(-1);
  const number = attempt?.number ?? 0;
  const rendered = useLive({
    key: ["task", task.id, "rendered", number],
    on: { task: task.id },
    enabled: !!attempt,
    keep: true,
    read: (signal) =>
      answer(
        api.GET("/api/v1/tasks/{task_id}/attempts/{number}/rendered", {
          params: { path: { task_id: task.id, number } },
          signal,
        }),
      ),
  });
  return (
    <Section
      title="Batch script or manifest"
      about={attempt && `What Crossdock handed to the cluster ${attempt.cluster}`}
      actions={
        placed.length > 1 && (
          <NativeSelect
            aria-label="Attempt"
            size="xs"
            value={number}
            data={placed.map(({ number, cluster }) => ({
              value: String(number),
              label: `Attempt ${number}, on ${cluster}`,
            }))}
            onChange={(event) => change({ attempt: event.currentTarget.value })}
          />
        )
      }
    >
      {attempt ? (
        <Loaded query={rendered}>
          {({ text }) =>
            text ? (
              <Snippet text={text} what="the script or manifest" height={520} />
            ) : (
              <Quiet>None is recorded for this attempt.</Quiet>
            )
          }
        </Loaded>
      ) : (
        <Quiet>There is none until it is placed on a cluster.</Quiet>
      )}
    </Section>
  );
}
