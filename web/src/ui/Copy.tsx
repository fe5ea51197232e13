import { ActionIcon, Tooltip } from "@mantine/core";
import { useTimeout } from "@mantine/hooks";
import { IconCheck, IconCopy } from "@tabler/icons-react";
import { useState } from "react";

import classes from "./ui.module.css";

/** `what` completes "Copy ...". */
export function Copy({ text, what }: { text: string; what: string }) {
  const [copied, setCopied] = useState(false);
  const fade = useTimeout(() => setCopied(false), 1500);
  const copy = async (button: HTMLElement) => {
    setCopied(await toClipboard(text, button));
    fade.start();
  };
  return (
    <Tooltip label={copied ? "Copied" : `Copy ${what}`}>
      <ActionIcon
        variant="subtle"
        color="gray"
        size={26}
        aria-label={`Copy ${what}`}
        onClick={(event) => void copy(event.currentTarget)}
      >
        {copied ? <IconCheck size={15} /> : <IconCopy size={15} />}
      </ActionIcon>
    </Tooltip>
  );
}

async function toClipboard(text: string, button: HTMLElement): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Over plain HTTP to another machine there is no `navigator.clipboard`.
    const field = Object.assign(document.createElement("textarea"), { value: text });
    button.after(field);
    field.select();
    const done = document.execCommand("copy");
    field.remove();
    button.focus();
    return done;
  }
}

/** Waits until it has a size, since it may start folded away. */
function scrollToEnd(element: HTMLElement | null) {
  if (!element) return;
  const sizing = new ResizeObserver(() => (element.scrollTop = element.scrollHeight));
  sizing.observe(element);
  return () => sizing.disconnect();
}

/** Code or a command, with a button that copies it. */
export function Snippet({
  text,
  what,
  height = 420,
  wrap,
  atEnd,
}: {
  text: string;
  what: string;
  height?: number;
  wrap?: boolean;
  /** Starts scrolled to its last line. */
  atEnd?: boolean;
}) {
  return (
    <div className={classes.snippet}>
      <pre
        ref={atEnd ? scrollToEnd : undefined}
        tabIndex={0}
        style={{ maxHeight: height, ...(wrap && { whiteSpace: "pre-wrap", overflowWrap: "anywhere" }) }}
      >
        {text}
      </pre>
      <Copy text={text} what={what} />
    </div>
  );
}
