# For a team whose reviewers are people and their own agents, working over a day and not in one sitting.

quorum: 0.66
deadline: 86400
deputy_after: 86400

rules:
  - id: confident-objection
    when: "!numeric && votes.exists(v, v.answer != answer && v.confidence >= 0.9)"
    then: mediate
    reason: A reviewer who is sure of their ground disagrees, so the objection is heard before it is outvoted.

  - id: security-needs-more
    when: domain == 'security'
    thresholds: {support: 0.75, margin: 0.4}
