"""A valid request for every operation of the catalogue, aimed at the secrets in ``support.world``.

To add an operation, add a line to ``requests``: who may rightly send it, its path and query parameters, and
its body. If it reads a new kind of thing, put one with a secret in it into the world, and name that secret in
``shows``. The lines run in order, so one that uses something up comes after those that need it.
"""

import re
from dataclasses import dataclass

from support.api import NO_BODY, escaped
from support.world import HOST, TRACE, WORD, cite, opinion, question


@dataclass
class Request:
    operation: str
    by: str
    """The caller for whom it succeeds."""
    parameters: dict
    body: object
    shows: list
    """The secrets that its answer then holds."""
    refusal: str | None
    """The code with which its handler refuses even that caller."""

    async def send(self, api, catalogue, space, **headers):
        operation, query = catalogue[self.operation], dict(self.parameters)
        if "space" in operation.parameter_names:
            query.setdefault("space", space)
        if guard := query.pop("if_match", None):
            headers.setdefault("If-Match", guard)
        path = re.sub(r"{(\w+)\*?}", lambda name: escaped(str(query.pop(name[1]))), operation.path)
        query = {name: value for name, value in query.items() if value is not None}
        return await api.call(operation.method, path, self.body, headers=headers, **query)


def ask(operation, by, body=NO_BODY, /, shows="", refusal=None, **parameters):
    return Request(operation, by, parameters, body, shows.split(), refusal)


def requests(scene):
    return [*reads(scene), *writes(scene)]


def reads(s):
    narrow = {
        "_opinions/sealed/speaker": "sealed",
        "_messages/hello": "message",
        s.attachment["key"]: "attachment",
        f"_escalations/{s.approval}": "approval",
        f"_memory/{s.note}": "note",
        "_private/1/offer": "paragraph",
    }
    keys = narrow | {"plan": "entry"}
    everything = "entry tuple question idea task memory document " + " ".join(narrow.values())
    return [
        *(ask("entries.get", "ana", key=key, shows=kind) for key, kind in keys.items()),
        *(ask("entries.history", "ana", key=key, shows=kind) for key, kind in keys.items()),
        ask("entries.get", "ana", key="offer", version=1, shows="paragraph"),
        ask("entries.read", "ana", {"keys": list(keys)}, shows=" ".join(keys.values())),
        ask("entries.list", "ana", shows="entry document"),
        ask("entries.list", "ana", prefix="_", limit=1000, shows=everything),
        ask("events.watch", "ana", cursor=0, wait=0, shows=everything),
        ask("audit.list", "ana", shows=everything),
        ask("audit.list", "admin", space=None, format="jsonl", shows="entry"),
        ask("files.get", "ana", key="report", shows="file"),
        ask("tuples.read", "ana", {}, shows="tuple"),
        ask("schemas.list", "ana"),
        ask("bookmarks.get", "ana", name="place"),
        ask("changes.wait", "ana", {"watch": [{"space": "*", "prefix": ""}], "cursor": "0"}),
        ask("work.list", "listener", shows="question message entry"),
        ask("questions.list", "ana", shows="question"),
        ask("questions.get", "ana", id="sealed", shows="question sealed"),
        ask("questions.get", "ana", id="open", shows="entry"),
        ask("rules.explain", "ana", id="ruled"),
        ask("rules.learning", "ana"),
        ask("escalations.list", "ana", shows="question entry task approval note"),
        ask("escalations.get", "ana", id=s.escalation, shows="question entry"),
        ask("escalations.get", "ana", id=s.approval, shows="approval"),
        ask("escalations.get", "ana", id=s.proposal, shows="note"),
        ask("grants.get", "speaker", id=s.grant),
        ask("sessions.list", "ana", shows="question"),
        ask("sessions.recent", "ana", shows="question"),
        *(
            ask(name, "ana", id=id, shows=kind)
            for name in ("sessions.get", "records.get", "records.page")
            for id, kind in (("blind", "sealed"), ("rounds", "entry"))
        ),
        ask("records.get", "ana", id="r.1"),
        ask("ideas.list", "ana", id="storm", shows="idea"),
        ask("reviews.list", "ana"),
        ask("reviews.get", "ana", id="r", shows="document"),
        ask("reviews.page", "ana", id="r", shows="document"),
        ask("tasks.list", "ana", shows="task"),
        ask("tasks.recent", "ana", shows="task"),
        ask("tasks.get", "ana", id=s.task, shows="task"),
        ask("tasks.progress", "ana", id=s.task, shows="task"),
        ask("messages.list", "listener", shows="message"),
        ask("messages.get", "listener", id="hello", shows="message"),
        ask("messages.payload", "listener", id="long", shows="attachment"),
        ask("memory.search", "ana", {"query": WORD, "tiers": ["private", "project"]}, shows="note memory"),
        ask("memory.precedents", "ana", {"question": f"{WORD} secret of {s.space}"}, shows="question"),
        ask("memory.get", "ana", id=s.note, shows="note"),
        ask("memory.get", "ana", id=s.memory, shows="memory"),
        ask("registry.tool_risk", "speaker", name="pay"),
        ask("models.route", "speaker", {}),
        ask("plugins.available", "ana"),
        ask("hosts.wait", "admin", cursor="0"),
        ask("invitations.preview", "nobody", {"secret": s.invitation}),
        ask("rules.check", "admin", {"text": "quorum: 0.5"}),
        ask("rules.diff", "admin", {}),
        ask("rules.replay", "admin", {"draft": {"text": "quorum: 0.5"}}),
        ask("rules.replay_stream", "admin", {}),
        ask("rules.tune", "admin", {}, refusal="too_few_rulings"),
        *(
            ask(name, "ana")
            for name in (
                *("me.get", "users.list", "spaces.list", "agents.list", "tokens.list", "roles.list"),
                *("registry.list", "status.get", "models.usage", "sensitivity.get", "rules.show"),
            )
        ),
        *(
            ask(name, "admin")
            for name in (
                "plugins.list",
                "invitations.list",
                "rules.history",
                "audit.verify",
                "service.diagnose",
            )
        ),
        *(
            ask(name, "nobody")
            for name in ("service.health", "service.ready", "service.openapi", "rules.schema")
        ),
        *(ask(f"{name}.list", "ana") for name in ("addresses", "webhooks", "receivers", "channels", "chats")),
        ask("metrics.get", "admin"),
        ask("board.backup", "admin"),
    ]


