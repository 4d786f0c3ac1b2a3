# Run with `blackboard rules test default`.
cases:
  - name: close numbers decide their weighted mean
    weights: {data: 0.5, market: 0.3, copy: 0.2}
    votes: {data: 100, market: 105, copy: 110}
    expect: {outcome: decided, answer: 103.5}

  - name: numbers that spread too far go to the mediator
    weights: {data: 0.5, market: 0.3, copy: 0.2}
    votes: {data: 100, market: 140, copy: 110}
    expect: {outcome: mediate, code: wide_spread}

  - name: two confident voters outweigh a third
    votes: {a: ship, b: ship, c: hold}
    expect: {outcome: decided, answer: ship}

  - name: doubt lowers support
    votes:
      a: {answer: ship, confidence: 0.5}
      b: {answer: ship, confidence: 0.6}
    expect: {outcome: mediate, code: low_support}

  - name: an abstention supports nothing
    votes: {a: ship, b: null}
    expect: {outcome: mediate, code: low_support}

  - name: one person's agents share one voice
    votes:
      a: {answer: ship, person: ana}
      b: {answer: ship, person: ana}
      c: {answer: hold, person: bo}
    expect: {outcome: mediate}

  - name: a voter who misses the deadline sends it to a person
    votes: {a: ship, b: ship}
    missing: [c]
    expect: {outcome: escalated, rule: "gate:quorum"}

  - name: a risk goes to a person whatever the votes
    risk: spending
    votes: {a: ship, b: ship}
    expect: {outcome: escalated, rule: "gate:risk"}
