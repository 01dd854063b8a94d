// The TypeScript SDK's client, driven over stdio: one line in for each tool call, one line out for its outcome.
// The first line out describes the connection, and each progress report has a line of its own.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { modules, sdk, protocol, entry, replies } = JSON.parse(process.argv[2]);
const require = createRequire(`${modules}/`);
const load = (...paths) => Object.assign({}, ...paths.map((path) => require(`@modelcontextprotocol/${path}`)));
const { Client, ElicitRequestSchema, StdioClientTransport, StreamableHTTPClientTransport } =
  sdk === 1
    ? load("sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js")
    : load("client", "client/stdio");

const say = (value) => console.log(JSON.stringify(value));
const client = new Client(
  { name: "tests", version: "1" },
  { ...(protocol && { versionNegotiation: { mode: protocol } }), ...(replies && { capabilities: { elicitation: {} } }) },
);
// With `replies`, it is a host with forms, and gives them to the server's questions in turn.
if (replies) client.setRequestHandler(sdk === 1 ? ElicitRequestSchema : "elicitation/create", async () => replies.shift());
await client.connect(
  entry.type === "stdio"
    ? new StdioClientTransport(entry)
    : new StreamableHTTPClientTransport(new URL(entry.url), { requestInit: { headers: entry.headers } }),
);
// Once it has listed the tools, the SDK checks every result against its tool's outputSchema.
const { tools } = await client.listTools();
say({ server: client.getServerVersion(), era: client.getProtocolEra?.() ?? "legacy", tools });

const options = { onprogress: (progress) => say({ progress }) };
for await (const line of createInterface({ input: process.stdin })) {
  try {
    const call = JSON.parse(line);
    const result = await (sdk === 1 ? client.callTool(call, undefined, options) : client.callTool(call, options));
    say({ result });
  } catch (error) {
    say({ error: { code: error.code, message: error.message } });
  }
}
await client.close();