def writes(s):
    stale, step = {"key": "plan", "version": 9}, {"id": "a", "capability": "other"}
    private = [*cite("_private/1/offer"), *cite(f"_memory/{s.note}")]
    pause = {"lease": s.step_lease, "tool": "pay", "arguments": {}, "risk": "spending"}
    model = {"model": "local:small"}
    return [
        # A refusal can carry the current entry.
        ask("entries.put", "ana", 1, key="plan", refusal="version_required", shows="entry"),
        ask("entries.delete", "ana", key="plan", if_match="9", refusal="version_conflict", shows="entry"),
        ask("files.put", "ana", b"x", key="plan", refusal="version_required", shows="entry"),
        ask("entries.txn", "ana", {"checks": [stale]}, refusal="version_conflict", shows="entry"),
        ask(
            "entries.txn",
            "ana",
            {"checks": [stale | {"key": "_messages/hello"}]},
            refusal="version_conflict",
            shows="message",
        ),
        ask("conflicts.report", "ana", stale | {"value": 1}, refusal="version_conflict", shows="entry"),
        ask(
            "memory.correct",
            "ana",
            {"text": "x", "version": 9},
            id=s.note,
            refusal="version_conflict",
            shows="note",
        ),
        ask("memory.promote", "ana", {"version": 9}, id=s.note, refusal="version_conflict", shows="note"),
        ask(
            "opinions.give", "listener", opinion() | {"evidence": private}, id="open", refusal="not_grounded"
        ),
        # The board.
        ask("entries.put", "ana", 1, key="notes/new"),
        ask("entries.txn", "ana", {"writes": [{"key": "notes/new", "value": 2, "if_version": "*"}]}),
        ask("entries.delete", "ana", key="notes/new", if_match="*"),
        ask("entries.confirm", "ana", {"key": "_messages/hello", "version": 1}),
        ask("files.put", "ana", b"x", key="notes/file"),
        ask("schemas.put", "ana", {"type": "object"}, prefix="typed/"),
        ask("schemas.delete", "ana", prefix="typed/"),
        ask("bookmarks.put", "ana", {"cursor": "0"}, name="place"),
        ask("tuples.take", "speaker", {}, shows="tuple"),
        ask("tuples.put", "speaker", {"value": {}}),
        ask("leases.renew", "speaker", {}, id=s.leases[0]),
        ask("leases.ack", "speaker", {"result": 1}, id=s.leases[0]),
        ask("leases.release", "speaker", {}, id=s.leases[1]),
        # Panels.
        ask("questions.ask", "speaker", question("new", "listener")),
        ask("opinions.stand", "speaker", {}, id="open"),
        ask("opinions.give", "listener", opinion(), id="new"),
        ask("mediation.attend", "mediator", {}),
        ask("mediation.recommend", "mediator", opinion(), id="disputed", shows="entry"),
        ask("conflicts.report", "speaker", {"key": "spare", "version": 1, "value": 1}),
        ask("escalations.rule", "ana", {"answer": "no"}, id=s.escalation, shows="question"),
        ask("escalations.rule", "ana", {"answer": "reject"}, id=s.approval, shows="approval"),
        ask("sessions.open", "speaker", {"id": "new", "topic": "New"}),
        ask("sessions.invite", "speaker", {"people": ["cy"]}, id="blind", shows="question"),
        ask("sessions.join", "listener", {}, id="blind", shows="question"),
        ask("sessions.ask", "speaker", question("more", "listener"), id="blind"),
        ask("questions.close", "ana", {}, id="spare"),
        ask("questions.reopen", "ana", {}, id="spare"),
        ask("sessions.proceed", "ana", id="spare", shows="question"),
        ask("sessions.close", "ana", {}, id="spare", shows="question"),
        ask("ideas.propose", "speaker", {"text": "More", "builds_on": 1}, id="storm"),
        ask("ideas.criticise", "speaker", {"score": 3}, id="storm", idea=1),
        ask("ideas.done", "speaker", {"stage": "proposing"}, id="storm"),
        ask("reviews.raise_concerns", "cy", {"document": "reviews/r/v1", "concerns": []}, id="r"),
        ask("hosts.report", "admin", HOST),
        ask("reviews.start", "ana", {"id": "r", "name": "plan.md", "text": "# Plan\n\nAnother."}),
        # Tasks and messages.
        ask("registry.join", "speaker", {"capabilities": {"work": 0.9}}),
        ask("steps.take", "speaker", {}, shows="task"),
        ask("steps.pause", "speaker", pause),
        ask("registry.leave", "speaker"),
        ask("tasks.submit", "speaker", {"goal": "More", "steps": [step]}),
        ask("tasks.change_input", "speaker", 1, id=s.task, step="risky", shows="task"),
        ask("tasks.cancel", "speaker", {}, id=s.task, shows="task"),
        ask("tasks.retry", "speaker", {}, id=s.task, shows="task"),
        ask("messages.attach", "listener", {"value": 1, "parent": "hello"}),
        ask("messages.mark", "listener", {"state": "accepted"}, id="hello", shows="message"),
        ask("messages.send", "listener", {"type": "task_result", "parent": "hello", "id": "reply"}),
        ask("messages.send", "speaker", {"type": "approval_request", "reference": s.attachment}),
        ask("grants.request", "speaker", {"reason": "More.", "capabilities": {"most": 1}}),
        # Memory and models.
        ask("memory.add", "speaker", {"text": "More", "tier": "project"}),
        ask("memory.add_document", "speaker", {"text": "More", "source": "more.md"}),
        ask("memory.promote", "ana", {"to": "project"}, id=s.memory),
        ask("memory.correct", "ana", {"text": "Less", "version": 2}, id=s.memory),
        ask("memory.forget", "ana", id=s.memory),
        ask("models.reserve", "speaker", model | {"input_tokens": 1, "output_tokens": 1}),
        ask("models.settle", "speaker", {"tokens": [1, 1]}, id=s.model_call),
        ask("sensitivity.set", "ana", {"sensitive": False}),
        # Running the board.
        ask("plugins.allow_model", "admin", model),
        ask("plugins.use_model", "ana", model),
        ask("agents.add", "ana", {"agent": "own", "runs": "first", "spaces": [s.space]}),
        ask("plugins.enable", "admin", {"all_spaces": True}, name="second"),
        ask("plugins.disable", "admin", {"spaces": ["abroad"]}, name="second"),
        ask("rules.apply", "admin", {"text": "quorum: 0.5"}),
        ask("rules.revert", "admin", {}),
        ask("traces.rollback", "ana", {"dry_run": True}, trace_id=TRACE),
        ask("traces.rollback", "ana", {}, trace_id=TRACE),
        ask("audit.erase", "admin", {"text": "Nothing to hide."}),
        ask("board.restore", "admin", b"", refusal="bad_backup"),
        # Connections. Every address is that of the test's own receiver.
        ask("webhooks.add", "ana", {"url": s.world.url, "types": ["never"]}),
        ask("webhooks.retry", "ana", id=s.webhook),
        ask("webhooks.remove", "ana", id=s.webhook),
        ask("receivers.add", "ana", {"agent": "incoming"}),
        ask("receivers.remove", "ana", id=s.receiver),
        ask("channels.add", "ana", {"url": s.world.channel_url("more")}),
        ask("channels.test", "ana", id=s.channel),
        ask("channels.remove", "ana", id=s.channel),
        ask("addresses.allow", "admin", {"address": f"{s.world.url}/more"}),
        ask("addresses.disallow", "admin", address=f"{s.world.url}/more"),
        ask("chats.put", "admin", {"kind": "plugin"}, name="another"),
        ask("chats.link", "ana"),
        ask("chats.unlink", "ana"),
        ask("chats.remove", "admin", name="another"),
        ask("metrics.token", "admin"),
        # People.
        ask("logins.create", "ana", {}),
        ask("invitations.create", "admin", {"name": "another"}),
        ask("invitations.withdraw", "admin", id=s.unwanted),
        ask("invitations.accept", "nobody", {"secret": s.invitation}),
        ask("users.add", "admin", {"name": "dee"}),
        ask("users.new_token", "admin", name="dee"),
        ask("spaces.create", "ana", {"name": "another"}),
        ask("members.add", "ana", person="dee"),
        ask("tokens.issue", "ana", {"agent": "spare", "spaces": [s.space]}),
        ask("tokens.revoke", "ana", id=s.token),
        ask("agents.share", "ana", name="spare", person="dee"),
        ask("agents.unshare", "ana", name="spare", person="dee"),
        ask("agents.remove", "ana", name="spare"),
        ask("members.remove", "ana", person="dee"),
        ask("users.remove", "admin", name="dee"),
    ]
