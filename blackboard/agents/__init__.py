"""The plugin API. A plugin needs nothing of Blackboard but this, ``client``, ``models`` and ``text``."""

from blackboard.agents.agent import Agent, Opinion, Question, Work
from blackboard.agents.hooks import hookimpl
from blackboard.agents.job import Job
from blackboard.client import Entry, Evidence, Problem

__all__ = ["Agent", "Entry", "Evidence", "Job", "Opinion", "Problem", "Question", "Work", "hookimpl"]
