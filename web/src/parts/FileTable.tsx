import { Text } from "@mantine/core";

import type { Got } from "@/api/types";
import { Empty } from "@/ui/Empty";
import { bytes } from "@/ui/format";
import { Table } from "@/ui/Table";

import { DownloadFile } from "./DownloadFile";

type File = Got<"ModelFile">;

/** The files of a model, a dataset or a checkpoint. */
export function FileTable({ files }: { files: File[] }) {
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
          cell: ({ digest, path }) => <DownloadFile {...{ digest, path }} />,
        },
      ]}
    />
  );
}
