import { Flex, Stack } from "@mantine/core";
import type { ReactNode } from "react";

/** A page's sections, with a narrow column of facts or settings beside them. */
export function Columns({
  aside,
  sticky,
  children,
}: {
  aside: ReactNode;
  sticky?: boolean;
  children: ReactNode;
}) {
  return (
    <Flex gap="md" align="flex-start" wrap="wrap">
      <Stack flex="999 1 520px" miw={0}>
        {children}
      </Stack>
      <Stack flex="1 1 340px" miw={0} pos={sticky ? "sticky" : undefined} top={16}>
        {aside}
      </Stack>
    </Flex>
  );
}
