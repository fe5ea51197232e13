import { Button, Stack, Text } from "@mantine/core";
import { IconFile } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";

import { request } from "@/api/client";
import { optionsOf } from "@/api/queries";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { bytes } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";

import { MEDIA_TYPES, MOST_SHOWN, MOST_TEXT, MOST_UNASKED, type Form } from "./formats";
import { Framed } from "./Framed";
import { TableView } from "./TableView";

export interface Source {
  /** From `/api/v1/`. What it gives never changes. */
  path: string;
  size: number;
  extension: string;
  form: Form | undefined;
}

interface Props {
  source: Source;
  label: string;
  height: number;
}

/** A file that a task made, shown so that nothing in it can act as the user. */
export function Content({ source, label, height }: Props) {
  const [asked, setAsked] = useState(false);
  const size = source.form === "text" ? Math.min(source.size, MOST_TEXT) : source.size;
  const showable = source.form !== undefined && size <= MOST_SHOWN;
  const enabled = showable && (asked || size <= MOST_UNASKED);
  const query = useQuery<Read>({
    ...optionsOf({ key: ["content", source.path, source.form, source.extension], enabled, keep: true }),
    gcTime: 30_000,
    queryFn: ({ signal }) => read(source, signal),
  });
  if (!showable)
    return (
      <Empty
        icon={IconFile}
        title={source.form ? "Too large to show here" : "This kind of file has no preview"}
        about={`Download it to see it (${bytes(source.size)}).`}
      />
    );
  if (!enabled)
    return (
      <Empty icon={IconFile} title="This is a large file">
        <Button variant="default" onClick={() => setAsked(true)}>
          Show it ({bytes(size)})
        </Button>
      </Empty>
    );
  return <Loaded query={query}>{(content) => <Shown {...{ content, label, height }} />}</Loaded>;
}

type Read = Source & { body: string | Blob };

async function read(source: Source, signal: AbortSignal): Promise<Read> {
  const headers =
    source.form === "text" && source.size > MOST_TEXT ? { Range: `bytes=0-${MOST_TEXT - 1}` } : undefined;
  const blob = await (await request(source.path, { signal, headers })).blob();
  const type = MEDIA_TYPES.get(source.extension);
  if (!type)
    return { ...source, body: await (source.form === "text" ? blob.slice(0, MOST_TEXT) : blob).text() };
  const typed = blob.slice(0, blob.size, type);
  // A blob's address has our origin, so an SVG opened from one would run its scripts as the user. A data address has none.
  return { ...source, body: source.extension === "svg" ? await dataAddress(typed) : typed };
}

const dataAddress = (blob: Blob) =>
  new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error!);
    reader.readAsDataURL(blob);
  });

function Shown({ content, label, height }: Omit<Props, "source"> & { content: Read }) {
  const { form, body, path, size } = content;
  if (typeof body !== "string" || form === "image") return <Media {...{ content, label, height }} />;
  if (form === "table") return <TableView json={body} {...{ label, height }} />;
  if (form === "plotly") return <Framed kind="plotly" text={body} {...{ label, height }} />;
  if (form === "html") return <Framed key={path} kind="html" text={body} {...{ label, height }} />;
  return (
    <Stack gap={4}>
      <Snippet text={body} what="the text" height={height} wrap />
      {size > MOST_TEXT && (
        <Text size="xs" c="dimmed">
          This is the first {bytes(MOST_TEXT)} of {bytes(size)}. Download it for the rest.
        </Text>
      )}
    </Stack>
  );
}

function Media({ content: { form, body }, label, height }: Omit<Props, "source"> & { content: Read }) {
  const [src, setSrc] = useState<string>();
  const [broken, setBroken] = useState<string>();
  const [tiny, setTiny] = useState(false);
  useEffect(() => {
    const address = typeof body === "string" ? body : URL.createObjectURL(body);
    setSrc(address);
    return () => URL.revokeObjectURL(address);
  }, [body]);
  if (!src) return null;
  if (broken === src)
    return <Empty icon={IconFile} title="The browser cannot read this file" about="Download it to see it." />;
  const shared = { src, onError: () => setBroken(src) };
  const fits = { display: "block", maxWidth: "100%", maxHeight: height, margin: "0 auto" };
  if (form === "audio") return <audio {...shared} controls aria-label={label} style={{ width: "100%" }} />;
  if (form === "video") return <video {...shared} controls aria-label={label} style={fits} />;
  return (
    <img
      {...shared}
      alt={label}
      onLoad={({ currentTarget: image }) => setTiny(Math.max(image.naturalWidth, image.naturalHeight) < 200)}
      style={{
        ...fits,
        background: "#fff",
        borderRadius: 4,
        ...(tiny && { height: height * 0.75, objectFit: "contain", imageRendering: "pixelated" }),
      }}
    />
  );
}
