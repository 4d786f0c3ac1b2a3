// The board with plain fetch, in Node 18 or later: racing updates, a watch and a take.
// Needs BLACKBOARD_URL, BLACKBOARD_TOKEN and BLACKBOARD_SPACE.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const { BLACKBOARD_URL, BLACKBOARD_TOKEN, BLACKBOARD_SPACE } = process.env;
const space = `/v1/spaces/${encodeURIComponent(BLACKBOARD_SPACE)}`;
const entry = (key) => `${space}/entries/${encodeURIComponent(key)}`;

// Every attempt has the same Idempotency-Key, so a write whose answer was lost is not done twice.
async function api(method, path, body, headers = {}) {
  headers = { Authorization: `Bearer ${BLACKBOARD_TOKEN}`, "Idempotency-Key": randomUUID(), ...headers };
  for (let attempt = 1; ; attempt++) {
    try {
      const response = await fetch(BLACKBOARD_URL + path, { method, headers, body: JSON.stringify(body) });
      if (response.status === 204) return null;
      const answer = await response.json();
      if (response.ok) return answer;
      throw Object.assign(new Error(answer.detail), answer);
    } catch (error) {
      if (error.status < 500 || attempt === 8) throw error;
      await sleep(100 * 2 ** attempt * Math.random());
    }
  }
}

// Change a value without losing anyone else's change. A conflict brings the current entry with it.
async function update(key, change) {
  let current = null;
  for (;;) {
    try {
      return await api("PUT", entry(key), change(current?.value), { "If-Match": `"${current?.version ?? 0}"` });
    } catch (error) {
      if (error.code !== "version_conflict") throw error;
      current = error.current;
    }
  }
}

async function* watch(prefix, cursor) {
  for (;;) {
    const page = await api("GET", `${space}/events?${new URLSearchParams({ prefix, cursor, wait: 25 })}`);
    yield* page.events;
    cursor = page.cursor;
  }
}

const folder = `tour/${randomUUID()}/`;
const { cursor } = await api("GET", `${space}/entries?${new URLSearchParams({ prefix: folder })}`);
await Promise.all([1, 2, 3].map(() => update(`${folder}count`, (count = 0) => count + 1)));
for await (const event of watch(folder, cursor)) {
  console.log(event.type, event.value);
  if (event.value === 3) break;
}

await api("POST", `${space}/tuples`, { value: { kind: "resize", folder, width: 640 } });
const taken = await api("POST", `${space}/tuples/take`, { template: { kind: "resize", folder }, wait: 25 });
console.log("resizing to", taken.value.width);
await api("POST", `/v1/leases/${taken.lease}/ack`, { result: "done" });
