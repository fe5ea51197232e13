/** Reads the output of `git diff`. Pure. */

export interface DiffLine {
  kind: "added" | "removed" | "kept" | "note";
  text: string;
  /** In the new file, or for a removed line in the old one. */
  number?: number;
}

export interface FileDiff {
  path: string;
  lines: DiffLine[];
}

export function filesOf(diff: string): FileDiff[] {
  const files: FileDiff[] = [];
  let place: { old: number; new: number } | null = null;
  for (const text of diff.replace(/\n$/, "").split("\n")) {
    const begins = text.startsWith("diff --git ");
    if (begins || !files.length) {
      files.push({ path: (begins && / "?b\/(.*?)"?$/.exec(text)?.[1]) || "Changes", lines: [] });
      place = null;
    }
    const { lines } = files.at(-1)!;
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) place = { old: Number(hunk[1]), new: Number(hunk[2]) };
    if (!place && /^(diff --git|index|---|\+\+\+) /.test(text)) continue;
    if (hunk || !place || text.startsWith("\\")) lines.push({ kind: "note", text });
    else if (text.startsWith("+")) lines.push({ kind: "added", text, number: place.new++ });
    else if (text.startsWith("-")) lines.push({ kind: "removed", text, number: place.old++ });
    else {
      lines.push({ kind: "kept", text, number: place.new++ });
      place.old++;
    }
  }
  return files;
}
