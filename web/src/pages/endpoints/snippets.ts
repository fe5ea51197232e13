import { shellWord } from "@/ui/format";

/** The key comes from the environment, so that none is ever in a snippet. */
export function snippetsFor({ url, name }: { url: string; name: string }): Record<string, string> {
  const [address, model] = [JSON.stringify(url), JSON.stringify(name)];
  return {
    curl: `curl -H "Authorization: Bearer $CROSSDOCK_KEY" \\
  -H "Content-Type: application/json" \\
  -d ${shellWord(`{"model": ${model}, "messages": [{"role": "user", "content": "Hello"}]}`)} \\
  ${shellWord(`${url}/chat/completions`)}`,
    Python: `import os
from openai import OpenAI

client = OpenAI(
    base_url=${address},
    api_key=os.environ["CROSSDOCK_KEY"],
)
answer = client.chat.completions.create(
    model=${model},
    messages=[{"role": "user", "content": "Hello"}],
)
print(answer.choices[0].message.content)`,
    JavaScript: `import OpenAI from "openai";

const client = new OpenAI({
  baseURL: ${address},
  apiKey: process.env.CROSSDOCK_KEY,
});
const answer = await client.chat.completions.create({
  model: ${model},
  messages: [{ role: "user", content: "Hello" }],
});
console.log(answer.choices[0].message.content);`,
  };
}
