"""Reading a document that a person has dropped in."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath

from aiohttp import web

from blackboard.errors import Problem
from blackboard.text import Format
from blackboard.text.files import text_in

_CONVERTERS = ThreadPoolExecutor(2, "convert")
"""Few, since each may have a process of a gigabyte at work."""


async def read_upload(file: object) -> tuple[str, str, Format]:
    """Its name, its text and how that is marked up."""
    if not isinstance(file, web.FileField):
        raise Problem(422, "no_file", "Choose a file to review.")
    path = PurePath("".join(filter(str.isprintable, PurePath(file.filename).name)))
    with file.file:
        data = await asyncio.to_thread(file.file.read)
    return path.name, *await asyncio.get_running_loop().run_in_executor(_CONVERTERS, text_in, path, data)
