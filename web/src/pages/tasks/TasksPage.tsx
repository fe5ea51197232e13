import { Anchor, Button, Group, Select, Text } from "@mantine/core";
import { IconFolder, IconPlus, IconSearch } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "react-router";

import { useMe } from "@/api/me";
import { FirstTask } from "@/parts/FirstTask";
import { sumOf, totalOf } from "@/parts/counts";
import { useProjects, type Project } from "@/parts/projects";
import { withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";

import { ColumnPicker } from "./ColumnPicker";
import { Filters } from "./Filters";
import { Pager } from "./Pager";
import { useSelection } from "./selection";
import { SelectionBar } from "./SelectionBar";
import { TaskTable } from "./TaskTable";
import { activeFilters, useColumnsInUse, useRows, useShownColumns, useView } from "./view";

const MOST_NESTED = 12;

export default function TasksPage() {
  const view = useView();
  const { project } = view;
  const { mayChange } = useMe();
  const projects = useProjects().data;
  const own = projects?.filter(({ name }) => !project || name === project);
  const counts = own && sumOf(own.map(({ tasks }) => tasks));

  const [interested, setInterested] = useState(false);
  const inUse = useColumnsInUse(project, interested || (Boolean(project) && !view.picked.length));
  const columns = useShownColumns(view, inUse.data, counts && totalOf(counts));
  const page = useRows(view, columns);
  const rows = page.data?.items ?? [];
  const selection = useSelection(rows);
  const bare =
    page.isSuccess && !page.isPlaceholderData && !rows.length && !view.cursor && !activeFilters(view).length;

  return (
    <Page
      title={project ?? "Tasks"}
      above={project ? [{ label: "Projects", to: "/projects" }] : []}
      about={
        project
          ? own?.[0]?.description && (
              <Text inherit lineClamp={3}>
                {own[0].description}
              </Text>
            )
          : "Of all your team's projects"
      }
      actions={
        <>
          <Select
            aria-label="Project"
            placeholder="All projects"
            leftSection={<IconFolder size={15} aria-hidden />}
            w={220}
            searchable
            clearable
            limit={100}
            nothingFoundMessage="No such project"
            data={[
              ...new Set([...(projects ?? []).map(({ name }) => name), ...(project ? [project] : [])]),
            ].sort()}
            value={project ?? null}
            onChange={(name) =>
              view.change(
                { project: name, cursor: null, column: null, sort: null, where: null },
                { replace: false },
              )
            }
          />
          {mayChange && !bare && (
            <Button
              component={Link}
              to={withQuery("/tasks/new", { project })}
              leftSection={<IconPlus size={16} aria-hidden />}
            >
              New task
            </Button>
          )}
        </>
      }
    >
      {project && <Nested project={project} projects={projects ?? []} />}
      {bare ? (
        <FirstTask title={project ? "This project has no tasks yet" : "No tasks yet"} project={project} />
      ) : (
        <>
          <Filters
            view={view}
            counts={counts}
            inUse={inUse.error ? [] : inUse.data}
            rows={rows}
            onInterest={() => setInterested(true)}
          >
            <ColumnPicker view={view} shown={columns} inUse={inUse} onOpen={() => setInterested(true)} />
          </Filters>
          <Section flush>
            <Loaded query={page}>
              {(found) => (
                <div aria-busy={page.isPlaceholderData}>
                  <TaskTable
                    rows={rows}
                    columns={columns}
                    view={view}
                    selection={selection}
                    empty={
                      <Empty
                        icon={IconSearch}
                        title={view.cursor ? "No more tasks" : "No task matches"}
                        about={!view.cursor && "Loosen or clear the filters above."}
                      />
                    }
                  />
                  <Pager view={view} page={found} stale={page.isPlaceholderData} />
                </div>
              )}
            </Loaded>
          </Section>
        </>
      )}
      <SelectionBar selection={selection} />
    </Page>
  );
}

/** Their tasks are not listed with this project's. */
function Nested({ project, projects }: { project: string; projects: Project[] }) {
  const inside = projects.map(({ name }) => name).filter((name) => name.startsWith(`${project}/`));
  if (!inside.length) return null;
  return (
    <Group gap="sm" fz="sm" component="nav" aria-label="Projects inside">
      <Text inherit c="dimmed">
        Projects inside:
      </Text>
      {inside
        .sort()
        .slice(0, MOST_NESTED)
        .map((name) => (
          <Anchor key={name} component={Link} to={withQuery("/tasks", { project: name })} truncate maw={240}>
            {name.slice(project.length + 1)}
          </Anchor>
        ))}
      {inside.length > MOST_NESTED && (
        <Anchor component={Link} to={withQuery("/projects", { search: `${project}/` })}>
          All {inside.length}
        </Anchor>
      )}
    </Group>
  );
}
