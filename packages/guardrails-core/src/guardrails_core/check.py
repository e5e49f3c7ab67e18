"""Asking one guard about one value, under its options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from inspect import isawaitable
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from guardrails_core.callables import is_async
from guardrails_core.detector import Detector, unshared, with_clean_paths
from guardrails_core.errors import Blocked, GuardrailUsageError, GuardTimeout
from guardrails_core.first_use import load_anyio
from guardrails_core.guard import Guard, GuardContext, GuardFunction, Messages
from guardrails_core.parts import Parts
from guardrails_core.threads import reserved_thread
from guardrails_core.values import MAX_DEPTH, too_deep
from guardrails_core.verdict import ALLOW, GuardrailResult, Stage, ToolCallInfo, ToolResultInfo, amended
from guardrails_core.waiting import block_on

T = TypeVar('T')

_NOTHING: tuple[object, Any] = (object(), None)
# What is made of a text is twice its size, and would be held while a redactor builds two more copies.
_LONGEST_SHARED = 16_000_000


class Place(NamedTuple):
    """Where in a framework's run a check happens."""

    deps: Any = None
    agent: str | None = None
    native: Any = None
    messages: Messages = tuple
    tracer: Any = None
    trace_content: bool = False


class Record(NamedTuple):
    """What came of asking one guard."""

    guard: Guard
    verdict: GuardrailResult | None
    error: type[Exception] | None
    started: float
    ended: float


@dataclass(slots=True)
class Check:
    """One value's way through one stage. At the tool stages the value is the arguments or the result of `call`."""

    stage: Stage
    place: Place
    call: ToolCallInfo | None = None
    approved: bool = False
    """Whether a human has said yes to this call, which satisfies `approve`."""
    masks: bool = False
    """Whether detectors put a placeholder where they refuse a string, so that the rest can be kept."""
    takes_any: bool = False
    """Whether a detector that is meant for text values alone cleans the strings in any value."""
    records: list[Record] = field(default_factory=list)
    is_watched: bool = False
    """Whether anyone is told of a detector's allow. If not, this most common verdict gets no record."""
    chain: Sequence[Guard] = ()
    """The guards that are being run."""
    _shared: dict[object, tuple[object, Any]] = field(default_factory=dict)

    @property
    def tool(self) -> str | None:
        return self.call.name if self.call else None

    def whole(self, value: Any) -> Any:
        """The value as guards take it."""
        if self.call is None:
            return value
        if self.stage == 'tool_args':
            return ToolCallInfo(self.call.name, value, self.call.tool_call_id)
        return ToolResultInfo(self.call.name, self.call.args, self.call.tool_call_id, value)

    def _for_detector(self, value: Any) -> Any:
        """A result that comes without its call is still read as a tool's, by what its serializers write."""
        is_bare_result = self.call is None and self.stage == 'tool_result' and not isinstance(value, str)
        return ToolResultInfo('', {}, '', value) if is_bare_result else self.whole(value)

    def share(self, make: Callable[[Any], T], value: object) -> T:
        """`make(value)`, made once for detectors that follow one another."""
        held, made = self._shared.get(make, _NOTHING)
        if held is not value and not (type(value) is type(held) is str and value == held):
            self._shared.pop(make, None)
            made = make(value)
            if type(value) is not str or len(value) < _LONGEST_SHARED:
                self._shared[make] = value, made
        return made  # type: ignore[no-any-return]

    async def ask(self, guard: Guard, value: Any, *, sync: bool, concurrent: bool = False) -> GuardrailResult:
        """The verdict to act on, which for a monitored guard is always allow."""
        started, error = perf_counter(), None
        answer: Any
        arguments: tuple[Any, ...]
        function, shown = guard.function, value
        is_aside = concurrent or guard.timeout is not None
        if detector := guard.detector:
            function = (Detector if self.takes_any else type(detector)).check_value
            # What is shared changes as it is used, so it stays out of other threads.
            arguments = detector, self._for_detector(value), self.masks, unshared if is_aside else self.share
        else:
            self._shared.clear()  # It may change the value in place.
            shown = _shown(value, self.stage)
            arguments = (self._context(guard), self.whole(shown)) if guard.takes_context else (self.whole(shown),)
        try:
            answer = _call_aside(guard, function, arguments) if is_aside else function(*arguments)
            if detector and not self.is_watched and answer is ALLOW:
                return ALLOW  # type: ignore[no-any-return]
            if answer is not ALLOW and isawaitable(answer):
                answer = block_on(answer) if sync else await answer
        except Exception as raised:
            self._shared.clear()  # It may be left half made.
            error = type(raised)
            action = _on_error(guard, raised)
            if action == 'raise':
                self.records.append(Record(guard, None, error, started, perf_counter()))
                raise
            answer = action == 'allow'
        if self.stage == 'tool_args' and shown is not value and not _replaces(answer) and shown != value:
            raise guard.misuse('changed the arguments in place. Return GuardrailResult.replace(new_arguments).')
        verdict = ALLOW if answer is ALLOW or answer is True else self._verdict(guard, answer, value, concurrent)
        self.records.append(Record(guard, verdict, error, started, perf_counter()))
        return verdict if guard.mode == 'enforce' else ALLOW

    def _context(self, guard: Guard) -> Any:
        place = self.place
        if guard.native_context:
            return place.native
        return GuardContext(self.stage, place.deps, self.tool, place.agent, place.native, place.messages)

    def _verdict(self, guard: Guard, answer: object, value: object, concurrent: bool) -> GuardrailResult:
        verdict = GuardrailResult.block() if answer is False else answer
        if not isinstance(verdict, GuardrailResult):
            raise guard.misuse(f'returned a {type(answer).__name__}. Return a GuardrailResult, True or False.')
        if verdict.action == 'retry' and self.stage == 'input':
            raise guard.misuse('returned retry for the input, which the model did not write. Use block or replace.')
        if verdict.action == 'approve' and self.stage != 'tool_args':
            raise guard.misuse(f'returned approve at the {self.stage} stage. Use it in tool_args, or use block.')
        if verdict.action == 'approve' and self.approved:
            action: Any = 'allow' if verdict.replacement is None else 'replace'
            verdict = amended(verdict, action=action, message=None)
        if verdict.action == 'replace' and guard.mode == 'enforce':
            if concurrent:
                raise guard.misuse(
                    'returned replace while running concurrently or in parallel, when the value is already in use. '
                    'List it as a plain, sequential guard.'
                )
            if not guard.detector:
                verdict = amended(verdict, replacement=self._replacement(guard, verdict.replacement, value))
        if verdict.findings and type(value) is not str:
            others = (leaf for each in self.chain for leaf in each.leaves if leaf is not guard)
            verdict = with_clean_paths(verdict, [g.detector for g in others if g.detector and g.mode == 'enforce'])
        return amended(verdict, guard=guard.name)

    def _replacement(self, guard: Guard, new: Any, old: object) -> Any:
        if self.stage == 'tool_args' and not isinstance(new, Mapping):
            raise guard.misuse(f'replaced the arguments with a {type(new).__name__}. Pass replace() a dict.')
        if self.stage == 'input' and isinstance(old, str | Parts) and not isinstance(new, str):
            raise guard.misuse(f'replaced the prompt with a {type(new).__name__}. Pass replace() the new text.')
        if self.stage == 'tool_result' and isinstance(new, ToolResultInfo):
            raise guard.misuse('replaced the result with a ToolResultInfo. Pass replace() the new result itself.')
        return old.with_text(new) if isinstance(old, Parts) and isinstance(new, str) else new


