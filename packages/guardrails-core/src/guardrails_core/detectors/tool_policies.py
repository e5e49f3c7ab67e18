"""Guards on what a tool may touch. They are ordinary guards, and their messages quote no value."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from inspect import isawaitable
from pathlib import Path, PurePath
from typing import Any, ClassVar

from guardrails_core.detector import subject_of
from guardrails_core.errors import GuardrailUsageError
from guardrails_core.first_use import setting_up
from guardrails_core.guard import Guard, guard
from guardrails_core.values import Field, Survey, map_text
from guardrails_core.values import Path as ValuePath
from guardrails_core.verdict import ALLOW, Finding, GuardrailResult, ToolCallInfo, amended

_COLLECTIONS = (list, tuple, set, frozenset)
# No common system opens a longer path, and resolving one takes quadratic time.
_MAX_PATH = 4096


def paths_within(
    root: str | os.PathLike[str],
    args: Iterable[str] = ('path',),
    *,
    relative_to: str | os.PathLike[str] | None = None,
) -> Guard:
    """Block a tool call unless each of `args` holds a path, or a list of paths, inside `root`.

    A relative path starts from `root`. Where a tool that started from the working directory would end up outside,
    the tool is given the absolute path instead. `relative_to` states where the tool starts from, and turns that off.
    """
    start = None if relative_to is None else _directory(relative_to, 'relative_to')
    return guard(_PathsWithin(_directory(root, 'root'), _names(args, 'args'), start), name='paths_within')


def allowed_hosts(hosts: Iterable[str], args: Iterable[str] | None = None) -> Guard:
    """Block a value that holds a URL of any other host. Each of `args` must also be a URL or a host."""
    from guardrails_core.detectors.hosts import HostList

    listed = HostList(_names(hosts, 'hosts', may_be_empty=True))
    return guard(_AllowedHosts(listed.admits, () if args is None else _names(args, 'args')), name='allowed_hosts')


def require_approval(
    tools: Iterable[str], when: Callable[..., object] | None = None, *, message: str | None = None
) -> Guard:
    """Ask a human before one of `tools` runs: always, or if `when(call)` or `when(ctx, call)` is true."""
    names = frozenset(_names(tools, 'tools'))
    condition = None if when is None else guard(when)  # type: ignore[arg-type]
    function = _RequireApproval(names, condition, GuardrailResult.approve(message))
    return Guard(function, 'require_approval', takes_context=bool(condition and condition.takes_context), tools=names)


def bad_argument(name: str, kind: str) -> GuardrailResult:
    return GuardrailResult.block(f'The argument {name!r} is missing or is not {kind}.')


@dataclass(frozen=True)
class _PathsWithin:
    root: str
    args: tuple[str, ...]
    relative_to: str | None

    def __call__(self, value: object) -> GuardrailResult:
        call, changes = _call(value, 'paths_within()'), {}
        for name in self.args:
            given = call.args.get(name)
            paths = _listed(given)
            if not all(isinstance(path, str | PurePath) for path in paths):
                return bad_argument(name, 'a path')
            safe = [self._safe_form(path) for path in paths]
            if None in safe:
                return GuardrailResult.block(f'The argument {name!r} must be a path inside the allowed directory.')
            if safe != paths:
                changes[name] = type(given)(safe) if isinstance(given, _COLLECTIONS) else safe[0]
        return GuardrailResult.replace({**call.args, **changes}) if changes else ALLOW

    def _safe_form(self, path: str | PurePath) -> str | PurePath | None:
        """`path` in a form that no tool can take for a place outside, or `None` if it is outside."""
        text = str(path)
        # Many libraries open a URL where they take a path.
        if len(text) > _MAX_PATH or '\0' in text or re.match(r'(?i)\s*(?:file:|[a-z][a-z0-9+.:-]+://)', text):
            return None
        start = self.relative_to or self.root
        # Tools tidy a path in different ways before they open it.
        spellings = {text, text.strip().replace('\\', '/')}
        try:
            if not all(self._holds(start, os.path.expanduser(spelling)) for spelling in spellings):
                return None
            starts = {start, self.relative_to or os.getcwd()}
            if all(self._holds(other, spelling) for other in starts for spelling in spellings):
                return path
            absolute = os.path.join(start, os.path.expanduser(text))
        except (OSError, ValueError):
            return None
        return type(path)(absolute) if isinstance(path, PurePath) else absolute

    def _holds(self, start: str, path: str) -> bool:
        # The system follows a link before the `..` after it. `abspath` drops both.
        joined, root = os.path.join(start, path), _resolved(self.root)
        return all(_resolved(form).is_relative_to(root) for form in {joined, os.path.abspath(joined)})


def _resolved(path: str) -> Path:
    try:
        return Path(os.path.realpath(path, strict=True))
    except (FileNotFoundError, NotADirectoryError):
        # The lenient form gives up at a loop of links, and leaves the links after it for a second pass.
        return Path(os.path.realpath(os.path.realpath(path)))


@dataclass(frozen=True)
class _AllowedHosts:
    admits: Callable[[str, str], bool]
    args: tuple[str, ...]
    # An image carries data away wherever it is shown, so on the output stage this is asked about more than the answer.
    judges_asides: ClassVar[bool] = True

    def __call__(self, value: object) -> GuardrailResult:
        with setting_up:
            from guardrails_core.detectors.urls import address_of, addresses_in

        for name in self.args:
            for url in _listed(_call(value, 'allowed_hosts(args=...)').args.get(name)):
                if (text := _url_text(url)) is None:
                    return bad_argument(name, 'a URL or a host')
                if not self.admits(*address_of(text)):
                    return GuardrailResult.block(f'The argument {name!r} must be the address of an allowed host.')
        findings: list[Finding | None] = []

        def judge(text: str, field: Field | None, path: ValuePath) -> str:
            name = next((step for step in reversed(path) if isinstance(step, str)), '')
            spans = {span for span, address in addresses_in(text, name) if not self.admits(*address)}
            # No path: its keys may be the very URLs that are refused.
            findings.extend(span and Finding('allowed_hosts', *span) for span in spans)
            return text

        Survey(subject_of(value))  # Refuses a value past the size limits before it is walked.
        map_text(subject_of(value), judge)
        if not findings:
            return ALLOW
        verdict = GuardrailResult.block('A URL points to a host that is not allowed.')
        return amended(verdict, findings=tuple(sorted(filter(None, findings))))


def _url_text(url: Any) -> str | None:
    """The text of a string, or of a URL object such as pydantic's, httpx's or urllib's."""
    if isinstance(url, str):
        return url
    if hasattr(url, 'geturl'):
        return str(url.geturl())
    return str(url) if hasattr(url, 'scheme') or hasattr(url, 'is_loopback') else None


