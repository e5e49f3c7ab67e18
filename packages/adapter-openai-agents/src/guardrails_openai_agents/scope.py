"""What the guarded model, tools and session of one run share. They find it through a context variable."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from guardrails_core import GuardrailUsageError, GuardSet, InputBlocked, OutputBlocked, VerdictEvent, guard
from guardrails_core.adapter import GuardRun
from guardrails_openai_agents.items import as_messages
from guardrails_openai_agents.sdk import Sdk

_current: ContextVar[Scope] = ContextVar('guardrails_openai_agents_scope')


@dataclass(eq=False)
class Job:
    """One call of `GuardedRunner`, with the runs of any agents that it uses as tools."""

    sdk: Sdk
    retries: int
    unguarded_tools: frozenset[str]
    approver: Callable[..., Any] | None
    stock_model_ok: bool
    config: Any
    """The caller's `RunConfig`."""
    failure: Exception | None = None
    """What ends the job. The SDK wraps or swallows errors in places, so the runner raises this one itself."""
    untraced: list[VerdictEvent] = field(default_factory=list)
    reasons: dict[str, dict[str, str]] = field(default_factory=dict)
    """Why calls wait for approval, by agent name and call id."""

    def __post_init__(self) -> None:
        # A trace that is never started has no effect, and shows whether tracing is turned off for the whole process.
        trace = None if self.config.tracing_disabled else self.sdk.get_current_trace() or self.sdk.trace('')
        self.is_traced = trace is not None and trace.trace_id != 'no-op'

    def guard_run(self, guards: GuardSet) -> GuardRun:
        return GuardRun(guards, on_verdict=self._note if self.is_traced else None)

    def _note(self, event: VerdictEvent) -> None:
        self.untraced.append(event)
        self.trace_verdicts()

    def trace_verdicts(self) -> None:
        """Emit the SDK's guardrail spans. Verdicts on the prompt come before the run's trace, and wait for it."""
        if self.untraced and self.sdk.get_current_trace():
            events, self.untraced = self.untraced, []
            for event in events:
                triggered = event.enforced and event.verdict.action in ('block', 'retry')
                with self.sdk.guardrail_span(event.verdict.guard, triggered=triggered):
                    pass


@dataclass(eq=False)
class Scope:
    """One run of the SDK's loop."""

    job: Job
    guard_run: GuardRun
    agent: Any
    context: Any
    """The SDK's `RunContextWrapper`."""
    prompt: str | Sequence[Any] = ()
    """The run's input, screened."""
    items: str | Sequence[Any] = ()
    """The conversation, as last sent to the model."""
    tool: str | None = None
    """The tool that this run is inside. Its answer is then that tool's result, and not the output."""
    has_started: bool = False
    has_called_model: bool = False
    """Until it has, any tool call is one that was written, and judged, before the run paused."""
    has_raw_history: bool = False
    """Whether a resumed state holds what these guards remove, because it was saved without them."""
    retries: int = 0
    """How often the model has been asked again. A tool call in between does not start the count anew."""
    is_answer_judged: bool = False
    invalid_answer: Any = None
    """The message of an answer that failed validation, if a placeholder was recorded for it."""
    replacements: list[Any] = field(default_factory=list)
    """A guard's answer that no message can stand for, if there is one."""
    calls: list[Any] = field(default_factory=list)
    """The function calls in the last response."""
    cleaned_calls: set[str] = field(default_factory=set)
    decisions: dict[str, Any] = field(default_factory=dict)
    """By call id, what the guards said when the SDK asked whether the call needs approval."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By call id, why a call of a shell or patch tool in the last response must not run."""
    native_results: list[Any] | None = None
    """On CAI, what the native input guardrails said, once they have run."""
    unsaved: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Session writes that wait for the parallel guards."""
    unsent: list[Callable[[], Any]] = field(default_factory=list)
    """Inside a tool, the calls of its `on_stream` that wait for the verdict on its result."""

    @property
    def run(self) -> GuardRun:
        """The guard set, as seen from this point of the run."""
        return self.run_at(self.context)

    def fresh_run(self) -> GuardRun:
        """`run`, with no record of the values that were cleaned so far."""
        return self.run_at(self.context, self.job.guard_run(self.guard_run.guards))

    def run_at(self, context: Any, run: GuardRun | None = None) -> GuardRun:
        items, config = self.items, self.job.config
        return (run or self.guard_run).at(
            deps=context.context,
            agent=self.agent.name,
            native=context,
            messages=lambda: as_messages(items),
            trace_content=config.trace_include_sensitive_data and not config.tracing_disabled,
        )

    def begin_turn(self, items: str | Sequence[Any]) -> None:
        self.items, self.is_answer_judged, self.invalid_answer, self.replacements = items, False, None, []
        self.has_called_model = True

    def inside(self, tool: str) -> Scope:
        """The scope for any run that a tool starts."""
        return Scope(self.job, self.job.guard_run(self.guard_run.guards), self.agent, self.context, tool=tool)

    @property
    def speech(self) -> GuardRun:
        """What cleans the model's streamed text. Inside a tool that is also whatever would redact the result."""
        guards = self.guard_run.guards
        redactors = [each for each in guards.tool_result if self.tool and each.redacts and each.applies_to(self.tool)]
        if not redactors:
            return self.run
        output = [*guards.output, *(guard(each, tools=None) for each in redactors)]
        return self.job.guard_run(GuardSet(output=output, on_verdict=guards.on_verdict))

    @property
    def holds_result(self) -> bool:
        """Whether a guard on the tool that this run is inside needs its whole result, unlike those in `speech`."""
        leaves = (leaf for each in self.guard_run.guards.tool_result if not each.redacts for leaf in each.leaves)
        return any(leaf.mode == 'enforce' and leaf.applies_to(self.tool) for leaf in leaves)

    @property
    def removes_from_model_calls(self) -> bool:
        """Whether a guard may yet remove something from the next model call's request or response."""
        run = self.guard_run
        if run.needs_overlap or run.cleans('output') or self.cleans_calls:
            return True
        return run.holds_output if self.tool is None else run.guards_tool(self.tool, 'tool_result')

    @property
    def cleans_calls(self) -> bool:
        """Whether a detector may change the arguments of a call to any tool."""
        leaves = (leaf for each in self.guard_run.guards.tool_args for leaf in each.leaves)
        return any(leaf.detector and leaf.mode == 'enforce' for leaf in leaves)

    def __enter__(self) -> Scope:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)

    def guarding(self) -> _Guarding:
        """Around guards' work: whatever is raised in it ends the job."""
        return _Guarding(self)

    def record(self, error: Exception) -> None:
        if self.job.failure is None:
            is_trip = isinstance(error, InputBlocked | OutputBlocked)
            self.job.failure = self.job.sdk.tripwire(error, self.agent) if is_trip else error  # type: ignore[arg-type]

    def check(self) -> None:
        """Stop here if the job has failed, even if something in between has swallowed the error."""
        if self.job.failure is not None:
            # The SDK copies an exception's text into its spans, and that of a guard's own may quote the value.
            raise self.job.sdk.AgentsException(f'Stopped by a guardrail: {type(self.job.failure).__name__}') from None


class _Guarding:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._scope.check()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self._scope.record(error)
            self._scope.check()


def active_scope() -> Scope | None:
    return _current.get(None)


def current_scope() -> Scope:
    if (scope := _current.get(None)) is None:
        raise GuardrailUsageError(
            'This agent or state came from a guarded run, and a plain Runner would drop its guards. '
            'Pass it to GuardedRunner.'
        )
    return scope
