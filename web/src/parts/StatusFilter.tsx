import { SegmentedControl } from "@mantine/core";

import { useQueryState } from "@/ui/address";

interface Props {
  label: string;
  statuses: readonly string[];
  value: string | undefined;
}

/** One of a few statuses, or all. It sets `status` in the address. */
export function StatusFilter({ label, statuses, value }: Props) {
  const [, change] = useQueryState();
  return (
    <SegmentedControl
      aria-label={label}
      size="xs"
      data={["all", ...statuses].map((each) => ({
        value: each,
        label: each[0]!.toUpperCase() + each.slice(1),
      }))}
      value={value ?? "all"}
      onChange={(chosen) => change({ status: chosen === "all" ? null : chosen })}
    />
  );
}
