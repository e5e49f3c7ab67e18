"""Which placeholders stand for a value that was withheld in this conversation.

A tool that is given one would write it over the real value. The same text may also be only a mention, as in a file
that documents the placeholders. For this run we know which is which. An earlier message does not say, so its
placeholders count as withheld, unless the call that it answers was made again in this run and had them already.

Noting is cheap. Messages are only searched when a call's arguments hold a placeholder, which is rare.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from guardrails_core.check import Check, Record
from guardrails_core.detector import DEFAULT_PLACEHOLDERS, MASK
from guardrails_core.detectors.folding import fold
from guardrails_core.guard_set import GuardSet
from guardrails_core.values import Survey
from guardrails_core.verdict import STAGES, ToolCallInfo

enclosing: ContextVar[tuple[Withheld, ...]] = ContextVar('guardrails_enclosing_runs', default=())
"""Those of the runs whose tools are at work. An agent that a tool runs is part of the same conversation."""

_SHORT_WORD = re.compile(r'[A-Za-z0-9]{1,5}')


class _Message(NamedTuple):
    content: Any
    call: ToolCallInfo | None
    """The call that it answers, as the model wrote it."""


class Withheld:
    def __init__(self, guards: GuardSet) -> None:
        self._earlier: list[_Message] = []
        """What the model can read that this run cannot vouch for."""
        self.has_hidden_history = False
        """Whether the provider holds earlier turns, in which any placeholder may stand."""
        self.calls: dict[str, ToolCallInfo] = {}
        """By id, this run's calls as the model wrote them."""
        self._guards = guards
        self._outer = enclosing.get()
        self._placeholders: set[str] = set()
        self._new: list[_Message] = []

    def note_earlier(self, content: Any, call: ToolCallInfo | None = None) -> None:
        self._earlier.append(_Message(content, call))

    def note_new(self, content: Any, call: ToolCallInfo | None = None) -> None:
        """A prompt or a tool's result of this run, as the guards left it."""
        self._new.append(_Message(content, call and self.calls.get(call.tool_call_id, call)))

    def note_verdicts(self, check: Check, records: Iterable[Record]) -> None:
        if check.stage == 'tool_args':  # What a guard puts into a call is what the user wants the tool to get.
            return
        for guard, verdict, *_ in records:
            if verdict is None or verdict.action == 'allow' or guard.mode != 'enforce':
                continue
            written = guard.detector.placeholders_for(verdict.findings) if guard.detector else set()
            for run in (self, *self._outer):
                run._placeholders |= written or {MASK}
                if not written and verdict.action == 'replace':  # The user's own guard may have called a redactor.
                    run.note_earlier(verdict.replacement)

    def arguments_holding(self, args: Mapping[str, Any], as_written: Callable[[Any], Any]) -> list[str]:
        """The names of the arguments that hold the placeholder of a withheld value, before any guard changed them."""
        runs = [run for run in (self, *self._outer) if run._placeholders or run._earlier or run.has_hidden_history]
        if not runs:
            return []
        return [
            name
            for name, value in as_written(args).items()
            if any(run._stands_for_a_value(each) for each in _found(runs, {name: value}) for run in runs)
        ]

    def _stands_for_a_value(self, placeholder: str) -> bool:
        if placeholder in self._placeholders:
            return True
        sources = [message.call for message in self._new if _holds(message.content, placeholder)]
        if self.has_hidden_history and not sources:
            return True
        repeated = [(call.name, call.args) for call in sources if call]
        return any(
            not (call and (call.name, call.args) in repeated) and _holds(content, placeholder)
            for content, call in self._earlier
        )

    def _forms(self) -> set[re.Pattern[str]]:
        detectors = (guard.detector for stage in STAGES for guard in self._guards._detectors[stage])
        return {form for detector in detectors if detector and (form := detector.placeholder_pattern)}


def _found(runs: list[Withheld], value: Any) -> set[str]:
    """The placeholders in a value, whether or not they stand for anything."""
    texts = _readings(value)
    forms = {DEFAULT_PLACEHOLDERS}.union(*(run._forms() for run in runs))
    candidates = {match[0] for form in forms for text in texts for match in form.finditer(text)}
    return {each for each in candidates.union([MASK], *(run._placeholders for run in runs)) if _is_in(texts, each)}


def _holds(value: Any, placeholder: str) -> bool:
    return _is_in(_readings(value), placeholder)


def _readings(value: Any) -> set[str]:
    """Each string as it stands, and with its escapes decoded, as those of a URL."""
    return {reading for texts in Survey(value).texts.values() for text in texts for reading in (text, fold(text))}


def _is_in(texts: Iterable[str], placeholder: str) -> bool:
    if _SHORT_WORD.fullmatch(placeholder):  # `placeholder='X'` must not be found in every word with that letter.
        word = re.compile(rf'(?<![A-Za-z0-9]){placeholder}(?![A-Za-z0-9])')
        return any(map(word.search, texts))
    return bool(placeholder.strip()) and any(placeholder in text for text in texts)
