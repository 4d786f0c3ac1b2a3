"""The text in a document's bytes.

A small .docx or PDF can take any amount of time and memory to unpack. So each is converted by this module run
as a program, under a limit on both: it reads the bytes on standard input and writes the text.
"""

import io
import logging
import subprocess
import sys
import zipfile
from pathlib import PurePath

from blackboard.errors import Problem
from blackboard.resources import limit_memory
from blackboard.text.document import Format

LARGEST_FILE = 50 * 2**20
CONVERTED = (".docx", ".pdf")
CONVERSION_SECONDS = 60
CONVERSION_BYTES = 2**30
_FORMATS: dict[str, Format] = {".rst": "rst", ".rest": "rst", ".txt": "text", ".text": "text"}
_OFFICE_CONTAINER = bytes.fromhex("d0cf11e0a1b11ae1")
"""How a .doc starts, and so does a .docx that is encrypted."""
_NEEDS_PASSWORD = 77
_KINDS = "Markdown, reStructuredText, plain text, .docx or PDF"


def text_in(path: PurePath, data: bytes) -> tuple[str, Format]:
    """A file's text and how it is marked up. Any fault is one line that names the file."""
    if len(data) > LARGEST_FILE:
        raise unreadable(path, f"is over the limit of {LARGEST_FILE >> 20} MiB")
    if data.startswith(_OFFICE_CONTAINER):
        raise unreadable(path, "has a password, or is in an old Office format. Save it as a .docx with none")
    suffix = _suffix_shown_by(data) or path.suffix.lower()
    if data and suffix in CONVERTED:
        text = _converted(path, data, suffix)
        if not text.strip():
            raise unreadable(path, "holds no text. A scan needs text recognition first")
        return text, "markdown" if suffix == ".docx" else "text"
    return _from_text(path, data), _FORMATS.get(suffix, "markdown")


def _suffix_shown_by(data: bytes) -> str | None:
    """Whatever the file is called: some PDFs are valid UTF-8, and would pass for text."""
    if data.startswith(b"%PDF-"):
        return ".pdf"
    return ".docx" if data.startswith(b"PK\3\4") and b"word/document" in data else None


def _converted(path: PurePath, data: bytes, suffix: str) -> str:
    command = [sys.executable, "-P", "-m", "blackboard.text.files", suffix]
    try:
        done = subprocess.run(
            command, input=data, capture_output=True, timeout=CONVERSION_SECONDS, check=True
        )
    except subprocess.TimeoutExpired:
        raise unreadable(path, f"could not be read within {CONVERSION_SECONDS} s") from None
    except subprocess.CalledProcessError as error:
        if error.returncode == _NEEDS_PASSWORD:
            raise unreadable(path, "has a password. Save a copy with none") from None
        # Each library has dozens of ways to reject a damaged file.
        raise unreadable(path, f"is damaged, too large or not really a {suffix} file") from None
    return done.stdout.decode()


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

    parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))) > LARGEST_FILE // 2:
        raise ValueError("It unpacks to too much.")
    html = mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda image: []).value
    return str(markdownify(html, heading_style="atx", escape_underscores=False, table_infer_header=True))


def _from_pdf(data: bytes) -> str:
    from pdfminer.high_level import extract_text
    from pdfminer.pdfdocument import PDFEncryptionError

    logging.getLogger("pdfminer").setLevel(logging.ERROR)
    try:
        return extract_text(io.BytesIO(data)).replace("\f", "").replace("\0", "")
    except PDFEncryptionError:
        sys.exit(_NEEDS_PASSWORD)


def unreadable(path: PurePath, fault: str) -> Problem:
    return Problem(422, "unreadable_document", f"{path} {fault}.")


def _main(suffix: str) -> None:
    limit_memory(CONVERSION_BYTES)
    data = sys.stdin.buffer.read()
    text = _from_docx(data) if suffix == ".docx" else _from_pdf(data)
    if len(text) > LARGEST_FILE:
        sys.exit(1)
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    _main(sys.argv[1])
