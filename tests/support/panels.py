"""Short ways to write rules and cases."""

import random

from blackboard.arbiter import Case, Layer, Seat, Vote, load_rules


def rules_from(*texts):
    return load_rules(Layer("team.yaml", text) for text in texts)


def case_of(**given):
    """A keyword is a field of Case, or an agent with its answer, (answer, confidence), or ... if absent."""
    fields = {name: given.pop(name) for name in Case.__struct_fields__ if name in given}
    votes = tuple(
        said if isinstance(said, Vote) else Vote(agent, *(said if isinstance(said, tuple) else (said,)))
        for agent, said in given.items()
        if said is not ...
    )
    numeric = any(isinstance(vote.answer, int | float) for vote in votes)
    fields = {"question": "q", "numeric": numeric, "options": () if numeric else ("yes", "no"), **fields}
    return Case(panel=tuple(Seat(agent, f"{agent}'s person") for agent in given), votes=votes, **fields)


def honest(accuracy):
    """An agent is a function of (chance, truth, share of the questions gone by, votes so far)."""

    def vote(chance, truth, when, others):
        sure = chance.uniform(2 * accuracy - 1, 1)
        return (truth if chance.random() < sure else opposite(truth)), round(sure, 2)

    return vote


def opposite(answer):
    return "no" if answer == "yes" else "yes"


def synthetic(count, seed=0, **agents):
    """Yes-or-no cases answered by scripted agents, and their true answers. A vote may end with a model."""
    chance, cases, truth = random.Random(seed), [], {}
    for number in range(count):
        name, votes = f"q{number:04}", {}
        truth[name] = chance.choice(["yes", "no"])
        for agent, vote in agents.items():
            answer, confidence, *model = vote(chance, truth[name], number / count, votes)
            votes[agent] = Vote(agent, answer, confidence, False, *model)
        cases.append(case_of(question=name, **votes))
    return cases, truth
