# Run with `blackboard rules test strict`.
cases:
  - name: a confident panel of one mind decides
    votes: {a: ship, b: {answer: ship, confidence: 0.8}}
    expect: {outcome: decided, answer: ship}

  - name: one dissenter among many is enough to ask a person
    votes: {a: ship, b: ship, c: ship, d: ship, e: ship, f: hold}
    expect: {outcome: escalated, rule: any-dissent}

  - name: a single voter cannot decide
    votes: {a: ship}
    expect: {outcome: escalated, rule: single-voter}

  - name: agreement without confidence is not enough
    votes: {a: {answer: ship, confidence: 0.7}, b: {answer: ship, confidence: 0.7}}
    expect: {outcome: mediate, code: low_support}

  - name: numbers must be within a tenth of each other
    votes: {a: 100, b: 115}
    expect: {outcome: mediate, code: wide_spread}
