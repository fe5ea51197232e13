import { Anchor, Box, Group, Stack, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { Fragment, type ReactNode } from "react";
import { Link } from "react-router";

interface Props {
  title: string;
  /** The pages above this one, from the top. */
  above?: { label: string; to: string }[];
  /** Beside the title, such as a status. */
  badges?: ReactNode;
  /** A line under the title. */
  about?: ReactNode;
  actions?: ReactNode;
  children?: ReactNode;
}

export function Page({ title, above = [], badges, about, actions, children }: Props) {
  useDocumentTitle(`${title} · Crossdock`);
  return (
    <Stack gap="md">
      <Group justify="space-between" align="flex-end" wrap="nowrap" gap="xl">
        <Box miw={0}>
          {above.length > 0 && (
            <Group component="nav" aria-label="Breadcrumbs" gap={6} fz="sm" c="dimmed" mb={2}>
              {above.map(({ label, to }) => (
                <Fragment key={to}>
                  <Anchor component={Link} to={to} c="dimmed" truncate maw={320}>
                    {label}
                  </Anchor>
                  <span aria-hidden>/</span>
                </Fragment>
              ))}
            </Group>
          )}
          <Group gap="sm" mih={36}>
            <Title order={1} lineClamp={2} style={{ overflowWrap: "anywhere", letterSpacing: "-0.015em" }}>
              {title}
            </Title>
            {badges}
          </Group>
          {about && (
            <Text component="div" size="sm" c="dimmed">
              {about}
            </Text>
          )}
        </Box>
        {actions && (
          <Group gap="xs" wrap="nowrap" flex="none">
            {actions}
          </Group>
        )}
      </Group>
      {children}
    </Stack>
  );
}