def _on_error(guard: Guard, error: Exception) -> str:
    if isinstance(error, Blocked):
        return 'block' if guard.mode == 'monitor' else 'raise'
    # Misuse and values past the limits are no outage: they would pass unchecked every time.
    if isinstance(error, GuardrailUsageError) and guard.on_error == 'allow' and guard.mode == 'enforce':
        return 'raise'
    return guard.on_error


def _shown(value: Any, stage: Stage) -> Any:
    """What a guard other than a detector sees of a value."""
    if isinstance(value, Parts):
        return value.text
    return _copied(dict(value)) if stage == 'tool_args' else value


def _copied(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH + 1:
        raise too_deep()
    if type(value) is dict:
        return {key: _copied(child, depth + 1) for key, child in value.items()}
    return [_copied(child, depth + 1) for child in value] if type(value) is list else value


def _replaces(answer: object) -> bool:
    return isinstance(answer, GuardrailResult) and answer.action == 'replace'


async def _call_aside(guard: Guard, function: GuardFunction, arguments: tuple[Any, ...]) -> Any:
    """Call a guard so that it can be cancelled. A sync one runs in a thread, which is then left to finish alone."""
    load_anyio()
    import anyio

    async with nullcontext() if is_async(function) else reserved_thread(guard) as in_thread:
        with anyio.move_on_after(guard.timeout) as scope:
            answer = await in_thread(partial(function, *arguments)) if in_thread else function(*arguments)
            answer = await answer if isawaitable(answer) else answer
            if anyio.current_time() <= scope.deadline:
                return answer
    raise GuardTimeout(
        f'The guard {guard.name!r} gave no verdict within {guard.timeout} s. '
        "Raise its timeout, or set on_error='block' or 'allow'."
    )
