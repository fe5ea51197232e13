import { Button, Group, Select, TagsInput } from "@mantine/core";

import { useQueryState } from "@/ui/address";
import { SearchField } from "@/ui/SearchField";

import { useProjects } from "./projects";

/** What a list of models or datasets is narrowed to. */
export function useRegistryFilter() {
  const [query] = useQueryState();
  const filter = {
    search: query.get("search") ?? undefined,
    project: query.get("project") ?? undefined,
    tag: query.getAll("tag"),
  };
  return { filter, narrowed: Boolean(filter.search ?? filter.project ?? filter.tag.length) };
}

/** `seen` are the rows so far, whose projects and tags are offered. */
export function RegistryFilters({
  nouns,
  seen,
}: {
  nouns: string;
  seen: { project: string; tags: string[] }[];
}) {
  const [, change] = useQueryState();
  const { filter, narrowed } = useRegistryFilter();
  const { data: projects = [] } = useProjects();
  const distinct = (words: string[]) => [...new Set(words)].sort();
  return (
    <Group gap="xs" align="flex-start">
      <SearchField
        label={`Search ${nouns}`}
        maxLength={256}
        value={filter.search ?? ""}
        onChange={(search) => change({ search })}
      />
      <Select
        aria-label="Project"
        placeholder="Any project"
        w={220}
        searchable
        data={distinct(
          [filter.project ?? [], seen.map((row) => row.project), projects.map(({ name }) => name)].flat(),
        )}
        value={filter.project ?? null}
        onChange={(project) => change({ project })}
      />
      <TagsInput
        aria-label="Tags"
        placeholder={filter.tag.length ? undefined : "Any tags"}
        w={260}
        data={distinct(seen.flatMap((row) => row.tags))}
        value={filter.tag}
        onChange={(tag) => change({ tag })}
      />
      {narrowed && (
        <Button
          variant="subtle"
          color="gray"
          onClick={() => change({ search: null, project: null, tag: null })}
        >
          Clear
        </Button>
      )}
    </Group>
  );
}
