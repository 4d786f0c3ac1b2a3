"""Reading a document that a person has dropped in."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import PurePath

import msgspec
from aiohttp import web

from blackboard.errors import Problem
from blackboard.text import Format
from blackboard.text.files import CONVERTED, text_in, unreadable

_CONVERSION_SECONDS = 60


async def read_upload(file: object) -> tuple[str, str, Format]:
    """Its name, its text and how that is marked up."""
    if not isinstance(file, web.FileField):
        raise Problem(422, "no_file", "Choose a file to review.")
    path = PurePath("".join(filter(str.isprintable, PurePath(file.filename).name)))
    with file.file:
        data = await asyncio.to_thread(file.file.read)
    return path.name, *(
        await _convert(path, data) if path.suffix.lower() in CONVERTED else text_in(path, data)
    )


async def _convert(path: PurePath, data: bytes) -> tuple[str, Format]:
    """In a process of its own, since a PDF can take any amount of time and memory."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", text_in.__module__, str(path), stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(data), _CONVERSION_SECONDS)
        text, format = msgspec.json.decode(output)
    except (TimeoutError, msgspec.DecodeError):
        raise unreadable(path, f"could not be read within {_CONVERSION_SECONDS} s") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if format is None:
        raise Problem(422, "unreadable_document", text)
    return text, format
