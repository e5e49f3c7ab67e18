"""The base of all detectors: a check on one string, extended to any value."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate
from typing import Any, Protocol, TypeVar

from guardrails_core.shapes import renderers_of, shape_of
from guardrails_core.values import MAX_CHARACTERS, UNLISTED, Field, Notes, Path, Rewriter, Survey
from guardrails_core.verdict import ALLOW, Finding, GuardrailResult, ToolCallInfo, ToolResultInfo, amended

__all__ = ['MASK', 'Detector', 'TextStream']

MASK = '[removed by a guardrail]'
"""Stands where refused content was, in anything that has to be kept."""

ANY_RULE_NAME = r'[a-z_]{1,40}[0-9]?'
DEFAULT_PLACEHOLDERS = re.compile(rf'\[redacted:{ANY_RULE_NAME}\]')

T = TypeVar('T')


class Share(Protocol):
    """Gives `make(value)`. In a chain, what one detector has made of a value is kept for the next."""

    def __call__(self, make: Callable[[Any], T], value: object, /) -> T: ...


def unshared(make: Callable[[Any], T], value: object) -> T:
    return make(value)


class TextStream(Protocol):
    """One detector's view of a text that arrives in chunks.

    Whatever the cuts, the returned pieces join to the detector's result on the whole text. Where that result is a
    block, `feed` or `close` raises `OutputBlocked` with the verdict, having returned no part of the match.
    """

    findings: list[Finding]
    """What was redacted so far, with offsets into the whole text. The reader may empty it."""

    def feed(self, chunk: str) -> str: ...

    def close(self) -> str: ...


class Detector:
    """A guard that is cheap and stateless, so it may see history, thinking and streams as well as the new value."""

    __name__: str
    redacts = False
    """Whether it is known to answer `replace`, which rules out running it concurrently."""

    def check_text(self, text: str, share: Share = unshared) -> GuardrailResult:
        """The verdict on one string."""
        raise NotImplementedError

    def check_run(self, texts: Sequence[str]) -> GuardrailResult:
        """The verdict on adjacent text parts, read as one string."""
        return self.check_text(''.join(texts))

    def suspects(self, texts: Collection[str], share: Share = unshared) -> Iterable[str]:
        """Those of `texts` that `check_text` might not allow."""
        return texts

    def screen(self, chain: Sequence[Detector]) -> Callable[[str], bool] | None:
        """A quick test, if it knows one, that is true only of texts which every detector in `chain` allows."""
        return None

    def notes(self, value: object, survey: Survey, share: Share) -> Notes | None:
        """What it finds in a value's strings and numbers only by their labels and neighbours."""
        return None

    def check_noted(self, text: str, findings: list[Finding]) -> GuardrailResult:
        """`check_text` for a scalar that has these findings in its `notes`."""
        raise NotImplementedError

    def undecided(self, value: object) -> list[Path]:
        """The scalars of a JSON value that is still arriving, of which later text may make findings by a label."""
        return []

    @property
    def placeholder_pattern(self) -> re.Pattern[str] | None:
        """What matches every placeholder that it may write, if that is known."""
        return None

    def placeholders_for(self, findings: Sequence[Finding]) -> set[str]:
        """The placeholders that it writes for these findings, if that is known."""
        return set()

    def stream(self) -> TextStream | None:
        """A new stream, or `None` if the detector needs the whole text."""
        return None

    @property
    def can_stream(self) -> bool:
        # Not by making a stream: the first one is costly to set up, and many runs never need it.
        return type(self).stream is not Detector.stream

    def check_value(self, value: object, mask: bool = False, share: Share = unshared) -> GuardrailResult:
        """The verdict on any value. With `mask`, a refused string is replaced by a placeholder instead."""
        subject = value if type(value) is str else subject_of(value)
        if type(subject) is str and not mask and len(subject) <= MAX_CHARACTERS:
            return self.check_text(subject, share)
        scan = _Scan(self, mask)
        try:
            cleaned = scan.clean(subject, share, (), of=type(value))
        except _Refused as refused:
            return refused.verdict
        if cleaned is subject:
            return scan.deferral or ALLOW
        if scan.deferral:
            return amended(scan.deferral, replacement=cleaned, findings=tuple(scan.findings))
        return GuardrailResult('replace', replacement=cleaned, info=scan.info, findings=tuple(scan.findings))

    def __call__(self, value: object) -> GuardrailResult:
        is_text = type(value) is str and len(value) <= MAX_CHARACTERS
        return self.check_text(value) if is_text else self.check_value(value)  # type: ignore[arg-type]


