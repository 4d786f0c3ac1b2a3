"""Each page's examples are run in order, as a reader would. CONTRIBUTING.md lists the marks."""

import asyncio
import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from support import forking
from support.manual import DOCS, ROOT, Block, blocks, documented
from support.servers import clean_environment
from support.stand_ins import stand_ins

from blackboard.arbiter import Layer
from blackboard.arbiter.files.checking import check

HERE = Path(__file__).parent
RUN = ("sh", "console", "python", "hidden")
PAGES = {page.name: blocks(page) for page in sorted(DOCS.glob("*.md"))}
# The README's marks are here, to keep its first screen clean.
ONE_TEST = "lend_environment; scripts/test -n0 tests/server/test_security_page.py"
SCRIPTS, COMMANDS = blocks(ROOT / "README.rst")
PAGES["README.rst"] = [
    Block("server", "none", 0, {}),
    replace(SCRIPTS, marks={"slow": "", "with": [("scripts/test", ONE_TEST)]}),
    replace(COMMANDS, marks={"slow": "", "exits": "3"}),
]
WHOLE = bool(os.environ.get("WHOLE_MANUAL"))
"""Run the slow blocks too, with agents. They install packages, so leave this to scripts/test-install."""


def is_run(block):
    return block.language in RUN and "not run" not in block.marks and (WHOLE or "slow" not in block.marks)


def is_due(page):
    if WHOLE:
        return any("slow" in block.marks for block in page)
    return any(map(is_run, page))


@pytest.fixture(scope="module")
def programs():
    """A folder with a cheap ``blackboard``. Its path is short, as that of a socket must be."""
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"
        for name, program in {"blackboard": "blackboard", "run-python": "python"}.items():
            line = shlex.join([sys.executable, "-IS", forking.__file__, address, program])
            Path(folder, name).write_text(f'#!/bin/sh\nexec {line} "$@"\n')
            Path(folder, name).chmod(0o755)
        with subprocess.Popen(
            [sys.executable, "-P", forking.__file__, address],
            env=clean_environment(OPENBLAS_NUM_THREADS="1"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        ) as forker:
            assert forker.stdout.readline() == b"ready\n"
            yield folder
            forker.kill()


class Script:
    """A page as one shell script, and what its ``console`` blocks show each command to print."""

    def __init__(self, name, kept):
        self.kept, self.shown = kept, {}
        server = next((block.text for block in PAGES[name] if block.language == "server"), "")
        self.lines = [
            f"source {shlex.quote(str(HERE / 'prelude.sh'))}",
            "WHERE=set-up",
            "" if server == "none" else "a_team",
        ]
        for block in PAGES[name]:
            self.lines.append(f"WHERE={name}:{block.line} EXITS='{block.marks.get('exits', '')}'")
            source = kept / f"line_{block.line}"
            source.write_text(block.text, encoding="utf-8")
            if file := block.marks.get("file"):
                self.lines.append(f"cp {shlex.quote(str(source))} {file}; chmod +x {file}")
            elif is_run(block):
                text = block.text
                for example, real in block.marks.get("with", ()):
                    assert example in text, f"{name}:{block.line} has no {example}"
                    text = text.replace(example, real)
                if block.language == "python":
                    text = f"run-python {shlex.quote(str(source))}"
                elif block.language == "console":
                    text = "\n".join(self._typed(text))
                self.lines.append(f"(\n{text}\n) &" if "background" in block.marks else text)

    def _typed(self, text):
        """A name before the prompt, as in ``ana$``, says whose token is used."""
        _, *parts = re.split(r"^(\w*)\$ +((?:.*\\\n)*.*)\n", text, flags=re.MULTILINE)
        for person, line, shown in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            output = self.kept / f"output_{len(self.shown)}"
            self.shown[output] = shown
            token = f"BLACKBOARD_TOKEN=${person.upper()} " if person else ""
            yield f"{token}eval {shlex.quote(line)} >{shlex.quote(str(output))} 2>&1"
            yield f"cat {shlex.quote(str(output))}"


def run_script(folder, environment):
    with (folder / "log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", folder / "page.sh"],
            cwd=folder / "work",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    with suppress(subprocess.TimeoutExpired):
        shell.wait(500 if WHOLE else 90)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(shell.pid, signal.SIGKILL)
    return shell.wait()


def matches(shown, printed):
    """Spacing is free, and ``...`` or ``…`` stands for anything."""
    pieces = re.split(r"\.\.\.|…", " ".join(shown.split()))
    return re.search(".*".join(re.escape(piece.strip()) for piece in pieces), " ".join(printed.split()))


@pytest.mark.skipif(not all(map(shutil.which, ("bash", "curl", "jq"))), reason="needs bash, curl and jq")
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if is_due(page)])
@pytest.mark.timeout(600)
async def test_a_page_runs(name, programs, tmp_path):
    (tmp_path / "kept").mkdir()
    if WHOLE:
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "work"], check=True)
    else:
        shutil.copytree(ROOT / "examples", tmp_path / "work/examples")
    shutil.copy(ROOT / "examples/design.md", tmp_path / "work")
    script = Script(name, tmp_path / "kept")
    text = "\n".join([*script.lines, "stop_server\n"])
    (tmp_path / "page.sh").write_text(text, encoding="utf-8")
    async with stand_ins(text, tmp_path) as variables:
        environment = clean_environment(
            PATH=os.pathsep.join([programs, str(Path(sys.executable).parent), os.environ["PATH"]]),
            BLACKBOARD_DATA=str(tmp_path / "data"),
            BROWSER="true",
            LOG=str(tmp_path / "log"),
            TEST_ENVIRONMENT=sys.prefix,
            **variables,
        )
        code = await asyncio.to_thread(run_script, tmp_path, environment)
    printed = (tmp_path / "log").read_text()
    outputs = sorted(filter(Path.exists, script.shown), key=lambda output: output.stat().st_mtime_ns)
    if code or "Traceback" in printed:
        pytest.fail(f"{printed[-2000:]}\n{outputs[-1].read_text()[-1000:] if outputs else ''}", pytrace=False)
    for output, shown in script.shown.items():
        if not matches(shown, output.read_text()):
            pytest.fail(f"The page shows:\n{shown}\nIt printed:\n{output.read_text()}", pytrace=False)


@functools.cache
def taken_by_other_tests():
    source = "".join(path.read_text("utf-8") for path in HERE.parent.rglob("test_*.py"))
    calls = re.findall(r'(?:documented|entry_points)\("([\w.-]+)", "([^"]+)"\)', source)
    return {documented(page, holding) for page, holding in calls}


@pytest.mark.parametrize("name", [name for name, found in PAGES.items() if found])
def test_every_block_is_put_to_use(name):
    for position, block in enumerate(PAGES[name]):
        where = f"{name}:{block.line}"
        if "not run" in block.marks:
            assert block.marks["not run"], f"{where} gives no reason"
        elif block.language == "yaml" and not re.search("^(goal|cases|scrape_configs):", block.text):
            checked = check([Layer(where, block.text)])
            assert checked.errors == checked.warnings == []
        elif file := block.marks.get("file"):
            # `rules test` finds the cases by the name of their rule file.
            named = file.replace(".tests.", ".")
            assert any(named in later.text for later in PAGES[name][position + 1 :]), f"{where} is not used"
        elif block.language not in (*RUN, "server", "mermaid"):
            assert block.text in taken_by_other_tests(), f"{where} is not used"
