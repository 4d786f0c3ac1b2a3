# By capability or tool: its `risk`, the `domain` whose owner approves it, whether its result is a `checkpoint`,
# a `fallback` capability to try when its retries are spent, and what happens then (`degraded`: ask, skip or fail).
capabilities: {}

# Templates for tokens: `actions`, and optionally `prefixes`, `capabilities` and `ttl`.
roles:
  observer:
    description: Reads and watches.
    actions: [read]
  reviewer:
    description: Reads, and answers on panels.
    actions: [read, answer]
  worker:
    description: Does steps and tuples, and messages other agents.
    actions: [read, write, take, message]
  assistant:
    description: Speaks for its person, and may also ask questions and submit tasks.
    actions: [read, write, take, ask, answer, message]
