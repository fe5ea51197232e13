import { Box, Group, Text, ThemeIcon, Title } from "@mantine/core";
import { IconArrowRight, IconCpu, IconTerminal2, type Icon } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { Link, Navigate } from "react-router";

import { useMe } from "@/api/me";
import { takesAdapters } from "@/pages/endpoints/recipe";
import { useQueryState } from "@/ui/address";
import { Loaded } from "@/ui/Loaded";
import { Prose } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Tags } from "@/ui/Table";

import classes from "./apps.module.css";
import { useDeployAddress, useEngines, usePrograms } from "./catalogue";
import { Workbenches } from "./Workbenches";

export default function AppsPage() {
  const engines = useEngines();
  const programs = usePrograms();
  const model = useQueryState()[0].get("model");
  const deploy = useDeployAddress(model ?? undefined);
  if (model) return <Loaded query={engines}>{() => <Navigate to={deploy!} replace />}</Loaded>;
  return (
    <Page title="Apps" about="Programs that Crossdock runs for you on a queue.">
      <Workbenches />
      <Heading title="Engines">Serve a model behind a URL that any OpenAI client can call.</Heading>
      <Loaded query={engines}>
        {({ items, default_with_gpu, default_without_gpu }) => (
          <div className={classes.cards}>
            {items.map((engine) => (
              <Card
                key={engine.name}
                icon={IconCpu}
                title={engine.name}
                about={engine.description}
                verb="Deploy a model"
                to={`/apps/engines/${engine.name}`}
                tags={[
                  engine.name === default_with_gpu && "Default with a GPU",
                  engine.name === default_without_gpu && "Default with no GPU",
                  takesAdapters(engine) && "LoRA adapters",
                ].filter((tag) => tag !== false)}
              />
            ))}
          </div>
        )}
      </Loaded>
      <Heading title="Workbenches">
        Work on a cluster's node from your browser. One stops by itself when idle.
      </Heading>
      <Loaded query={programs}>
        {(all) => (
          <div className={classes.cards}>
            {all.map(({ name, title, description }) => (
              <Card
                key={name}
                icon={IconTerminal2}
                title={title}
                about={description}
                verb="Start"
                to={`/apps/workbenches/${name}`}
              />
            ))}
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function Heading({ title, children }: { title: string; children: ReactNode }) {
  return (
    <Box mt="xs" mb={-6}>
      <Title order={2}>{title}</Title>
      <Text size="sm" c="dimmed">
        {children}
      </Text>
    </Box>
  );
}

interface CardProps {
  icon: Icon;
  title: string;
  about: string;
  tags?: string[];
  verb: string;
  to: string;
}

function Card({ icon: Picture, title, about, tags = [], verb, to }: CardProps) {
  const { mayChange } = useMe();
  const content = (
    <>
      <Group gap="sm" wrap="nowrap">
        <ThemeIcon variant="light" size={34}>
          <Picture size={19} stroke={1.7} aria-hidden />
        </ThemeIcon>
        <Title order={3} fz="lg">
          {title}
        </Title>
      </Group>
      <Text size="sm" c="dimmed" flex={1}>
        <Prose text={about} />
      </Text>
      {tags.length > 0 && <Tags tags={tags} />}
    </>
  );
  if (!mayChange) return <div className={classes.card}>{content}</div>;
  return (
    <Link className={classes.card} to={to}>
      {content}
      <Group gap={4} fz="sm" fw={550} c="var(--accent)">
        {verb} <IconArrowRight size={15} aria-hidden />
      </Group>
    </Link>
  );
}
