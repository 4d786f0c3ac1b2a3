"""The plugin API. A plugin needs nothing of Blackboard but this, ``client``, ``models`` and ``text``."""

from blackboard.agents.agent import Agent, Opinion, Question, Work
from blackboard.agents.hooks import hookimpl
from blackboard.agents.job import Job
from blackboard.agents.standalone import run_agent
from blackboard.agents.tools import tool
from blackboard.client import Entry, Evidence, Message, Problem, Step

__all__ = [
    "Agent",
    "Entry",
    "Evidence",
    "Job",
    "Message",
    "Opinion",
    "Problem",
    "Question",
    "Step",
    "Work",
    "hookimpl",
    "run_agent",
    "tool",
]
