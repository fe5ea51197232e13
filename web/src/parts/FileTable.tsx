import { ActionIcon, Text, Tooltip } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";

import { download } from "@/api/downloads";
import type { Got } from "@/api/types";
import { useAction } from "@/ui/actions";
import { Empty } from "@/ui/Empty";
import { bytes } from "@/ui/format";
import { Table } from "@/ui/Table";

type File = Got<"ModelFile">;

/** The files of a model or a dataset. */
export function FileTable({ files }: { files: File[] }) {
  const saving = useAction((file: File) =>
    download(`/api/v1/files/${file.digest}`, file.path.split("/").at(-1)!),
  );
  return (
    <Table
      label="Files"
      rows={files}
      idOf={(file) => file.path}
      empty={<Empty title="No file matches" />}
      columns={[
        {
          title: "Path",
          cell: ({ path }) => (
            <Text size="xs" ff="monospace" style={{ overflowWrap: "anywhere" }}>
              {path}
            </Text>
          ),
        },
        {
          title: "SHA-256",
          width: 120,
          cell: ({ digest }) => (
            <Text size="xs" ff="monospace" c="dimmed" title={digest}>
              {digest.slice(0, 12)}
            </Text>
          ),
        },
        { title: "Size", numeric: true, width: 90, cell: (file) => bytes(file.size) },
        {
          title: "Download",
          head: null,
          width: 56,
          cell: (file) => (
            <Tooltip label="Download">
              <ActionIcon
                variant="subtle"
                color="gray"
                size={26}
                display="flex"
                aria-label={`Download ${file.path}`}
                onClick={() => saving.mutate(file)}
              >
                <IconDownload size={16} />
              </ActionIcon>
            </Tooltip>
          ),
        },
      ]}
    />
  );
}
