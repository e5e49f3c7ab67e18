"""Where the provider cut a part into chunks, so that the reader gets the same chunks, only later."""

from __future__ import annotations

from collections import deque


class Cuts:
    """Only the chunks' lengths are kept. What is cut is always screened text, so no raw chunk can get out this way."""

    def __init__(self) -> None:
        self._lengths: deque[int] = deque()
        self._carried = 0
        """What is left of a chunk that was cut short. It joins the next one, so that chunks do not multiply."""

    def add(self, chunk: str) -> None:
        if chunk:
            self._lengths.append(self._carried + len(chunk))
            self._carried = 0

    def split(self, text: str, may_keep: int = 0) -> tuple[list[str], str]:
        """The next chunks in `text`, and the start of an unfinished one if it is no longer than `may_keep`."""
        lengths, start = self._lengths, 0
        if lengths and lengths[0] == len(text):
            lengths.popleft()
            return [text], ''
        chunks = []
        while lengths and (end := start + lengths[0]) <= len(text):
            chunks.append(text[start:end])
            start = end
            lengths.popleft()
        rest = text[start:]
        if not rest or (lengths and len(rest) <= may_keep):
            return chunks, rest
        if lengths:
            left = lengths.popleft() - len(rest)
            if lengths:
                lengths[0] += left
            else:
                self._carried = left
        return [*chunks, rest], ''
