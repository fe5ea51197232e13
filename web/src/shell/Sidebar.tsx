import {
  Avatar,
  Box,
  Menu,
  Text,
  UnstyledButton,
  useMantineColorScheme,
  VisuallyHidden,
} from "@mantine/core";
import {
  IconAdjustmentsHorizontal,
  IconApps,
  IconBox,
  IconCheck,
  IconDatabase,
  IconDeviceDesktop,
  IconFolders,
  IconListDetails,
  IconLogout,
  IconMoon,
  IconPlugConnected,
  IconSelector,
  IconServer2,
  IconSettings,
  IconSitemap,
  IconSun,
  IconUsers,
  type Icon,
} from "@tabler/icons-react";
import { NavLink, useLocation, useNavigate } from "react-router";

import { answer, api, request } from "@/api/client";
import { useMe } from "@/api/me";
import { setProof } from "@/api/proof";
import { useLive } from "@/api/queries";
import { switchTeam } from "@/api/signOn";
import { useAction } from "@/ui/actions";

import { Brand } from "./Brand";
import classes from "./shell.module.css";

const GROUPS: Record<string, Record<string, Icon>> = {
  Build: {
    Projects: IconFolders,
    Tasks: IconListDetails,
    Pipelines: IconSitemap,
    Sweeps: IconAdjustmentsHorizontal,
  },
  Registry: { Models: IconBox, Datasets: IconDatabase },
  Serve: { Apps: IconApps, Endpoints: IconPlugConnected },
  Platform: { Orchestration: IconServer2, Settings: IconSettings },
};

const SCHEMES = [
  ["light", "Light", IconSun],
  ["dark", "Dark", IconMoon],
  ["auto", "As the system", IconDeviceDesktop],
] as const;

export function Sidebar() {
  return (
    <header className={classes.side}>
      <a href="#content" className={classes.skip}>
        Skip to the content
      </a>
      <Brand />
      <Box component="nav" aria-label="Main" flex={1} pb="md">
        {Object.entries(GROUPS).map(([group, pages]) => (
          <div key={group}>
            <div className={classes.group}>{group}</div>
            {Object.entries(pages).map(([name, Picture]) => (
              <NavLink key={name} to={`/${name.toLowerCase()}`} className={classes.link ?? ""}>
                <Picture size={17} stroke={1.7} aria-hidden />
                {name}
              </NavLink>
            ))}
          </div>
        ))}
      </Box>
      <Account />
    </header>
  );
}

function Account() {
  const me = useMe();
  const { colorScheme, setColorScheme } = useMantineColorScheme();
  const signOut = useAction(() => request("/api/v1/sign-in", { method: "DELETE" }), {
    then: () => setProof(null),
  });
  return (
    <Menu position="top-start" width={184}>
      <Menu.Target>
        <UnstyledButton className={classes.link} px={6}>
          <VisuallyHidden>Account: </VisuallyHidden>
          <Avatar size={30} color="brand" aria-hidden>
            {[...me.name][0]?.toUpperCase()}
          </Avatar>
          <Box flex={1} miw={0}>
            <Text size="sm" fw={550} truncate lh={1.3}>
              {me.name}
            </Text>
            <Text size="xs" c="dimmed" truncate>
              {me.team} · {me.operator ? "operator" : me.role}
            </Text>
          </Box>
          <IconSelector size={14} aria-hidden />
        </UnstyledButton>
      </Menu.Target>
      <Menu.Dropdown>
        <Teams />
        {SCHEMES.map(([scheme, label, Picture]) => (
          <Menu.Item
            key={scheme}
            leftSection={<Picture size={16} />}
            rightSection={scheme === colorScheme && <IconCheck size={14} />}
            onClick={() => setColorScheme(scheme)}
          >
            {label}
          </Menu.Item>
        ))}
        <Menu.Divider />
        <Menu.Item leftSection={<IconLogout size={16} />} onClick={() => signOut.mutate()}>
          Sign out
        </Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}

/** For a person whose groups give them several. */
function Teams() {
  const me = useMe();
  const navigate = useNavigate();
  const area = useLocation().pathname.split("/")[1] ?? "";
  const choices = useLive({
    key: ["team-choices"],
    on: { access: true },
    read: (signal) => answer(api.GET("/api/v1/sso/teams", { signal })),
  }).data?.items;
  // The record in view is the other team's, so the switch leads to its list.
  const choose = useAction(switchTeam, { then: () => navigate(area === "compare" ? "/tasks" : `/${area}`) });
  if (!choices || choices.length < 2) return null;
  return (
    <>
      <Menu.Label>Team</Menu.Label>
      <Box mah="50vh" style={{ overflowY: "auto" }}>
        {choices.map(({ team }) => (
          <Menu.Item
            key={team}
            leftSection={<IconUsers size={16} />}
            rightSection={team === me.team && <IconCheck size={14} />}
            onClick={() => team !== me.team && choose.mutate(team)}
          >
            {team}
          </Menu.Item>
        ))}
      </Box>
      <Menu.Divider />
    </>
  );
}
