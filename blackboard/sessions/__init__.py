"""Deciding together.

A question goes to a panel (``panels``), whose opinions cite evidence (``grounding``) and are weighed by the
rules in force (``rules``). What the arbiter cannot decide waits for a person (``escalations``). A session
(``session``, ``convening``, ``lifecycle``) holds questions, a ``review`` or a ``brainstorm``, and leaves a
record (``records``).
"""
