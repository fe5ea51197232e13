import { ActionIcon, Tooltip } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";

import { download } from "@/api/downloads";
import { useAction } from "@/ui/actions";

/** For a file in the store. */
export function DownloadFile({ digest, name, path }: { digest: string; name: string; path: string }) {
  const filename =
    path
      .split("/")
      .at(-1)!
      .replace(/\p{Cc}/gu, "_")
      .slice(-200) || "file";
  const action = useAction(() => download(`/api/v1/files/${digest}`, filename));
  return (
    <Tooltip label="Download">
      <ActionIcon variant="default" size={30} aria-label={`Download ${name}`} onClick={() => action.mutate()}>
        <IconDownload size={15} />
      </ActionIcon>
    </Tooltip>
  );
}
