import { Button } from "@mantine/core";
import { IconAlertTriangle, IconZoomQuestion } from "@tabler/icons-react";
import { Link, useRouteError } from "react-router";

import { Empty } from "@/ui/Empty";
import { sentence } from "@/ui/format";
import { Page } from "@/ui/Page";

export function Broken() {
  const error = useRouteError();
  const cause = error instanceof Error ? sentence(error.message) : "";
  return (
    <div role="alert">
      <Empty
        icon={IconAlertTriangle}
        title="This page could not be drawn"
        about={`${cause} If Crossdock was upgraded or out of reach, loading it again helps.`}
      >
        <Button onClick={() => location.reload()}>Load again</Button>
      </Empty>
    </div>
  );
}

export function NoSuchPage() {
  return (
    <Page title="Not found">
      <Empty icon={IconZoomQuestion} title="There is no page at this address">
        <Button component={Link} to="/projects" variant="default">
          Go to the projects
        </Button>
      </Empty>
    </Page>
  );
}
