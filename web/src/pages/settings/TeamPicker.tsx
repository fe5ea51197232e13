import { Select } from "@mantine/core";

import { useMe } from "@/api/me";
import { useTeams } from "@/parts/teams";
import { useQueryState } from "@/ui/address";

/** The caller's, unless an operator has picked another. */
export function useTeamInView(): string {
  const me = useMe();
  const [query] = useQueryState();
  return (me.operator && query.get("team")) || me.team;
}

export function TeamPicker() {
  const { operator } = useMe();
  const [, change] = useQueryState();
  const team = useTeamInView();
  const names = useTeams(operator).data?.map(({ name }) => name) ?? [];
  if (!operator) return null;
  return (
    <Select
      aria-label="Team"
      leftSection="Team"
      leftSectionWidth={56}
      leftSectionPointerEvents="none"
      w={200}
      data={[...new Set([...names, team])]}
      value={team}
      onChange={(chosen) => change({ team: chosen })}
      allowDeselect={false}
      searchable={names.length > 8}
      limit={100}
    />
  );
}
