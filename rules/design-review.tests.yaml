# Run with `blackboard rules test design-review`.
cases:
  - name: two of three reviewers make a quorum
    votes: {a: ship, b: ship}
    missing: [c]
    expect: {outcome: decided, answer: ship}

  - name: one of three does not
    votes: {a: ship}
    missing: [b, c]
    expect: {outcome: escalated, code: quorum}

  - name: a doubtful objection is outvoted
    votes: {a: ship, b: ship, c: {answer: hold, confidence: 0.5}}
    expect: {outcome: decided, answer: ship}

  - name: a confident objection is heard first
    votes: {a: ship, b: ship, c: {answer: hold, confidence: 0.95}}
    expect: {outcome: mediate, rule: confident-objection}

  - name: security needs more support than other domains
    domain: security
    votes: {a: ship, b: ship, c: {answer: hold, confidence: 0.5}}
    expect: {outcome: mediate, rule: security-needs-more}
