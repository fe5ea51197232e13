/** A command as it is typed in a shell, and its words. No shell runs it, so nothing is expanded. */
import { clean } from "@/parts/pasted";
import { shellWord } from "@/ui/format";

const PIECE = /(\s+)|\\[ \t]*\n|\\([^])|'([^']*)'|"((?:[^"\\]|\\[^])*)"|([^\s\\'"]+)|([^])/g;
const OPERATOR = /^(\|\|?|&&?|;|[12]?>>?|<|2>&1)$/;

export const joinWords = (words: string[]) => words.map(shellWord).join(" ");

/** Throws an error that is fit to show. */
export function splitWords(text: string): string[] {
  const words: string[] = [];
  let word: string | null = null;
  let bare = true;
  const end = () => {
    if (word !== null && bare && OPERATOR.test(word))
      throw new Error(
        `No shell runs this, so ${word} would be passed on as text. Quote it, or run bash -c '…'.`,
      );
    if (word !== null) words.push(word);
    [word, bare] = [null, true];
  };
  for (const [, space, escaped, single, double, plain, stray] of clean(text).matchAll(PIECE)) {
    if (stray) throw new Error(stray === "\\" ? "It ends in a backslash." : `A ${stray} is not closed.`);
    const piece = plain ?? escaped ?? single ?? double?.replace(/\\\n|\\([\\"$`])/g, "$1");
    if (space) end();
    else if (piece !== undefined) [word, bare] = [(word ?? "") + piece, bare && plain !== undefined];
  }
  end();
  return words;
}
