"""Taking a secret out of JSON text, however it is spelt there, and leaving every other byte as it is."""

import json
import re
from collections.abc import Set

MARK = "[erased]"

_TELLING_CHARS = 40
"""A line of a secret that is this long is erased wherever it stands alone."""
_TOKEN = re.compile(rb'("quote":)?("[^"\\]*(?:\\.[^"\\]*)*")|-?[0-9][0-9.eE+-]*')


class Redactor:
    """Is shown values oldest first, so that it knows a text before it meets the quotes from it."""

    def __init__(self, secret: str, ids: Set[str] = frozenset()) -> None:
        self._ids = ids
        # A private key is met with other line ends, indented, or split between passages.
        lines = [line.strip() for line in secret.splitlines()]
        forms = {secret, *(end.join(secret.splitlines()) for end in ("\n", "\r\n"))}
        forms |= {line for line in lines if len(line) >= _TELLING_CHARS}
        # As it stands in a text that is itself JSON, such as a pasted log line.
        forms |= {json.dumps(form, ensure_ascii=ascii)[1:-1] for form in forms for ascii in (True, False)}
        self._spellings = sorted(forms, key=len, reverse=True)
        self.patterns = [spelling.encode() for spelling in self._spellings]
        self._plain = secret.encode()
        self._texts: dict[str, str] = {}
        """Those that held the secret, and what is left of each."""

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MARK)
        return text

    def _but_for_ids(self, text: str) -> str:
        """An id stays in its key. Without it, alone or in a path, the server would lose that entry."""
        return "/".join(part if part in self._ids else self.text(part) for part in text.split("/"))

    def _is_part(self, quote: str) -> bool:
        """Whether a quote starts or ends inside the secret."""
        sources = [left for whole, left in self._texts.items() if quote in whole]
        return bool(sources) and not all(quote in left for left in sources)

    def json(self, value: bytes, *, by_server: bool) -> bytes:
        """The server's own values keep their numbers and ids, and lose quotes of part of the secret."""
        without_secret = self._but_for_ids if by_server and self._ids else self.text
        has_quotes = by_server and bool(self._texts) and b'"quote":' in value
        if not (has_quotes or b"\\" in value or any(pattern in value for pattern in self.patterns)):
            return value

        def redact(token: re.Match[bytes]) -> bytes:
            label, string = token[1] or b"", token[2]
            if string is None:
                return token[0] if by_server or self._plain not in token[0] else b'"%s"' % MARK.encode()
            try:
                text = json.loads(string) if b"\\" in string else string[1:-1].decode()
            except ValueError:  # A row need not be JSON.
                return token[0]
            if (left := without_secret(text)) != text:
                self._texts[text] = left
            elif label and has_quotes and self._is_part(text):
                left = MARK
            else:
                return token[0]
            return label + json.dumps(left, ensure_ascii=False).encode(errors="replace")

        return _TOKEN.sub(redact, value)
