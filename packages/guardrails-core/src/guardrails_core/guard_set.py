"""The four stages behind one entry point."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guardrails_core.callables import is_async
from guardrails_core.chain import Outcome, run_chain
from guardrails_core.check import Check, Place
from guardrails_core.concurrency import group
from guardrails_core.detector import subject_of
from guardrails_core.errors import GuardrailUsageError
from guardrails_core.guard import Guard, GuardFunction, as_chain, tool_names
from guardrails_core.memory import Memory
from guardrails_core.stream import GuardedStream
from guardrails_core.tracing import Listener, is_metered, report
from guardrails_core.verdict import ALLOW, STAGES, GuardrailResult, Stage, ToolCallInfo, ToolResultInfo
from guardrails_core.waiting import complete

Guards = GuardFunction | Sequence[GuardFunction]

HIDDEN = GuardrailResult('block', 'This tool is not available.', guard='hidden_tools')
_NOWHERE = Place()
_TOOL_LISTS = ('hidden_tools', 'placeholders_ok')


class GuardSet:
    """The guards for each stage of an agent's run. One set may serve many agents, runs, threads and frameworks."""

    def __init__(
        self,
        *,
        input: Guards | None = None,
        tool_args: Guards | None = None,
        tool_result: Guards | None = None,
        output: Guards | None = None,
        hidden_tools: Iterable[str] = (),
        placeholders_ok: Iterable[str] = (),
        on_verdict: Listener | None = None,
    ) -> None:
        self.input = _chain('input', input)
        self.tool_args = _chain('tool_args', tool_args)
        self.tool_result = _chain('tool_result', tool_result)
        self.output = _chain('output', output)
        self.hidden_tools = tool_names(hidden_tools, 'hidden_tools')
        self.placeholders_ok = tool_names(placeholders_ok, 'placeholders_ok')
        if on_verdict is not None and (not callable(on_verdict) or is_async(on_verdict)):
            raise GuardrailUsageError('on_verdict must be a plain function. For async work, have it fill a queue.')
        self.on_verdict = on_verdict

        parallel = tuple(guard for guard in self.input if guard.parallel)
        self._parallel = (group(parallel),) if parallel else ()
        self._sequential = tuple(guard for guard in self.input if not guard.parallel)
        self._chains = {stage: getattr(self, stage) for stage in STAGES} | {'input': self._sequential + self._parallel}
        self._leaves = {stage: [leaf for guard in self._chains[stage] for leaf in guard.leaves] for stage in STAGES}
        self._detectors = {
            stage: [leaf for leaf in leaves if leaf.detector and leaf.mode == 'enforce']
            for stage, leaves in self._leaves.items()
        }
        self._is_enforced = any(leaf.mode == 'enforce' for leaves in self._leaves.values() for leaf in leaves)
        self._listeners = (on_verdict,) if on_verdict else ()
        self._screens = {stage: _screen(leaves) for stage, leaves in self._leaves.items() if not on_verdict}
        self._memory = Memory()
        self._tools_seen: set[str] = set()

    async def check(self, stage: Stage, value: Any, *, deps: Any = None) -> GuardrailResult:
        """Run one stage's guards on a value, and give the chain's verdict."""
        if self._is_clear(stage, value):
            return ALLOW
        return (await self._check(stage, value, deps, sync=False)).verdict

    def check_sync(self, stage: Stage, value: Any, *, deps: Any = None) -> GuardrailResult:
        """`check` for sync code. It runs async guards too, and works under a running event loop."""
        if self._is_clear(stage, value):
            return ALLOW
        return complete(self._check(stage, value, deps, sync=True)).verdict

    def stream(self, stage: Stage = 'output', *, deps: Any = None) -> GuardedStream:
        """Guard one text that arrives in chunks."""
        check = self._begin(stage, '', deps)
        return GuardedStream(
            self._chains[stage],
            lambda text, sync: self._check(stage, text, deps, sync=sync),
            lambda records: report(records, check, None, self._listeners, self._leaves[stage]),
        )

    def __repr__(self) -> str:
        stages = (f'{stage}={[g.name for g in getattr(self, stage)]}' for stage in STAGES if getattr(self, stage))
        tools = (f'{option}={sorted(getattr(self, option))}' for option in _TOOL_LISTS if getattr(self, option))
        return f'GuardSet({", ".join([*stages, *tools])})'

    def _is_clear(self, stage: Stage, value: Any) -> bool:
        """Whether the chain need not run: it would allow the value, and nobody would be told."""
        screen = self._screens.get(stage) if type(value) is type(stage) is str else None
        return screen is not None and not is_metered() and screen(value)

    async def _check(self, stage: Stage, value: Any, deps: Any, *, sync: bool) -> Outcome:
        check, outcome = self._begin(stage, value, deps), None
        check.is_watched = self.on_verdict is not None or is_metered()
        if check.call:
            value = subject_of(value)
            if stage == 'tool_args' and check.tool in self.hidden_tools:
                return Outcome(stage, HIDDEN, value)
        try:
            outcome = await run_chain(self._chains[stage], value, check, sync=sync)
            return outcome
        finally:
            if check.records:
                report(check.records, check, outcome, self._listeners, self._leaves[stage])

    def _begin(self, stage: Stage, value: Any, deps: Any) -> Check:
        place = _NOWHERE if deps is None else Place(deps)
        if stage in ('input', 'output'):
            return Check(stage, place)
        if stage not in STAGES:
            raise GuardrailUsageError(f'Unknown stage. The first argument must be one of {", ".join(STAGES)}.')
        if isinstance(value, ToolCallInfo) and isinstance(value, ToolResultInfo) == (stage == 'tool_result'):
            return Check(stage, place, value)
        # Detectors take any value. Other guards, and those for some tools only, need to know the call.
        if all(guard.detector and guard.tools is None for guard in self._leaves[stage]):
            return Check(stage, place)
        kind = 'ToolCallInfo(name, args)' if stage == 'tool_args' else 'ToolResultInfo(name, args, result=...)'
        raise GuardrailUsageError(f'The {stage} guards cannot judge a {type(value).__name__}. Pass a {kind}.')


def joined(sets: Sequence[GuardSet]) -> GuardSet:
    """One set with the guards and lists of tools of them all, nested as middleware is: the first is outermost."""
    order = {stage: sets if stage in ('input', 'tool_args') else sets[::-1] for stage in STAGES}
    chains: dict[str, Any] = {s: [g for each in order[s] for g in getattr(each, s)] or None for s in STAGES}
    tools: dict[str, Any] = {option: [n for each in sets for n in getattr(each, option)] for option in _TOOL_LISTS}
    return GuardSet(**chains, **tools)


def _screen(guards: Sequence[Guard]) -> Callable[[str], bool] | None:
    detectors = [guard.detector for guard in guards if guard.detector and guard.tools is None]
    return detectors[0].screen(detectors) if len(detectors) == len(guards) > 0 else None


def _chain(stage: Stage, guards: Guards | None) -> tuple[Guard, ...]:
    chain = () if guards is None else as_chain(guards, stage)
    for guard in chain:
        if guard.parallel and stage != 'input':
            raise guard.misuse(f'is parallel, which only input guards can be. For {stage}, use concurrently(...).')
        for leaf in guard.leaves:
            if leaf.tools is not None and stage in ('input', 'output'):
                raise leaf.misuse(f'names tools, so it would never run on {stage}. List it under a tool stage.')
    return chain