def subject_of(value: object) -> object:
    """The part of a guard's value that `replace` replaces."""
    if isinstance(value, ToolResultInfo):
        return value.result
    return value.args if isinstance(value, ToolCallInfo) else value


def with_clean_paths(verdict: GuardrailResult, detectors: Sequence[Detector]) -> GuardrailResult:
    """A finding's path is made of keys, in which other detectors may find something of their own."""
    keys = {step for found in verdict.findings for step in found.path if isinstance(step, str)}
    cleaned: dict[str | int, str] = {key: new for key in keys if (new := _clean_key(key, detectors)) != key}
    if not cleaned:
        return verdict
    findings = (found._replace(path=tuple(cleaned.get(s, s) for s in found.path)) for found in verdict.findings)
    return amended(verdict, findings=tuple(findings))


def _clean_key(key: str, detectors: Sequence[Detector]) -> str:
    for detector in detectors:
        try:
            verdict = detector.check_text(key)
        except Exception:  # Its own turn in the chain deals with that, by its `on_error`.
            return MASK
        if verdict.action in ('block', 'retry'):
            return MASK
        key = verdict.replacement if verdict.action == 'replace' else key
    return key


class _Refused(Exception):
    def __init__(self, verdict: GuardrailResult) -> None:
        self.verdict = verdict


class _Scan(Rewriter):
    """One detector's pass over one value."""

    def __init__(self, detector: Detector, mask: bool) -> None:
        self.findings: list[Finding] = []
        self.deferral: GuardrailResult | None = None
        self.info: Any = None
        """That of the first replacement which had any."""
        self._detector = detector
        self._mask = mask
        self._reads_renderings = False

    def clean(self, value: object, share: Share, path: Path, of: type) -> object:
        """`of` is the type of what the guard was given."""
        detector, survey = self._detector, share(Survey, value)
        self._survey, self._suspects = survey, set(detector.suspects(survey.texts, share))
        self._marks = {UNLISTED, *self._suspects}
        notes = detector.notes(value, survey, share)
        if issubclass(of, ToolResultInfo) and survey.renderings:
            renderings = survey.renderings
            self._reads_renderings = _Scan(detector, True).clean(renderings, unshared, (), list) is not renderings
        if not (self._suspects or notes or self._reads_renderings):
            return value
        if of is ToolCallInfo and (arguments := shape_of(value)):
            # Parameter names are the tool's, not data.
            return self.container(value, arguments._replace(kind='record'), path, notes)
        return self.rewrite(value, None, path, notes)

    def concerns(self, text: str) -> bool:
        return text in self._suspects or text not in self._survey.texts

    def skips(self, container: object) -> bool:
        return self._marks.isdisjoint(self._survey.words_in(container))

    def rendered(self, container: object, path: Path) -> object:
        """If the way in which a tool's result writes itself out is not clean, that takes its place."""
        for render in renderers_of(container) if self._reads_renderings else ():
            scan, rendering = _Scan(self._detector, self._mask), render(container)
            cleaned = scan.clean(rendering, unshared, path, object)
            self.findings += scan.findings
            self.deferral, self.info = self.deferral or scan.deferral, scan.info if self.info is None else self.info
            if cleaned is not rendering:
                return cleaned
        return container

    def text(self, text: str, field: Field | None, path: Path) -> str:
        return self._apply(self._detector.check_text(text), text, path)

    def noted(self, text: str, findings: list[Finding], path: Path) -> str:
        return self._apply(self._detector.check_noted(text, findings), text, path)

    def run(self, texts: list[str], path: Path) -> str:
        # Each part is scanned next, so only the findings that cross an edge are kept from here.
        before, edges = len(self.findings), list(accumulate(map(len, texts)))
        cleaned = self._apply(self._detector.check_run(texts), ''.join(texts), path)
        self.findings[before:] = [f for f in self.findings[before:] if edges[bisect(edges, f.start)] < f.end]
        return cleaned

    def _apply(self, verdict: GuardrailResult, text: str, path: Path) -> str:
        if verdict.action == 'allow':
            return text
        if verdict.action == 'approve':
            self.deferral = self.deferral or verdict
            return text
        findings = [Finding(found.rule, found.start, found.end, path) for found in verdict.findings]
        if verdict.action != 'replace' and not self._mask:
            raise _Refused(amended(verdict, findings=tuple(findings)))
        self.findings += findings
        self.info = verdict.info if self.info is None else self.info
        return str(verdict.replacement) if verdict.action == 'replace' else MASK
