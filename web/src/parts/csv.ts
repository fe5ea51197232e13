/** Text as a field of a CSV file. What a spreadsheet would take for a formula gets a leading quote. */
export function csvText(given: string): string {
  const text = given.replace(/^(?=\s*[=+\-@])/, "'");
  // Where the list separator is a semicolon, a spreadsheet would start a new cell at one that is not quoted.
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
