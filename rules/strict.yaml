# For decisions that are costly to undo: the arbiter decides only when a confident panel is of one mind.

thresholds:
  support: 0.8
  margin: 0.5
  spread: 0.1

rules:
  - id: any-dissent
    when: "!numeric && votes.exists(v, v.answer != answer)"
    then: escalate
    reason: A voter disagrees, and these rules leave every disagreement to a person.

  - id: single-voter
    when: size(votes) == 1
    then: escalate
    reason: Only one voter gave an answer, and these rules need a second opinion.
