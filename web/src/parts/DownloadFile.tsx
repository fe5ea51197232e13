import { ActionIcon, Tooltip } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";

import { download } from "@/api/downloads";
import { useAction } from "@/ui/actions";

/** For a file in the store. */
export function DownloadFile({ digest, path, name = path }: { digest: string; path: string; name?: string }) {
  const filename =
    path
      .split("/")
      .at(-1)!
      .replace(/\p{Cc}/gu, "_")
      .slice(-200) || "file";
  const action = useAction(() => download(`/api/v1/files/${digest}`, filename));
  return (
    <Tooltip label="Download">
      <ActionIcon
        variant="subtle"
        color="gray"
        size={26}
        display="flex"
        aria-label={`Download ${name}`}
        onClick={() => action.mutate()}
      >
        <IconDownload size={16} />
      </ActionIcon>
    </Tooltip>
  );
}
