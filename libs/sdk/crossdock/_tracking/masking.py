"""Replaces secrets in text, whole or as it streams in."""

from __future__ import annotations

import json
from collections.abc import Iterable
from urllib.parse import quote

MASK = "***"
_TELLING = 8
"""A part of a secret this long is masked by itself. A shorter one, such as a line `}`, gives nothing away."""


class Secrets:
    def __init__(self) -> None:
        self._forms: frozenset[str] = frozenset()

    def add(self, values: Iterable[str]) -> None:
        self._forms |= {form for value in values for form in _forms_of(value)}

    def mask(self, text: str) -> str:
        return _hide(text, self.spans(text))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where secrets lie, those that overlap too."""
        spans = []
        for form in self._forms:
            at = text.find(form)
            while at >= 0:
                spans.append((at, at + len(form)))
                at = text.find(form, at + 1)
        return spans

    def undecided_from(self, text: str) -> int:
        """Where the longest ending of `text` starts that more text could make a secret."""
        earliest = len(text)
        for form in self._forms:
            at = text.find(form[0], max(0, len(text) - len(form) + 1), earliest)
            while at >= 0 and not (form.startswith(text[at : at + 32]) and form.startswith(text[at:])):
                at = text.find(form[0], at + 1, earliest)
            if at >= 0:
                earliest = at
        return earliest


class MaskedStream:
    """Holds back only what may be the start of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""
        self._covered = 0
        """How much of what is held belongs to a secret whose mask has gone out."""

    def feed(self, text: str) -> str:
        text = self._held + text
        return self._release(text, self._secrets.undecided_from(text), self._secrets.spans(text))

    def finish(self) -> str:
        text = self._held
        cut_short = [(0, len(text))] if len(text) >= _TELLING else []
        return self._release(text, len(text), self._secrets.spans(text) + cut_short)

    def _release(self, text: str, cut: int, spans: list[tuple[int, int]]) -> str:
        spans = [span for span in spans if span[0] < cut]
        released = _hide(text[:cut], spans, self._covered)
        self._held = text[cut:]
        self._covered = max(cut, self._covered, *(end for _, end in spans)) - cut
        return released


def _hide(text: str, spans: list[tuple[int, int]], at: int = 0) -> str:
    pieces = []
    for start, end in sorted(spans):
        if start >= at:
            pieces += [text[at:start], MASK]
        at = max(at, end)
    return "".join(pieces) + text[at:]


def _forms_of(value: str) -> set[str]:
    """As it is, as a terminal, JSON, `repr` or a URL would write it, and each of its telling lines."""
    value = value.encode(errors="replace").decode().strip()
    lines = [line.strip() for line in value.splitlines()]
    plain = value.replace("\r\n", "\n")
    forms = {value, plain, plain.replace("\n", "\r\n"), value.replace("\n", "\r\n")}
    forms |= {json.dumps(value)[1:-1], repr(value)[1:-1], quote(value, safe="")}
    return (forms | {line for line in lines if len(line) >= _TELLING}) - {""}
