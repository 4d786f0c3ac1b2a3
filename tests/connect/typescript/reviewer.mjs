// Joins a review with the official TypeScript client, answers its questions, and prints the protocol revision.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [session, mode] = process.argv.slice(2);
const client = new Client({ name: "reviewer", version: "1" }, { versionNegotiation: { mode } });
await client.connect(
  new StreamableHTTPClientTransport(new URL("/mcp", process.env.BLACKBOARD_URL), {
    requestInit: { headers: { Authorization: `Bearer ${process.env.BLACKBOARD_TOKEN}` } },
  }),
);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  if (result.isError) throw new Error(result.content[0].text);
  return JSON.parse(result.content[0].text);
}

await client.listTools();
await call("join_session", { session });
for (const question of (await call("find_work", { wait: 20 })).work) {
  const { key, version, value } = await call("read", question.about[0]);
  await call("give_opinion", {
    question: question.id,
    answer: question.options[0],
    confidence: 0.9,
    rationale: "Read in an editor.",
    evidence: [{ key, version, quote: value.text.slice(0, 20) }],
  });
}
console.log(client.getNegotiatedProtocolVersion());
await client.close();
