"""Short ways to write rules and cases."""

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
