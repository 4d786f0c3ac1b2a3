"""Every link, command and call that the manual or a message names exists."""

import ast
import re
import shlex
from itertools import takewhile
from urllib.parse import unquote

import click
import pytest
from support.manual import PAGES, ROOT, blocks, every_command, inline, tokens

from blackboard.server.catalogue import load_catalogue

README = ROOT / "README.rst"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    titles = [
        after.content
        for token, after in zip(tokens(page), tokens(page)[1:], strict=False)
        if token.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken(page, links):
    for link in links:
        path, _, anchor = unquote(link).partition("#")
        target = (page.parent / path).resolve() if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
            yield link


def links_of(page):
    links = [token.attrs["href"] for token in inline(page, "link_open")]
    return links + [token.attrs["src"] for token in inline(page, "image")]


@each_page
def test_links_resolve(page):
    assert not list(broken(page, links_of(page)))


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / link.partition("#")[0] for link in links_of(index)}
    assert not {page for page in PAGES if page.is_relative_to(index.parent)} - linked - {index}


def fault_in(line):
    """What is wrong with the words that follow ``blackboard``. Arguments are not checked."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(takewhile(lambda word: word[0] not in "|&;<>)" if word else True, lexer))
    if not words or not re.match("[a-z]", words[0]):
        return None
    name = words.pop(0)
    if isinstance(every_command().get(name), click.Group) and words and re.match("[a-z]", words[0]):
        name += f" {words.pop(0)}"
    if name not in every_command():
        return f"no command {name}"
    command = every_command()[name]
    options = {flag: option for option in command.params for flag in option.opts if flag.startswith("-")}
    for word, value in zip(words, [*words[1:], ""], strict=False):
        if word == "--":
            break
        if (
            re.match("--?[a-z]", word)
            and word not in ("-h", "--help")
            and not isinstance(command, click.Group)
        ):
            if word not in options:
                return f"{name} has no {word}"
            choices = getattr(options[word].type, "choices", None)
            if choices and re.fullmatch("[a-z-]+", value) and value not in choices:
                return f"{name} {word} takes no {value}"
    return None


def faults_in(text):
    """A line that is split in the source may end inside quotes."""
    found = re.findall(
        r"(?:^ *|[$|&;(:`] *|^\w+=\S+ )blackboard +([^`\n]*)", text.replace("\\\n", ""), re.MULTILINE
    )
    for line in found:
        try:
            fault = fault_in(line)
        except ValueError:
            fault = fault_in(re.split("['\"]", line)[0])
        if fault:
            yield fault


def test_a_wrong_mention_is_noticed():
    text = "$ blackboard tokens burn x\nblackboard get k --fast\n`blackboard review x --stage last`"
    assert len(list(faults_in(text))) == 3


@each_page
def test_commands_exist(page):
    groups = {name.split()[0] for name in every_command() if " " in name}
    spans = [token.content for token in inline(page, "code_inline")]
    spans = [f"blackboard {span}" if " " in span and span.split()[0] in groups else span for span in spans]
    texts = [*spans, *(block.text for block in blocks(page))]
    assert not [fault for text in texts for fault in faults_in(text)]


def test_the_readme_links_to_what_exists_and_shows_real_commands():
    text = README.read_text(encoding="utf-8")
    links = re.findall(r"<(\S+)>`_", text) + re.findall(r"^\.\. (?:image|figure):: (\S+)", text, re.MULTILINE)
    assert not [*broken(README, links), *faults_in(text)]


def test_the_commands_that_messages_advise_exist():
    faults = [
        f"{path.name}: {fault}"
        for package in ("blackboard", "agents_plugins")
        for path in (ROOT / package).rglob("*.py")
        if "blackboard " in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for fault in faults_in(node.value)
    ]
    assert not faults


def test_calls_exist():
    catalogue = load_catalogue()
    routes = [*(f"{each.method} {each.path}" for each in catalogue.operations.values()), *catalogue.routes]
    pattern = "|".join(re.sub(r"{\w+}", "[^/]+", re.sub(r"{\w+\*}", ".*", route)) for route in routes)
    unknown = [
        f"{page.name}: {call[0]}"
        for page in PAGES
        for token in inline(page, "code_inline")
        if (call := re.match(r"(GET|PUT|POST|DELETE) (S|/v1)/[^ ?]*", token.content))
        and not re.fullmatch(pattern, call[0].replace(" S/", " /v1/spaces/team/"))
    ]
    assert not unknown
