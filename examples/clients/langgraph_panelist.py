"""A LangGraph graph on a panel, through the Python client. Its nodes are scripted: they call no model.

pip install langgraph
blackboard agents exec --name graph --kind question -- python langgraph_panelist.py
"""

import json
import sys
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph

from blackboard.client import Client, Evidence

board = Client()  # `agents exec` sets the address, the agent's token and the space.


class State(TypedDict, total=False):
    question: dict[str, Any]
    evidence: list[Evidence]


def research(state: State) -> State:
    """Cite every entry under blockers/."""
    return {"evidence": [entry.cite() for entry in board.entries("blockers/").entries[:50]]}


def object_to_it(state: State) -> State:
    rationale = f"Open blockers: {len(state['evidence'])}."
    question = state["question"]["id"]
    board.opine(
        question, "no", confidence=0.9, rationale=rationale, evidence=state["evidence"], model="scripted"
    )
    return {}


def abstain(state: State) -> State:
    board.opine(state["question"]["id"], None, confidence=0, rationale="I know of nothing against it.")
    return {}


def next_step(state: State) -> str:
    return "object_to_it" if state["evidence"] and "no" in state["question"]["options"] else "abstain"


graph = StateGraph(State)
for node in (research, object_to_it, abstain):
    graph.add_node(node)
graph.add_edge(START, "research")
graph.add_conditional_edges("research", next_step)
graph.add_edge("object_to_it", END)
graph.add_edge("abstain", END)
graph.compile().invoke({"question": json.load(sys.stdin)})
