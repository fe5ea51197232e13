import { expect, test } from "vitest";

import { tokensPerSecond, UNBEGUN, withEvent } from "./answer";

const word = (content: unknown) => JSON.stringify({ choices: [{ delta: { content } }] });

test("the pace goes by the engine's count, and leaves out the wait for the first token", () => {
  const events = [
    word(""),
    word("Two "),
    word("pieces"),
    '{"choices":[],"usage":{"completion_tokens":5}}',
    "[DONE]",
  ];
  const answer = events.reduce((sofar, data, at) => withEvent(sofar, data, 60_000 + at * 500), UNBEGUN);
  expect(answer).toMatchObject({ text: "Two pieces", tokens: 5, first: 60_500, finish: "stop" });
  expect(tokensPerSecond(answer)).toBe(8);
});

test("an event of another shape adds nothing, and an error is thrown in its own words", () => {
  for (const data of [word({ html: "<b>" }), "null", '{"choices":7}'])
    expect(withEvent(UNBEGUN, data, 1)).toEqual(UNBEGUN);
  expect(() => withEvent(UNBEGUN, '{"error":{"message":"out of memory"}}', 1)).toThrow("out of memory");
  expect(() => withEvent(UNBEGUN, "<html>", 1)).toThrow("not JSON");
});
