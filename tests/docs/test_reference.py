"""The reference says what the code does."""

import ast
import re
import runpy
from typing import get_args, get_type_hints

from support.manual import DOCS, ROOT, inline

from blackboard.server.catalogue import load_catalogue
from blackboard.sessions import lifecycle
from blackboard.sessions.escalations import Escalation
from blackboard.tasks import states
from blackboard.tasks.messages.envelopes import Message

EVENTS = DOCS / "reference/events.md"
TABLED = "step|task|session|message|escalation"
FILE_ENDINGS = "html|json|py|reached|sqlite|token|yaml"


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "scripts/reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run: python scripts/reference.py"


def listed():
    """The types and the key prefixes on the page of events."""
    types, prefixes, subject = set(), set(), ""
    for span in (token.content for token in inline(EVENTS, "code_inline")):
        if re.fullmatch(r"[a-z]*\.[a-z_]+", span):
            subject = span.partition(".")[0] or subject
            types.add(f"{subject}.{span.partition('.')[2]}")
        elif re.match("_[a-z]", span):
            prefixes.add(span.partition("/")[0])
    return types, prefixes


def made_from_tables():
    def values(struct):
        return get_args(get_type_hints(struct)["state"])

    entered = {state for moves in lifecycle.TRANSITIONS.values() for state in moves.values()}
    return {
        *(f"step.{move}" for move in states.MOVES),
        *(f"task.{state.lower()}" for state in states.State),
        *(f"session.{state}" for state in entered - {"open"}),
        *(f"message.{state}" for state in values(Message)),
        *(f"escalation.{state}" for state in values(Escalation) if state != "open"),
    }


def in_source(subjects):
    """A type is given as ``type=``, or is a dotted name in the past tense or about a known subject."""
    types, prefixes, actions = made_from_tables(), set(), set(load_catalogue().operations)
    # The table of commands names modules, which look like types.
    for path in set((ROOT / "blackboard").rglob("*.py")) - {ROOT / "blackboard/cli/__init__.py"}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            match node:
                case ast.Call(func=ast.Attribute(attr="put" | "delete" | "note"), keywords=keywords):
                    given = [each.value for each in keywords if each.arg == "type"]
                    types |= {
                        each.value for each in given if isinstance(each, ast.Constant) and "." in each.value
                    }
                    made = [ast.unparse(each) for each in given if isinstance(each, ast.JoinedStr)]
                    types |= {text for text in made if not re.match(rf"f'({TABLED})\.", text)}
                case ast.Call(func=ast.Attribute(attr="of_server"), args=[ast.Constant(action), *_]):
                    actions.add(action)
                case ast.keyword(arg="action", value=ast.Constant(action)):
                    actions.add(action)
                case ast.Assign(targets=[ast.Name(name)], value=ast.Constant(str(text))) if name.isupper():
                    prefixes |= set(re.findall("^_[a-z-]+(?=/|$)", text))
                case ast.Constant(str(text)):
                    prefixes |= set(re.findall("^_[a-z-]+(?=/)", text))
                    dotted = re.fullmatch(rf"([a-z]+)\.(?!(?:{FILE_ENDINGS})$)[a-z_]+", text)
                    if dotted and (dotted[1] in subjects or text.endswith("ed")):
                        types.add(text)
    return types - actions, prefixes


def test_every_event_type_and_key_prefix_is_listed_and_no_other():
    types, prefixes = listed()
    found = set.union(*in_source({type.partition(".")[0] for type in types}))
    unlisted, gone = found - types - prefixes, (types | prefixes) - found
    assert (unlisted, gone) == (set(), set()), f"change {EVENTS.name}"
