import { MultiSelect } from "@mantine/core";

import { useVolumes } from "./catalogue";

/** Nothing, for a team that has no volumes. */
export function VolumePicker({ value, onChange }: { value: string[]; onChange: (names: string[]) => void }) {
  const { data: volumes } = useVolumes();
  if (!volumes?.length) return null;
  return (
    <MultiSelect
      label="Volumes"
      description="Each appears as a folder of its name."
      data={volumes.map((volume) => volume.name)}
      value={value}
      onChange={onChange}
    />
  );
}
