"""Reading a document from a file."""

import io
import logging
import zipfile
from pathlib import Path

from blackboard.errors import Problem
from blackboard.text import Format

LARGEST_FILE = 50 * 2**20
_FORMATS: dict[str, Format] = {".rst": "rst", ".rest": "rst", ".txt": "text", ".text": "text"}
_KINDS = "Markdown, reStructuredText, plain text, .docx or PDF"


def read_document(path: Path) -> tuple[str, Format]:
    """The file's text and how it is marked up. Any fault is one line that names the file."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise _unreadable(path, f"cannot be read: {error.strerror}") from error
    if len(data) > LARGEST_FILE:
        raise _unreadable(path, f"is over the limit of {LARGEST_FILE >> 20} MiB")
    suffix = path.suffix.lower()
    if data and suffix in (".docx", ".pdf"):
        try:
            text = _from_docx(data) if suffix == ".docx" else _from_pdf(data)
        except Exception as error:  # Each library has dozens of ways to reject a damaged file.
            raise _unreadable(path, f"is damaged, locked, too large or not really a {suffix} file") from error
        if not text.strip():
            raise _unreadable(path, "holds no text. A scan needs text recognition first")
        return text, "markdown" if suffix == ".docx" else "text"
    return _from_text(path, data), _FORMATS.get(suffix, "markdown")


def _from_text(path: Path, data: bytes) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise _unreadable(path, f"is binary, or text that is not saved as UTF-8. Give {_KINDS}")
    if not text.strip():
        raise _unreadable(path, "is empty")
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


def _unreadable(path: Path, fault: str) -> Problem:
    return Problem(422, "unreadable_document", f"{path} {fault}.")
