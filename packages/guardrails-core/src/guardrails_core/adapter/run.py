"""A guard set at work in one run of an agent. An adapter calls it from its framework's hooks."""

from __future__ import annotations

import re
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from inspect import unwrap
from itertools import pairwise
from time import perf_counter
from typing import Any

from guardrails_core.adapter.base import RunBase, allows
from guardrails_core.adapter.encoded import decoded
from guardrails_core.adapter.exceptions import hidden_texts, rebuilt
from guardrails_core.adapter.overlap import overlapping
from guardrails_core.adapter.withheld import enclosing
from guardrails_core.chain import Outcome, run_chain
from guardrails_core.check import Check, Record
from guardrails_core.detector import MASK
from guardrails_core.errors import Blocked
from guardrails_core.guard import Guard
from guardrails_core.guard_set import HIDDEN
from guardrails_core.parts import Parts
from guardrails_core.stream import GuardedStream
from guardrails_core.values import Path, Survey
from guardrails_core.verdict import ALLOW, GuardrailResult, Stage, ToolCallInfo

_WRITTEN_BACK = (
    'The call was not run. There is a placeholder in {arguments}, which stands for a value that was withheld from you. '
    'The tool would get the placeholder, and not that value. Change only what you need to, and leave withheld values '
    'out of the call. If that cannot be done, tell the user.'
)
_EXTENSION = re.compile(r'(?:\.[A-Za-z][A-Za-z0-9]{0,7}|\.7z)?\Z')


