"""Fill a space with made-up questions and rulings, to try `blackboard rules` on.

Run it as the admin, with BLACKBOARD_URL, BLACKBOARD_TOKEN and BLACKBOARD_SPACE set. Of its three agents, data
is usually right, market less often, and copy about half the time. It rules for you on what they leave open.
"""

import random

from blackboard.client import Client

QUESTIONS = 60
RIGHT = {"data": 0.95, "market": 0.7, "copy": 0.55}
OPTIONS = ["yes", "no"]


def main() -> None:
    chance = random.Random(1)
    with Client() as board:
        if not board.space:
            raise SystemExit("Set BLACKBOARD_SPACE to the space that is to be filled.")
        agents = {}
        for name in RIGHT:
            issued = board.request("POST", "/v1/tokens", {"agent": name, "spaces": [board.space], "ttl": 600})
            agents[name] = board.using(token=issued["token"])
        board.put("brief", "A made-up brief.", version="*")
        evidence = [board.get("brief").cite()]

        def ask(id: str, opinions: dict[str, tuple[str, float]]) -> None:
            board.ask(id, f"Do we go ahead with {id}?", panel=list(agents), options=OPTIONS)
            for name, (answer, confidence) in opinions.items():
                agents[name].opine(id, answer, confidence=confidence, rationale="Made up.", evidence=evidence)

        truths = {}
        for number in range(QUESTIONS):
            right, wrong = chance.sample(OPTIONS, 2)
            truths[f"idea-{number}"] = right
            answers = {name: right if chance.random() < share else wrong for name, share in RIGHT.items()}
            ask(
                f"idea-{number}",
                {name: (answer, chance.choice([0.7, 0.8, 0.9])) for name, answer in answers.items()},
            )
        ask("launch", {"data": ("yes", 0.9), "market": ("no", 0.6), "copy": ("yes", 0.5)})

        waiting = board.request("GET", "/v1/escalations")["escalations"]
        mine = [each for each in waiting if each["space"] == board.space and each["question"] in truths]
        for each in mine:
            ruling = {"answer": truths[each["question"]], "reason": "Made up."}
            board.request("POST", f"/v1/escalations/{each['id']}/ruling", ruling)
    print(f"Asked {QUESTIONS + 1} questions, and ruled on {len(mine)}.")


if __name__ == "__main__":
    main()
