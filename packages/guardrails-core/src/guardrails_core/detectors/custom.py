"""Fit a user's own `str -> verdict` function to values that may not be text."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from guardrails_core.callables import is_async
from guardrails_core.detector import Detector, Share, TextStream, subject_of, unshared
from guardrails_core.errors import GuardrailUsageError
from guardrails_core.guard import Guard, GuardFunction, guard
from guardrails_core.parts import Parts
from guardrails_core.verdict import ALLOW, Finding, GuardrailResult, ToolCallInfo, ToolResultInfo

OnOther = Literal['raise', 'allow']


def each_text(function: Callable[[str], GuardrailResult | bool]) -> Guard:
    """A detector that applies `function` to every string in a value."""
    inner = _text_guard(function, 'each_text')
    if is_async(inner.function):
        raise inner.misuse('is async, and each_text() makes a detector, which is sync. Use for_text() instead.')
    return inner if inner.detector else replace(inner, function=_EachText(inner))


def for_text(function: GuardFunction, on_other: OnOther = 'raise') -> Guard:
    """Apply `function` to a text value. Any other type is an error, unless `on_other` is `'allow'`."""
    return _text_only(function, 'for_text', on_other)


def for_tool_result_text(function: GuardFunction, on_other: OnOther = 'raise') -> Guard:
    """Apply `function` to a tool's text result. Any other type is an error, unless `on_other` is `'allow'`."""
    return _text_only(function, 'for_tool_result_text', on_other)


def _text_guard(function: GuardFunction, wrapper: str) -> Guard:
    inner = guard(function)
    if inner.takes_context or inner.members:
        raise inner.misuse(f'cannot go in {wrapper}(), which takes a function of one string. List it by itself.')
    return inner


def _text_only(function: GuardFunction, wrapper: str, on_other: OnOther) -> Guard:
    if on_other not in ('raise', 'allow'):
        raise GuardrailUsageError(f"{wrapper}() got an unknown on_other. Use 'raise' or 'allow'.")
    inner = _text_guard(function, wrapper)
    text_only = _TextOnly(inner, wrapper, on_other)
    return replace(inner, function=_TextOnlyDetector(text_only, inner.detector) if inner.detector else text_only)


class _EachText(Detector):
    def __init__(self, inner: Guard) -> None:
        self.__name__ = inner.name
        self._inner = self.__wrapped__ = inner

    def check_text(self, text: str, share: Share = unshared) -> GuardrailResult:
        answer = self._inner(text)
        if isinstance(answer, bool):
            return ALLOW if answer else GuardrailResult.block()
        if not isinstance(answer, GuardrailResult):
            raise self._inner.misuse(f'returned a {type(answer).__name__}. Return a GuardrailResult, True or False.')
        if answer.action == 'replace' and not isinstance(answer.replacement, str):
            raise self._inner.misuse('replaced a string with another type under each_text(). Pass replace() text.')
        return answer


class _TextOnly:
    def __init__(self, inner: Guard, wrapper: str, on_other: OnOther) -> None:
        self._inner = self.__wrapped__ = inner
        self._wrapper = wrapper
        self._on_other = on_other

    def __call__(self, value: object) -> Any:
        return self._inner(subject_of(value)) if self.accepts(value) else ALLOW

    def accepts(self, value: object) -> bool:
        if type(value) is ToolCallInfo:
            raise self._inner.misuse(f'is in {self._wrapper}(), but arguments are never text. Use each_text().')
        if self._wrapper == 'for_text' and isinstance(value, ToolResultInfo):
            raise self._inner.misuse('is in for_text(), but got a tool result. Use for_tool_result_text().')
        subject = subject_of(value)
        if isinstance(subject, str | Parts) or self._on_other == 'allow':
            return isinstance(subject, str | Parts)
        raise self._inner.misuse(
            f'is in {self._wrapper}(), but got a {type(subject).__name__}. '
            "Use each_text() to reach the strings inside it, or pass on_other='allow' to let it through unchecked."
        )


class _TextOnlyDetector(Detector):
    def __init__(self, text_only: _TextOnly, inner: Detector) -> None:
        self.__name__ = inner.__name__
        self.redacts = inner.redacts
        self._text_only = self.__wrapped__ = text_only
        self._inner = inner

    def check_text(self, text: str, share: Share = unshared) -> GuardrailResult:
        return self._inner.check_text(text, share)

    def check_value(self, value: object, mask: bool = False, share: Share = unshared) -> GuardrailResult:
        return self._inner.check_value(value, mask, share) if self._text_only.accepts(value) else ALLOW

    @property
    def placeholder_pattern(self) -> re.Pattern[str] | None:
        return self._inner.placeholder_pattern

    def placeholders_for(self, findings: Sequence[Finding]) -> set[str]:
        return self._inner.placeholders_for(findings)

    def stream(self) -> TextStream | None:
        return self._inner.stream()

    @property
    def can_stream(self) -> bool:
        return self._inner.can_stream