class GuardRun(RunBase):
    """One run's use of a guard set.

    With `sync=True` no method suspends, so sync hooks can drive the same code with `complete`. `on_verdict` is called
    as well as the guard set's own. Several sets act as one, in order on the way in and in reverse on the way out.
    """

    # Prompts

    async def input(self, prompt: str | Parts) -> Outcome:
        """Judge the new turn, before anything is stored. Parallel guards are left for `overlap`."""
        outcome = await self._judge(self.guards._sequential, Check('input', self._place), prompt)
        if self.guards._parallel and not outcome.refused:
            self._state.unjudged.append(outcome.value)
        if not outcome.refused:
            self._withheld.note_new(outcome.value)
        return outcome

    @property
    def needs_overlap(self) -> bool:
        """Whether parallel guards have yet to judge a prompt."""
        return bool(self._state.unjudged)

    @asynccontextmanager
    async def overlap(self) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Run the parallel guards beside the model call in the `with` body. A block cancels it: `InputBlocked`.

        Leaving the body waits for the verdict. To show anything sooner, first await the function that this gives.
        """

        async def judge() -> None:
            while self._state.unjudged:
                outcome = await self._judge(self.guards._parallel, Check('input', self._place), self._state.unjudged[0])
                if outcome.refused:
                    raise outcome.error()
                # Only a pass clears a prompt, so a caller that swallows the block is stopped again.
                del self._state.unjudged[0]

        async with overlapping(judge, serial=self._sync or not self.needs_overlap) as passed:
            yield passed

    async def history(self, stage: Stage, value: Any, call: ToolCallInfo | None = None, *, unseen: bool = False) -> Any:
        """What to keep of a supplied message: `value` itself if it is clean, and `MASK` if it is refused.

        `call` is the call that a tool result answers. With `unseen`, every guard judges the message, as for a prompt
        that was never answered. For the arguments of an old call, use `model_call`.
        """
        check = Check(stage, self._place, call)
        recalled: set[Guard] = set()
        asked: list[tuple[Guard, Any]] = []

        def wanted(guard: Guard, seen: Any) -> bool:
            if guard.detector or guard.mode == 'monitor':
                return guard.mode == 'enforce' or guard.history
            if self._owner(guard)._memory.knows(guard, seen):
                recalled.add(guard)
                return True
            # If a guard now allows what it once stopped, those after it have never seen the message.
            if unseen or any(allows(r) for r in check.records if r.guard in recalled):
                asked.append((guard, seen))
                return True
            return guard.history

        try:
            outcome = await run_chain(self.guards._leaves[stage], value, check, sync=self._sync, wanted=wanted)
            kept = MASK if outcome.refused else outcome.value
        except Blocked:
            kept = MASK
        finally:
            self._remember(asked, check)
            self._report_changes(check)
        self._note_screened(stage, kept, call)
        return kept

    def note_history(self, value: Any, call: ToolCallInfo | None = None) -> None:
        """Tell `written_back` of an old message that no guard screens. `history`, `settled` and `scrub` do so too."""
        self._note_screened('tool_result' if call else 'input', value, call)

    def note_quoted(self, value: Any) -> None:
        """Tell `written_back` of what may repeat earlier turns: instructions, a system message or an old call."""
        self._withheld.note_quote(value)

    def note_result(self, call: ToolCallInfo, result: Any) -> None:
        """Tell `written_back` of a result that is not given to `tool_result`, since its tool has no guards."""
        self._withheld.note_new(result, call)

    def note_hidden_history(self) -> None:
        """Tell `written_back` that the provider holds earlier turns, in which any placeholder may stand."""
        self._withheld.has_hidden_history = True

    def settled(self, stage: Stage, texts: Iterable[str]) -> set[str]:
        """Old prompts or answers that `history` is sure to keep. One pass over a long conversation finds most."""
        kept = set(texts)
        every, share = list(kept), Check(stage, self._place).share  # The detectors share the pass.
        for guard in self.guards._leaves[stage]:
            if guard.detector and guard.mode == 'enforce':
                kept.difference_update(guard.detector.suspects(every, share))
            elif guard.history:
                return set()
            elif guard.mode == 'enforce':
                memory = self._owner(guard)._memory
                kept = {text for text in kept if not memory.knows(guard, text)}
        if kept:
            self._note_screened(stage, kept)
        return kept

    async def scrub(self, stage: Stage, value: Any, call: ToolCallInfo | None = None, *, is_json: bool = False) -> Any:
        """Clean what only travels with a message, such as metadata or citations. A refused string becomes `MASK`.

        Only detectors run, and on every string, even those that are meant for text values alone.
        """
        check = Check(stage, self._place, call, masks=True, takes_any=True)
        subject, encoded = decoded(value) if is_json else (value, lambda cleaned: cleaned)
        kept = encoded((await self._detect(check, subject)).value)
        self._note_screened(stage, kept, call)
        return kept

    async def file_name(self, stage: Stage, name: str, call: ToolCallInfo | None = None) -> str:
        """`scrub` for an attachment's name. Its extension stays, since providers read the file's type from it."""
        stem = _EXTENSION.sub('', name, count=1)
        extension = name[len(stem) :]
        # The extension may hide a finding, as after a number, or be the end of one, as in an email address.
        cleaned = await self.scrub(stage, await self.scrub(stage, stem, call) + extension, call)
        return name if cleaned == name else str(cleaned).removesuffix(extension) + extension

    def enforces(self, stage: Stage, tool: str | None = None) -> bool:
        """Whether any guard can change or refuse a value at this stage, for this tool."""
        return any(guard.mode == 'enforce' and guard.applies_to(tool) for guard in self.guards._leaves[stage])

    def cleans(self, stage: Stage, tool: str | None = None) -> bool:
        """Whether any detector is enforced at this stage, for this tool."""
        return any(guard.applies_to(tool) for guard in self.guards._detectors[stage])

    def undecided(self, stage: Stage, value: Any) -> set[Path]:
        """The scalars of a JSON value that is still arriving, of which a label may yet make findings."""
        return {path for g in self.guards._detectors[stage] if g.detector for path in g.detector.undecided(value)}

    # What the model writes, as soon as it arrives. Only detectors run here.

    async def model_text(self, text: str | Parts) -> Outcome:
        """Clean the model's text or thinking. If the outcome is refused, keep none of it."""
        return await self._early(self.guards._detectors['output'], Check('output', self._place), text)

    async def model_json(self, output: Any, schema: Any = None) -> Outcome:
        """`model_text` for structured output, as JSON text or decoded. The value comes back in the same form.

        Give the output's JSON `schema`, so that a keyword in a field's name does not refuse every answer.
        """
        value, encoded = decoded(output, schema)
        outcome = await self._early(self.guards._detectors['output'], Check('output', self._place), value)
        cleaned = encoded(outcome.value)
        return outcome._replace(value=cleaned, changed=cleaned is not output)

    async def model_call(self, name: str, args: Any, tool_call_id: str, schema: Any = None) -> Any:
        """A call's arguments as they may be recorded, in the form given (JSON text or a dict); `args` itself if clean.

        A string that a detector refuses becomes `MASK`, for which `tool_call` will block the call.
        """
        guards = [guard for guard in self.guards._detectors['tool_args'] if guard.applies_to(name)]
        if not guards:
            return args
        value, encoded = decoded(args, schema)
        check = Check('tool_args', self._place, ToolCallInfo(name, value, tool_call_id), masks=True)
        return encoded((await self._early(guards, check, value)).value)

    def stream(self) -> GuardedStream:
        """`model_text` for one part of a streamed response. It raises `OutputBlocked`."""
        guards, check = self.guards._detectors['output'], Check('output', self._place)
        return GuardedStream(
            guards,
            lambda text, sync: self._early(guards, Check('output', self._place), text, sync=sync),
            lambda records: self._report_early(check, records),
        )

    @property
    def holds_output(self) -> bool:
        """Whether an output guard needs the whole answer, so that none of it may be shown or traced before `output`."""
        return not all(guard.can_stream for guard in self.guards._leaves['output'] if guard.mode == 'enforce')

    @property
    def may_replace_early(self) -> bool:
        """Whether an output guard is listed before a detector, and so may replace an answer that it would refuse."""
        enforced = (guard for guard in self.guards.output if guard.mode == 'enforce')
        return any(not one.detector and any(leaf.detector for leaf in two.leaves) for one, two in pairwise(enforced))

    async def aside(self, text: str | Parts) -> str | Parts:
        """What to keep of cleaned text that is not the answer, such as thinking or text beside a tool call.

        That is `text` itself, or `MASK` if `allowed_hosts` refuses it. While that guard is set, `holds_output` is true.
        """
        ordinary = (guard for guard in self.guards._leaves['output'] if guard.mode == 'enforce' and not guard.detector)
        guards = [guard for guard in ordinary if getattr(unwrap(guard), 'judges_asides', False)]
        if not guards or not (await self._detect(Check('output', self._place), text, guards)).refused:
            return text
        return text.with_text(MASK) if isinstance(text, Parts) else MASK

    # Whole chains

    async def output(self, value: Any) -> Outcome:
        """Judge the final answer: its text, or the validated object."""
        return await self._late(Check('output', self._place), value)

    async def made_from_output(self, value: Any) -> Outcome:
        """Run the detectors on what the application made of a judged answer, whatever its type."""
        return await self._detect(Check('output', self._place, takes_any=True), value)

    def written_back(self, call: ToolCallInfo, *, resumed: bool = False) -> Outcome | None:
        """The block for a call that holds the placeholder of a withheld value, whether or not its tool has guards.

        Ask it of every call, with the arguments as recorded: before validation, and before a human is asked.
        `resumed` says that this was done before the run paused.
        """
        self._withheld.calls[call.tool_call_id] = call
        return None if resumed else self._written_back(call)

    def holds_placeholder(self, value: Any) -> bool:
        """Whether a value holds any placeholder, so that a later run might refuse it."""
        return bool(self._withheld.found_in(value))

    def _written_back(self, call: ToolCallInfo) -> Outcome | None:
        if call.name in self.guards.placeholders_ok or not self.guards._is_enforced:
            return None
        check = Check('tool_args', self._place, call)
        if not (names := self._withheld.arguments_holding(call.args, self._originals(check).restore)):
            return None
        arguments = f'the argument{"s" * (len(names) > 1)} {", ".join(map(repr, names))}'
        return self._own_block(check, 'placeholders', _WRITTEN_BACK.format(arguments=arguments), call.args)

    @contextmanager
    def running_tool(self) -> Iterator[None]:
        """Put it around a tool's work. A guarded agent that the tool runs then shares what has been withheld."""
        token = enclosing.set((*enclosing.get(), self._withheld))
        try:
            yield
        finally:
            enclosing.reset(token)

    async def tool_call(self, call: ToolCallInfo, *, approved: bool = False) -> Outcome:
        """Judge a call with its validated arguments. `approved` says that a human has said yes to it."""
        if call.name in self.guards.hidden_tools:
            return Outcome('tool_args', HIDDEN, call.args)
        if not (approved or call.tool_call_id in self._withheld.calls) and (refusal := self._written_back(call)):
            return refusal
        check = Check('tool_args', self._place, call, approved)
        outcome = await self._late(check, call.args)
        if (
            not outcome.refused
            and self.cleans('tool_args', call.name)
            and check.share(Survey, outcome.value).holds(MASK)
        ):
            return Outcome('tool_args', GuardrailResult.block(), call.args)
        return outcome

    async def tool_result(self, call: ToolCallInfo, result: Any) -> Outcome:
        """Judge what a tool returned."""
        if not self.guards.tool_result:
            self.note_result(call, result)
            return Outcome('tool_result', ALLOW, result)
        value = list(result) if isinstance(result, Iterator) and self.guards_tool(call.name) else result
        outcome = await self._judge(self.guards.tool_result, Check('tool_result', self._place, call), value)
        if not outcome.refused:
            self._withheld.note_new(outcome.value, call)
        return outcome._replace(changed=outcome.changed or value is not result)

    async def tool_error(self, call: ToolCallInfo, error: Exception) -> Exception:
        """The exception to raise for a tool's `error`: that one itself only if its text and what it keeps are clean.

        Raise it outside the `except` block, or `error` is chained to it.
        """
        guards = [guard for guard in self.guards._leaves['tool_result'] if guard.applies_to(call.name)]
        if not guards:
            return error
        outcome = await self.tool_result(call, str(error))
        if outcome.refused or outcome.changed:
            return rebuilt(error, outcome.message if outcome.refused else str(outcome.value))
        # A user's guard is asked once, about the message. Causes that it has not seen are dropped.
        if any(not guard.detector and guard.mode == 'enforce' for guard in guards):
            if isinstance(error, BaseExceptionGroup):
                return rebuilt(error, str(error))
            error.__cause__ = error.__context__ = None
        rest = '\n'.join(hidden_texts(error))
        check = Check('tool_result', self._place, call)
        outcome = await run_chain(self.guards._detectors['tool_result'], rest, check, sync=self._sync)
        return rebuilt(error, str(error)) if outcome.refused or outcome.changed else error

    def broken_schema(self, stage: Stage, error: Any, call: ToolCallInfo | None = None) -> Outcome:
        """The block for a changed value that failed validation with pydantic's `error`. It names the fields."""
        problems = error.errors() if hasattr(error, 'errors') else ()
        fields = ', '.join(dict.fromkeys('.'.join(map(str, problem['loc'])) or 'the value' for problem in problems))
        message = f'Blocked by a guardrail: after its changes, {fields or "the value"} no longer fits the schema.'
        return self._own_block(Check(stage, self._place, call), 'schema', message, None)

    def _own_block(self, check: Check, name: str, message: str, value: Any) -> Outcome:
        """A block that comes from no guard in the set, reported under `name`."""
        verdict, now = GuardrailResult('block', message, guard=name), perf_counter()
        self._report(check, None, [Record(Guard(bool, name), verdict, None, now, now)])
        return Outcome(check.stage, verdict, value)

    # Tools

    def visible(self, names: Iterable[str]) -> list[str]:
        """Those of an agent's tool names that may be offered to the model."""
        names = list(names)
        for guards in self._sets:
            guards._tools_seen.update(names)
        return [name for name in names if name not in self.guards.hidden_tools]

    def guards_tool(self, name: str, stage: Stage | None = None) -> bool:
        """Whether any guard would be asked about this tool, at one tool stage or at either."""
        stages: Sequence[Stage] = (stage,) if stage else ('tool_args', 'tool_result')
        return any(guard.applies_to(name) for each in stages for guard in self.guards._leaves[each])

    def may_defer(self, name: str) -> bool:
        """Whether a guard might answer `approve` for this tool."""
        guards = (guard for guard in self.guards._leaves['tool_args'] if guard.mode == 'enforce')
        return any(guard.applies_to(name) and not guard.can_stream for guard in guards)

    def finish(self) -> None:
        """After a successful run, warn of tool names that no agent has shown to `visible`."""
        named = {name for chain in self.guards._leaves.values() for guard in chain for name in guard.tools or ()}
        for name in sorted((named | self.guards.hidden_tools).difference(*(each._tools_seen for each in self._sets))):
            text = f'The guard set names a tool {name!r} that no agent has had. A typo leaves a tool unguarded.'
            warnings.warn(text, UserWarning, stacklevel=2)
