"""What every step of a run has in common: its state, and running a chain so that it is remembered and reported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from guardrails_core.adapter.judge import judges_at_work
from guardrails_core.adapter.originals import Originals, fingerprint
from guardrails_core.adapter.withheld import Withheld
from guardrails_core.chain import Outcome, run_chain
from guardrails_core.check import Check, Place, Record
from guardrails_core.errors import GuardrailUsageError
from guardrails_core.guard import Guard, Messages
from guardrails_core.guard_set import GuardSet, joined
from guardrails_core.tracing import Listener, is_metered, report
from guardrails_core.verdict import ALLOW, Stage, ToolCallInfo


@dataclass
class _State:
    """What all views of one run share."""

    unjudged: list[Any] = field(default_factory=list)
    """Prompts that the parallel guards have yet to see."""
    originals: defaultdict[str | None, Originals] = field(default_factory=partial(defaultdict, Originals))
    """By tool call id; `None` stands for the answer."""
    is_silent: bool = False


class RunBase:
    def __init__(
        self, guards: GuardSet, *more: GuardSet, sync: bool = False, on_verdict: Listener | None = None
    ) -> None:
        if not isinstance(guards, GuardSet):
            raise GuardrailUsageError(f'Expected a GuardSet, not a {type(guards).__name__}. Use GuardSet(input=[...]).')
        self._sets = (guards, *more)
        guards = joined(self._sets) if more else guards
        judges = judges_at_work.get()
        if judges and any(leaf.function in judges for chain in guards._leaves.values() for leaf in chain):
            guards = GuardSet()
            self._sets = (guards,)
        self.guards = guards
        self._sync = sync
        self._listeners = (*self.guards._listeners, *([on_verdict] if on_verdict else []))
        self._place = Place()
        self._state = _State()
        self._withheld = Withheld(guards)

    def at(
        self,
        *,
        deps: Any = None,
        agent: str | None = None,
        native: Any = None,
        messages: Messages = tuple,
        tracer: Any = None,
        trace_content: bool = False,
    ) -> Self:
        """The same run as seen from one hook: what guards are told, and which tracer to use, if not the global."""
        view = object.__new__(type(self))
        vars(view).update(vars(self), _place=Place(deps, agent, native, messages, tracer, trace_content))
        return view

    def preview(self) -> Self:
        """A view that reports nothing and leaves no mark on the run, for text that is judged again later."""
        view = object.__new__(type(self))
        vars(view).update(vars(self), _state=_State(unjudged=self._state.unjudged, is_silent=True))
        return view

    def _owner(self, guard: Guard) -> GuardSet:
        """The set that a guard is from, which remembers its verdicts and is told of them."""
        holders = (each for each in self._sets[1:] if any(guard in leaves for leaves in each._leaves.values()))
        return next(holders, self._sets[0])

    def _note_screened(self, stage: Stage, value: Any, call: ToolCallInfo | None = None) -> None:
        if not self._state.is_silent:
            self._withheld.note_screened(stage, value, call)

    def _is_watched(self) -> bool:
        return is_metered() or bool(self._listeners) or len(self._sets) > 1

    async def _judge(self, guards: Sequence[Guard], check: Check, value: Any, muted: Iterable[bytes] = ()) -> Outcome:
        asked: list[tuple[Guard, Any]] = []

        def note(guard: Guard, seen: Any) -> bool:
            if not guard.detector and check.stage != 'tool_args':
                asked.extend((leaf, seen) for leaf in guard.leaves if leaf.mode == 'enforce')
            return True

        outcome = None
        check.is_watched = self._is_watched()
        try:
            outcome = await run_chain(guards, value, check, sync=self._sync, wanted=note)
            return outcome
        finally:
            self._remember(asked, check)
            if check.records:
                # A detector that refuses a call has so far been reported only as masking the record of it.
                refusal = check.records[-1] if outcome and outcome.refused and check.stage == 'tool_args' else None
                self._report(check, outcome, [r for r in check.records if r is refusal or r.guard.key not in muted])

    def _remember(self, asked: Iterable[tuple[Guard, Any]], check: Check) -> None:
        # A crash or a cancellation is remembered like a block: that message was never cleared either.
        for guard, seen in asked:
            if not any(record.guard is guard and allows(record) for record in check.records):
                self._owner(guard)._memory.add(guard, seen)

    async def _detect(self, check: Check, value: Any, guards: Sequence[Guard] = ()) -> Outcome:
        """Run `guards`, or else the stage's detectors, on a value that no whole chain will see."""
        try:
            return await run_chain(guards or self.guards._detectors[check.stage], value, check, sync=self._sync)
        finally:
            self._report_changes(check)

    async def _early(self, guards: Sequence[Guard], check: Check, value: Any, *, sync: bool = False) -> Outcome:
        try:
            outcome = await run_chain(guards, value, check, sync=sync or self._sync)
        finally:
            self._report_early(check, check.records)
        if guards:
            originals = self._originals(check)
            originals.note(value, outcome.value)
            # With no record, each of them allowed it.
            is_whole_chain = len(guards) == len(self.guards._leaves[check.stage])
            originals.allowed = fingerprint(check.tool, value) if is_whole_chain and not check.records else None
        return outcome

    async def _late(self, check: Check, value: Any) -> Outcome:
        """Run a whole chain on a value that its detectors may have cleaned already."""
        originals = self._originals(check)
        raw, muted = originals.restore(value), originals.reported
        originals.reported = set()
        if originals.allowed and originals.allowed == fingerprint(check.tool, raw) and not self._is_watched():
            return Outcome(check.stage, ALLOW, value)
        outcome = await self._judge(self.guards._chains[check.stage], check, raw, muted)
        if raw is not value and (outcome.refused or outcome.value is raw or outcome.value == value):
            return outcome._replace(value=value, changed=False)
        return outcome

    def _originals(self, check: Check) -> Originals:
        return self._state.originals[check.call.tool_call_id if check.call else None]

    def _report_early(self, check: Check, records: list[Record]) -> None:
        # What a detector allows here is reported when the whole chain runs.
        if records := [record for record in records if not allows(record)]:
            self._originals(check).reported.update(record.guard.key for record in records)
            self._report(check, None, records)

    def _report_changes(self, check: Check) -> None:
        if check.records and (records := [record for record in check.records if not allows(record)]):
            self._report(check, None, records)

    def _report(self, check: Check, outcome: Outcome | None, records: Sequence[Record]) -> None:
        if self._state.is_silent:
            return None
        self._withheld.note_verdicts(check, records)
        chain = self.guards._leaves[check.stage]
        if len(self._sets) == 1:
            return report(records, check, outcome, self._listeners, chain)
        for record in records:
            report([record], check, outcome, (*self._owner(record.guard)._listeners, *self._listeners), chain)


def allows(record: Record) -> bool:
    return record.verdict is not None and record.verdict.action == 'allow' and record.error is None
