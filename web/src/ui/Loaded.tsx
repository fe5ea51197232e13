import { Button, Center, Skeleton, Stack } from "@mantine/core";
import { IconAlertTriangle, IconLock, IconZoomQuestion } from "@tabler/icons-react";
import type { ReactNode } from "react";

import { ApiError } from "@/api/errors";

import { Empty } from "./Empty";
import { sentence } from "./format";
import { Notice, Prose } from "./Notice";

interface Props<T> {
  query: { data: T | undefined; error: Error | null; refetch: () => unknown };
  children: (data: T) => ReactNode;
}

/**
 * The loading and error states of a read. Only a refusal takes the last answer away: through an outage or a
 * fault of the server it stays, and with it whatever is open or typed in it.
 */
export function Loaded<T>({ query: { data, error, refetch }, children }: Props<T>) {
  const { status, passing } = error instanceof ApiError ? error : { status: 0, passing: false };
  const refused = status >= 400 && status < 500 && status !== 429;
  if (error && (data === undefined || refused)) return <Failed error={error} retry={refetch} />;
  if (data === undefined) return <Loading />;
  return (
    <>
      {error && !passing && (
        <Notice tone="wait" title="This may be out of date">
          <Prose text={sentence(error.message)} />
        </Notice>
      )}
      {children(data)}
    </>
  );
}

export function Loading() {
  return (
    <Stack role="status" aria-label="Loading" gap="sm" p="md">
      {["40%", "100%", "100%", "75%"].map((width, at) => (
        <Skeleton key={at} h={18} w={width} />
      ))}
    </Stack>
  );
}

export function Failed({ error, retry }: { error: Error; retry: () => unknown }) {
  const { status, remedy } = error instanceof ApiError ? error : { status: 0, remedy: null };
  const known = {
    403: { icon: IconLock, title: "Not allowed" },
    404: { icon: IconZoomQuestion, title: "Not found" },
  }[status];
  return (
    <div role="alert">
      <Empty
        {...(known ?? { icon: IconAlertTriangle, title: "This could not be loaded" })}
        about={<Prose text={`${sentence(error.message)} ${remedy ?? ""}`} />}
      >
        {!known && (
          <Button variant="default" onClick={() => void retry()}>
            Try again
          </Button>
        )}
      </Empty>
    </div>
  );
}

/** Under a list from `useLivePages`. */
export function More({
  query,
}: {
  query: { hasNextPage: boolean; isFetchingNextPage: boolean; fetchNextPage: () => unknown };
}) {
  if (!query.hasNextPage) return null;
  return (
    <Center p="sm">
      <Button
        variant="default"
        size="xs"
        loading={query.isFetchingNextPage}
        onClick={() => void query.fetchNextPage()}
      >
        Show more
      </Button>
    </Center>
  );
}
