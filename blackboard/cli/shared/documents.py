"""Reading a document from a file."""

from pathlib import Path

from blackboard.text import Format
from blackboard.text.files import LARGEST_FILE, text_in, unreadable


def read_document(path: Path) -> tuple[str, Format]:
    """The file's text and how it is marked up. Any fault is one line that names the file."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise unreadable(path, f"cannot be read: {error.strerror}") from error
    return text_in(path, data)
