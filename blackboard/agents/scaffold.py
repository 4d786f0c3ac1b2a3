"""A new plugin, made from the files in ``templates``."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from blackboard.access.names import RESERVED
from blackboard.errors import Problem


def scaffold(name: str, folder: Path | None = None) -> Path:
    if (
        not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,30}([-_][A-Za-z0-9]{1,15}){0,2}", name)
        or name.lower() in RESERVED
    ):
        raise Problem(
            422,
            "bad_name",
            f"{name} cannot be a plugin's name. Use up to three short words, as in link-checker.",
        )
    folder = folder or Path(name)
    if folder.exists() and any(folder.iterdir()):
        raise Problem(409, "folder_in_use", f"{folder} is not empty. Choose another name, or use --into.")
    words = re.split("[-_]", name.lower())
    names = {
        "agent": "-".join(words),
        "distribution": "-".join(["blackboard", *words]),
        "module": "_".join(["blackboard", *words]),
        "Class": "".join(map(str.capitalize, words)) + "Agent",
    }
    targets = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "agent.py": f"{names['module']}.py",
        "test_agent.py": f"test_{names['module']}.py",
    }
    folder.mkdir(parents=True, exist_ok=True)
    for source, target in targets.items():
        template = files("blackboard.agents").joinpath("templates", f"{source}.in").read_text("utf-8")
        (folder / target).write_text(Template(template).substitute(names), "utf-8")
    return folder
