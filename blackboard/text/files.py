"""The text in a document's bytes. As a program it reads them on standard input, and answers in JSON."""

import io
import logging
import sys
import zipfile
from pathlib import PurePath

import msgspec

from blackboard.errors import Problem
from blackboard.text.document import Format

LARGEST_FILE = 50 * 2**20
CONVERTED = (".docx", ".pdf")
_FORMATS: dict[str, Format] = {".rst": "rst", ".rest": "rst", ".txt": "text", ".text": "text"}
_KINDS = "Markdown, reStructuredText, plain text, .docx or PDF"


def text_in(path: PurePath, data: bytes) -> tuple[str, Format]:
    """A file's text and how it is marked up. Any fault is one line that names the file."""
    if len(data) > LARGEST_FILE:
        raise unreadable(path, f"is over the limit of {LARGEST_FILE >> 20} MiB")
    suffix = path.suffix.lower()
    if data and suffix in CONVERTED:
        try:
            text = _from_docx(data) if suffix == ".docx" else _from_pdf(data)
        except Exception as error:  # Each library has dozens of ways to reject a damaged file.
            raise unreadable(path, f"is damaged, locked, too large or not really a {suffix} file") from error
        if not text.strip():
            raise unreadable(path, "holds no text. A scan needs text recognition first")
        return text, "markdown" if suffix == ".docx" else "text"
    return _from_text(path, data), _FORMATS.get(suffix, "markdown")


def _from_text(path: PurePath, data: bytes) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise unreadable(path, f"is binary, or text that is not saved as UTF-8. Give {_KINDS}")
    if not text.strip():
        raise unreadable(path, "is empty")
    return text


def _from_docx(data: bytes) -> str:
    import mammoth
    from markdownify import markdownify

    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > 2 * LARGEST_FILE:
        raise ValueError("It unpacks to too much.")
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda image: []).value
    return str(markdownify(html, heading_style="atx", escape_underscores=False, table_infer_header=True))


def _from_pdf(data: bytes) -> str:
    from pdfminer.high_level import extract_text

    logging.getLogger("pdfminer").setLevel(logging.ERROR)
    return extract_text(io.BytesIO(data)).replace("\f", "").replace("\0", "")


def unreadable(path: PurePath, fault: str) -> Problem:
    return Problem(422, "unreadable_document", f"{path} {fault}.")


if __name__ == "__main__":
    try:
        answer: tuple[str, Format | None] = text_in(PurePath(sys.argv[1]), sys.stdin.buffer.read())
    except Problem as problem:
        answer = problem.detail, None
    sys.stdout.buffer.write(msgspec.json.encode(answer))