@dataclass(frozen=True)
class _RequireApproval:
    tools: frozenset[str]
    when: Guard | None
    approval: GuardrailResult

    def __call__(self, *arguments: Any) -> GuardrailResult | Awaitable[GuardrailResult]:
        if _call(arguments[-1], 'require_approval()').name not in self.tools:
            return ALLOW
        answer = self.when(*arguments) if self.when else True
        return self._awaited(answer) if isawaitable(answer) else self._verdict(answer)

    async def _awaited(self, answer: Awaitable[object]) -> GuardrailResult:
        return self._verdict(await answer)

    def _verdict(self, answer: object) -> GuardrailResult:
        if isinstance(answer, GuardrailResult):
            return answer
        return self.approval if answer else ALLOW


def _call(value: object, policy: str) -> ToolCallInfo:
    if type(value) is not ToolCallInfo:
        raise GuardrailUsageError(f'{policy} judges tool calls, not a {type(value).__name__}. List it in tool_args.')
    return value


def _listed(value: Any) -> list[Any]:
    return list(value) if type(value) in _COLLECTIONS else [value]


def _names(given: Iterable[str], where: str, *, may_be_empty: bool = False) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) and name for name in names):
        raise GuardrailUsageError(f'{where} must be a list of names, each a string that is not empty.')
    if not (names or may_be_empty):
        raise GuardrailUsageError(f'{where} is empty, so the guard would check nothing. Name at least one.')
    return names


def _directory(path: str | os.PathLike[str], where: str) -> str:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not (isinstance(text, str) and text) or '\0' in text:
        raise GuardrailUsageError(f"{where} must be the path of a directory. For the working directory, write '.'.")
    return str(Path(os.path.expanduser(text)).absolute())
