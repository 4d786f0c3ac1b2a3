"""Taking a secret out of JSON text, however it is spelt there, and leaving every other byte as it is."""

import json
import re

MARK = "[erased]"

_TOKEN = re.compile(rb'("quote":)?("[^"\\]*(?:\\.[^"\\]*)*")|-?[0-9][0-9.eE+-]*')


class Redactor:
    """Is shown values oldest first, so that it knows a text before it meets the quotes from it."""

    def __init__(self, secret: str) -> None:
        # The second is the secret in a text that is itself JSON, such as a pasted log line.
        escaped = (json.dumps(secret, ensure_ascii=ascii)[1:-1] for ascii in (True, False))
        self._spellings = sorted({secret, *escaped}, key=len, reverse=True)
        self._plain = secret.encode()
        self._texts: dict[str, str] = {}
        """Those that held the secret, and what is left of each."""

    @property
    def patterns(self) -> list[bytes]:
        """How the secret may look in a file."""
        return [spelling.encode() for spelling in self._spellings]

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MARK)
        return text

    def _is_part(self, quote: str) -> bool:
        """Whether a quote starts or ends inside the secret."""
        sources = [left for whole, left in self._texts.items() if quote in whole]
        return bool(sources) and not all(quote in left for left in sources)

    def json(self, value: bytes, *, by_server: bool) -> bytes:
        """The server's own values keep their numbers, and lose the quotes that hold part of the secret."""
        has_quotes = by_server and bool(self._texts) and b'"quote":' in value
        if not (self._plain in value or b"\\" in value or has_quotes):
            return value

        def redact(token: re.Match[bytes]) -> bytes:
            label, string = token[1] or b"", token[2]
            if string is None:
                return token[0] if by_server or self._plain not in token[0] else b'"%s"' % MARK.encode()
            try:
                text = json.loads(string) if b"\\" in string else string[1:-1].decode()
            except ValueError:  # A row need not be JSON.
                return token[0]
            if (left := self.text(text)) != text:
                self._texts[text] = left
            elif label and has_quotes and self._is_part(text):
                left = MARK
            else:
                return token[0]
            return label + json.dumps(left, ensure_ascii=False).encode(errors="replace")

        return _TOKEN.sub(redact, value)
