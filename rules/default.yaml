# The rules that every other rule file is laid over. Write only what you want to change.

# Weight by agent name. A person has weight 1, shared among those of their agents that have none here.
weights: {}

thresholds:
  support: 0.6  # weight x confidence behind an answer, as a share of the whole panel's weight
  margin: 0.2   # how far an option must be ahead of the next
  spread: 0.2   # for a number: (highest - lowest) / |mean|, or / the question's range

quorum: 1.0     # the share of the panel's voters that must have answered by the deadline
deadline: 600   # seconds, for a question that sets none

# By domain: its owner and deputy (people), the agent that may veto, its voters, weights and thresholds.
domains: {}

# Who may rule for whom, and after how many seconds of silence.
deputies: {}
deputy_after: 3600

rules: []
