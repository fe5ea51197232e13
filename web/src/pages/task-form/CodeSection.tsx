import {
  Anchor,
  Button,
  SegmentedControl,
  Select,
  SimpleGrid,
  Stack,
  Text,
  Textarea,
  Group,
} from "@mantine/core";
import { Link } from "react-router";

import { bytes, shortId } from "@/ui/format";
import { Notice } from "@/ui/Notice";
import { Section } from "@/ui/Section";

import { useSecretNames } from "./choices";
import type { Fields, Form, Task } from "./fields";
import { HINT_BELOW, Line, LITERAL } from "./inputs";

export function CodeSection({ form, draft }: { form: Form; draft?: Task }) {
  const { source, runs } = form.values;
  const snapshot = draft?.code.snapshot;
  return (
    <Section
      title="Code"
      actions={
        snapshot && (
          <Button
            variant="default"
            size="xs"
            onClick={() => form.setFieldValue("source", source === "git" ? "snapshot" : "git")}
          >
            {source === "git" ? "Keep the stored copy" : "Take it from git instead"}
          </Button>
        )
      }
    >
      <Stack>
        {source === "git" && <Origin form={form} draft={draft} />}
        {source === "snapshot" && snapshot && (
          <Notice tone="quiet">
            <Text size="sm">
              It runs a stored copy of a working tree ({bytes(snapshot.size)})
              {draft.code.commit && `, at commit ${shortId(draft.code.commit)}`}
              {draft.code.diff && " with uncommitted changes"}.
            </Text>
          </Notice>
        )}
        {source === "folder" ? (
          <Line
            form={form}
            field="folder"
            label="Folder on the nodes"
            description="It runs the code that is already there."
          />
        ) : (
          <Line
            form={form}
            field="workingDir"
            label="Working directory"
            placeholder="The top of the repository"
          />
        )}
        <SegmentedControl
          aria-label="What to run"
          size="xs"
          w="fit-content"
          data={[
            { value: "script", label: "A Python file" },
            { value: "command", label: "Any program" },
          ]}
          {...form.getInputProps("runs")}
        />
        {runs === "script" ? (
          <SimpleGrid cols={2}>
            <Line
              form={form}
              field="script"
              label="Script"
              placeholder="Such as train.py"
              description="From the working directory"
            />
            <Textarea
              label="Arguments"
              placeholder="Such as --epochs 3"
              description="Quote one that has spaces."
              autosize
              maxRows={10}
              {...LITERAL}
              {...HINT_BELOW}
              {...form.getInputProps("arguments")}
            />
          </SimpleGrid>
        ) : (
          <Textarea
            label="Command"
            placeholder="python -m trainer --epochs 3"
            description="It runs with no shell, so variables and * stay as they are typed."
            autosize
            maxRows={14}
            {...LITERAL}
            {...HINT_BELOW}
            {...form.getInputProps("command")}
          />
        )}
      </Stack>
    </Section>
  );
}

function Origin({ form, draft }: { form: Form; draft?: Task }) {
  const { refKind, commit, repositorySecret } = form.values;
  const secrets = useSecretNames();
  const pinned = Boolean(commit) && commit === draft?.code.commit;
  // The commit wins over the branch, so one that an earlier run pinned would hide the change.
  const unpin = () => pinned && form.setFieldValue("commit", "");
  return (
    <>
      <Line
        form={form}
        field="repository"
        label="Repository"
        placeholder="https://example.org/team/project.git"
        onInput={unpin}
      />
      <SimpleGrid cols={2}>
        <Group gap={6} wrap="nowrap" align="flex-start">
          <Select
            label="Version"
            w={104}
            flex="none"
            allowDeselect={false}
            data={[
              { value: "branch", label: "Branch" },
              { value: "tag", label: "Tag" },
            ]}
            value={refKind}
            onChange={(kind) => {
              form.setFieldValue("refKind", kind as Fields["refKind"]);
              unpin();
            }}
          />
          <Line
            form={form}
            field="ref"
            label={refKind === "tag" ? "Tag" : "Branch"}
            placeholder={refKind === "tag" ? "v1.0" : "The default one"}
            flex={1}
            onInput={unpin}
          />
        </Group>
        <Line
          form={form}
          field="commit"
          label="Commit"
          placeholder="The newest"
          description={
            commit
              ? "It runs exactly this. Clear it for the newest."
              : "The first run pins it, so clones get the same code."
          }
        />
      </SimpleGrid>
      <Select
        label="Secret, if it is private"
        placeholder="None"
        description={
          <>
            A token or an SSH key, from your team's{" "}
            <Anchor component={Link} to="/settings/secrets" target="_blank">
              secrets
            </Anchor>
            .
          </>
        }
        data={[...new Set([...secrets, ...(repositorySecret ? [repositorySecret] : [])])]}
        nothingFoundMessage="Your team has no secrets yet."
        clearable
        {...HINT_BELOW}
        {...form.getInputProps("repositorySecret")}
      />
    </>
  );
}
