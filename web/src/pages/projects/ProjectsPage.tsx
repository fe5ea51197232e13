import { Anchor, Box, Button, Group, SegmentedControl, SimpleGrid, Text } from "@mantine/core";
import { IconCornerDownRight, IconFolder, IconPlus, IconSearch } from "@tabler/icons-react";
import { useMemo, useState } from "react";
import { Link } from "react-router";

import { useMe } from "@/api/me";
import type { Got } from "@/api/types";
import { FirstTask } from "@/parts/FirstTask";
import { clean } from "@/parts/pasted";
import { sumOf, totalOf, type Counts } from "@/parts/counts";
import { useProjects, type Project } from "@/parts/projects";
import { useQueryState, withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { count, NONE } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section, Stat } from "@/ui/Section";
import { toneOf } from "@/ui/Status";
import { Name, Table, type Column } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { LatestTasks } from "./LatestTasks";
import { NewProjectDialog } from "./NewProjectDialog";
import { branchesOf, type Branch } from "./tree";

const GROUPS: Record<string, Got<"TaskStatus">[]> = {
  Running: ["running"],
  Waiting: ["queued", "pending"],
  Completed: ["completed"],
  Failed: ["failed"],
  Drafts: ["draft"],
};
const among = (tasks: Counts, statuses: Got<"TaskStatus">[]) =>
  statuses.reduce((sum, status) => sum + tasks[status], 0);

export default function ProjectsPage() {
  const { mayChange, team } = useMe();
  const projects = useProjects();
  const [making, setMaking] = useState(false);
  const fresh = projects.data?.every(({ tasks }) => !totalOf(tasks));
  return (
    <Page
      title="Projects"
      about={`The work of team ${team}`}
      actions={
        mayChange && (
          <>
            <Button variant="default" onClick={() => setMaking(true)}>
              New project
            </Button>
            {!fresh && (
              <Button component={Link} to="/tasks/new" leftSection={<IconPlus size={16} aria-hidden />}>
                New task
              </Button>
            )}
          </>
        )
      }
    >
      <Loaded query={projects}>
        {(found) => (
          <>
            {fresh ? (
              <FirstTask title="Welcome to Crossdock" />
            ) : (
              <Totals tasks={sumOf(found.map(({ tasks }) => tasks))} />
            )}
            {found.length > 0 && <Listing projects={found} />}
            {!fresh && <LatestTasks />}
          </>
        )}
      </Loaded>
      {making && <NewProjectDialog projects={projects.data ?? []} onClose={() => setMaking(false)} />}
    </Page>
  );
}

function Totals({ tasks }: { tasks: Counts }) {
  return (
    <SimpleGrid cols={5}>
      {Object.entries(GROUPS).map(([label, status]) => (
        <Anchor
          key={label}
          component={Link}
          to={withQuery("/tasks", { status })}
          c="inherit"
          underline="never"
        >
          <Stat label={label}>{count(among(tasks, status))}</Stat>
        </Anchor>
      ))}
    </SimpleGrid>
  );
}

function Listing({ projects }: { projects: Project[] }) {
  const [query, change] = useQueryState();

  const search = query.get("search") ?? "";
  const order = query.get("sort") === "name" ? "name" : "activity";
  const branches = useMemo(() => {
    const sought = clean(search).toLowerCase();
    return branchesOf(
      projects.filter(({ name, description }) => `${name}\n${description}`.toLowerCase().includes(sought)),
      order,
    );
  }, [projects, search, order]);
  return (
    <>
      <Group justify="space-between">
        <SearchField label="Search projects" value={search} onChange={(text) => change({ search: text })} />
        <SegmentedControl
          aria-label="Order"
          size="xs"
          data={[
            { value: "activity", label: "Recently active" },
            { value: "name", label: "By name" },
          ]}
          value={order}
          onChange={(sort) => change({ sort: sort === "name" ? sort : null })}
        />
      </Group>
      <Section flush>
        <Portion items={branches}>
          {(shown) => (
            <Table
              label="Projects"
              columns={COLUMNS}
              rows={shown}
              idOf={({ path }) => path}
              empty={
                <Empty
                  icon={IconSearch}
                  title="No project matches"
                  about="The search looks at names and descriptions."
                />
              }
            />
          )}
        </Portion>
      </Section>
    </>
  );
}

const COLUMNS: Column<Branch>[] = [
  { title: "Project", cell: (branch) => <Title branch={branch} /> },
  ...Object.entries(GROUPS).map(([title, status]) => ({
    title,
    numeric: true,
    width: 84,
    cell: (branch: Branch) => <Tally branch={branch} status={status} />,
  })),
  { title: "All tasks", numeric: true, width: 84, cell: ({ tasks }) => count(totalOf(tasks)) },
  { title: "Last activity", numeric: true, width: 124, cell: ({ activeAt }) => <Ago time={activeAt} /> },
];

function Title({ branch: { path, label, depth, project } }: { branch: Branch }) {
  const Icon = depth ? IconCornerDownRight : IconFolder;
  return (
    <Group gap="xs" wrap="nowrap" align="flex-start" pl={Math.min(depth, 6) * 18}>
      <Icon size={17} stroke={1.6} color="var(--quiet)" style={{ flex: "none", marginTop: 2 }} aria-hidden />
      <Box miw={0}>
        {project ? (
          <Name to={withQuery("/tasks", { project: path })} width={280}>
            {label}
          </Name>
        ) : (
          <Text size="sm" fw={520} truncate maw={280} title={label}>
            {label}
          </Text>
        )}
        {project?.description && (
          <Text
            size="xs"
            c="dimmed"
            lineClamp={1}
            title={project.description}
            style={{ overflowWrap: "anywhere" }}
          >
            {project.description}
          </Text>
        )}
      </Box>
    </Group>
  );
}

function Tally({
  branch: { path, project, tasks },
  status,
}: {
  branch: Branch;
  status: Got<"TaskStatus">[];
}) {
  const number = among(tasks, status);
  if (!number || !project)
    return (
      <Text span inherit c="dimmed">
        {number ? count(number) : NONE}
      </Text>
    );
  return (
    <Anchor
      component={Link}
      to={withQuery("/tasks", { project: path, status })}
      data-tone={toneOf(status[0]!)}
      c="var(--tone)"
      fw={550}
      aria-label={`${count(number)} ${status.join(" or ")} in ${path}`}
    >
      {count(number)}
    </Anchor>
  );
}
