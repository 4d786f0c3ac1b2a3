"""The style sheet and scripts, under an address that changes when they do."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from aiohttp import web

_FOLDER = Path(__file__).parent / "static"
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_SHEETS = ("base", "layout", "controls", "prose", "figures", "pages")
"""Sent as one, in this order."""


@cache
def _files() -> dict[str, bytes]:
    files = {path.name: path.read_bytes() for path in sorted(_FOLDER.iterdir()) if path.suffix[1:] in _TYPES}
    return files | {"console.css": b"\n".join(files[f"{name}.css"] for name in _SHEETS)}


@cache
def version() -> str:
    return sha256(b"".join(_files().values())).hexdigest()[:12]


def serve(path: str) -> web.Response:
    *_, wanted, name = path.split("/")
    if name not in _files():
        return web.Response(status=404)
    # During an upgrade a node can be asked for another's version, and must not have its own kept as that.
    kept = {"Cache-Control": "max-age=31536000, immutable"} if wanted == version() else {}
    content_type = _TYPES[name.rpartition(".")[2]]
    return web.Response(body=_files()[name], content_type=content_type, charset="utf-8", headers=kept)
