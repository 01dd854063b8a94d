// Node's unmodified `openai` asks one question, and prints each token as it arrives. Each of its requests also prints a
// line on standard error. The arguments are the client's options and the question, as JSON.
import { subscribe } from "node:diagnostics_channel";

import OpenAI from "openai";

const [options, question] = process.argv.slice(2).map((argument) => JSON.parse(argument));
// Without a base URL, the client would call OpenAI.
if (new URL(options.baseURL).hostname !== "127.0.0.1") throw new Error("The base URL must be on loopback.");

subscribe("undici:request:create", () => console.error("Sending a request"));

for await (const chunk of await new OpenAI(options).chat.completions.create(question)) {
  console.log(chunk.choices[0].delta.content);
}
