import { Button, Group, Modal, Stack } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useState, type ReactNode } from "react";

import { ApiError } from "@/api/errors";
import { noteChanges } from "@/api/queries";

import { sentence } from "./format";
import { ErrorNotice } from "./Notice";

interface Options<Result> {
  /** Said in passing once it has worked. */
  done?: string;
  then?: (result: Result) => unknown;
  /** The caller shows `error` itself, as a form does. Otherwise a failure is a notification. */
  inline?: boolean;
}

/** A change that the user asks for: call `mutate`. Afterwards the page is read again. */
export function useAction<Input = void, Result = unknown>(
  act: (input: Input) => Promise<Result>,
  { done, then, inline }: Options<Result> = {},
) {
  return useMutation({
    mutationFn: (input: Input) => act(input),
    gcTime: 0, // Its input or result may be a secret.
    onSuccess: (result) => {
      if (done) notifications.show({ message: done, color: "green" });
      then?.(result);
      noteChanges([{ kind: "all", ids: [] }]);
    },
    onError: (error) => {
      const remedy = error instanceof ApiError ? error.remedy : null;
      if (!inline)
        notifications.show({
          title: sentence(error.message),
          message: remedy,
          color: "red",
          autoClose: 12_000,
        });
    },
  });
}

interface DialogProps<Result> extends Omit<Options<Result>, "inline"> {
  title: string;
  /** On the button: "Abort", "Make key". */
  verb: string;
  danger?: boolean;
  disabled?: boolean;
  size?: string;
  /** Success does not close it: the caller draws what follows, such as a secret that is shown once. */
  stays?: boolean;
  act: () => Promise<Result>;
  onClose: () => void;
  /** Fields, or a sentence on what will happen. */
  children: ReactNode;
}

/** A confirmation or a small form, drawn only while it is open. A refusal shows in it, and keeps what was typed. */
export function ActionDialog<Result>({
  title,
  verb,
  danger,
  disabled,
  size,
  stays,
  act,
  done,
  then,
  onClose,
  children,
}: DialogProps<Result>) {
  const action = useAction(act, {
    done,
    inline: true,
    then: (result) => {
      if (!stays) onClose();
      then?.(result);
    },
  });
  // What follows is a secret that can never be asked for again, so the dialog must wait for it.
  const leave = () => void ((stays && action.isPending) || onClose());
  return (
    <Dialog title={title} size={size} onClose={leave}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          if (!action.isPending) action.mutate();
        }}
      >
        <Stack>
          {children}
          <ErrorNotice error={action.error} />
          <Group justify="flex-end" gap="xs">
            <Button variant="default" onClick={leave}>
              Cancel
            </Button>
            <Button
              type="submit"
              color={danger ? "red" : undefined}
              loading={action.isPending}
              disabled={disabled}
            >
              {verb}
            </Button>
          </Group>
        </Stack>
      </form>
    </Dialog>
  );
}

/** An item of a menu goes when the menu shuts, so the menu's button stands for it. */
function lastingFocus(): HTMLElement | null {
  const focused = document.activeElement as HTMLElement | null;
  const button = focused?.closest("[role=menu]")?.getAttribute("aria-labelledby");
  return button ? document.getElementById(button) : focused;
}

/** Drawn only while it is open. Afterwards the focus goes back to where it was. */
export function Dialog({
  title,
  size,
  onClose,
  children,
}: {
  title: string;
  size?: string;
  onClose: () => void;
  children: ReactNode;
}) {
  const [opener] = useState(lastingFocus);
  useEffect(() => {
    // One that follows another dialog inherits the place that the other has just gone back to.
    const known = opener?.isConnected && opener !== document.body;
    const back = known ? opener : (document.activeElement as HTMLElement | null);
    return () => back?.focus({ preventScroll: true });
  }, [opener]);
  return (
    <Modal opened title={title} size={size} onClose={onClose} closeOnClickOutside={false} returnFocus={false}>
      {children}
    </Modal>
  );
}
