"""A tool call, from its validation to its result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunCancelled,
    RunContext,
    SkipToolExecution,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
    ToolsetTool,
    WrapperToolset,
)
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestParameters

from guardrails_core import GuardrailResult, ToolCallInfo
from guardrails_core.adapter import Outcome
from guardrails_pydantic_ai.arguments import Args, check_args, fits, revalidated
from guardrails_pydantic_ai.internals import ValidationDeferral
from guardrails_pydantic_ai.parts import MASKED_ARGS, call_info, with_args
from guardrails_pydantic_ai.results import screen_error, screen_result
from guardrails_pydantic_ai.session import Session

Execute = Callable[[Args], Awaitable[Any]]
Validate = Callable[[], Awaitable[Args]]

# How a tool or a guard steers the run, as opposed to failing.
_SIGNALS = (ApprovalRequired, CallDeferred, SkipToolExecution, RunCancelled)
_STEERING = (*_SIGNALS, ModelRetry, ToolFailed)

_CANNOT_ASK = GuardrailResult.block('This call needs approval, which cannot be sought for an external tool.')


@dataclass
class _Call:
    """What is known so far of one call."""

    raw_args: Any = None
    """The arguments as the model wrote them, if detectors changed them."""
    part: ToolCallPart | None = None
    """The call as it was before validation."""
    judged: ToolCallInfo | None = None
    outcome: Outcome | None = None
    is_stopped: bool = False
    """Whether it is an external call that was refused."""
    awaits_approval: bool = False
    is_ahead: bool = False
    """Whether `judge_ahead` is validating it now."""
    validated_ahead: tuple[Any, Args | Exception] | None = None
    """The arguments that `judge_ahead` validated, and what came of that."""

    async def validated(self, args: Any, validate: Validate) -> Args:
        """Run the user's validators, unless they have just run on these arguments for `judge_ahead`."""
        ahead, self.validated_ahead = self.validated_ahead, None
        result: Args | Exception
        try:
            result = ahead[1] if ahead and ahead[0] == args else await validate()
        except Exception as error:
            result = error
        if self.is_ahead:
            self.validated_ahead = args, result
        if isinstance(result, Exception):
            raise result
        return result


class Tools:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._wrapped: set[str] = set()
        """The tools that go through `GuardedToolset`. Another capability's wrapper may add more."""
        self.calls: defaultdict[str, _Call] = defaultdict(_Call)
        """This step's calls, by id."""

    def next_step(self) -> None:
        self.calls.clear()  # Some models use the same call ids again.

    def offered(self, parameters: ModelRequestParameters) -> ModelRequestParameters:
        """The request without hidden tools: those outside `GuardedToolset`, and those that the provider runs."""
        run, functions, natives = self._session.run, parameters.function_tools, parameters.native_tools
        hidden = run.guards.hidden_tools
        # A guard that names a provider's tool never runs, so only a hidden one counts as seen.
        names = [*(tool.name for tool in functions), *(tool.kind for tool in natives if tool.kind in hidden)]
        if len(run.visible(names)) == len(names):
            return parameters
        return replace(
            parameters,
            function_tools=[tool for tool in functions if tool.name not in hidden],
            native_tools=[tool for tool in natives if tool.kind not in hidden],
        )

    async def validate(
        self,
        ctx: RunContext[Any],
        call: ToolCallPart,
        tool_def: ToolDefinition,
        validate: Validate,
    ) -> Args:
        """Validate a call. If it is to leave the run, for a human or to be run elsewhere, judge it now."""
        known = self.calls[call.tool_call_id]
        known.part = call
        try:
            args = await known.validated(call.args, lambda: self._unless_written_back(ctx, call, tool_def, validate))
        except ValidationError as error:
            if known.raw_args is None or not fits(ctx, _tool(ctx, call.tool_name), known.raw_args):
                raise
            info = ToolCallInfo(call.tool_name, {}, call.tool_call_id)
            raise ToolFailed(self._session.at(ctx).broken_schema('tool_args', error, info).message) from None
        except ValidationDeferral as deferred:
            args = await self._before_deferral(ctx, call, deferred.validated_args, deferred.deferral)
            raise ValidationDeferral(deferred.deferral, args) from deferred.deferral
        if tool_def.kind == 'external':
            return await self._before_deferral(ctx, call, args, CallDeferred())
        if tool_def.defer and not ctx.tool_call_approved:
            await self._before_deferral(ctx, call, args, request := ApprovalRequired())
            if request.metadata:
                raise ValidationDeferral(request, args)
        return args

    async def _unless_written_back(
        self, ctx: RunContext[Any], call: ToolCallPart, tool_def: ToolDefinition, validate: Validate
    ) -> Args:
        if refusal := self._session.at(ctx).written_back(call_info(call), resumed=ctx.tool_call_approved):
            self.calls[call.tool_call_id].is_stopped = tool_def.kind == 'external'
            raise ToolFailed(refusal.message)
        return await validate()

    async def around_hooks(self, ctx: RunContext[Any], call: ToolCallPart, args: Args, execute: Execute) -> Any:
        """Cover what `GuardedToolset` cannot see: tools outside it, and hooks that defer a call before it."""
        if self._session.blocked:
            raise SkipToolExecution(ToolDenied(str(self._session.blocked)))
        try:
            with self._session.run.running_tool():
                if call.tool_name in self._wrapped:
                    return await execute(args)
                return await self.execute(ctx, call.tool_name, args, _tool(ctx, call.tool_name), execute)
        except (ApprovalRequired, CallDeferred) as deferral:
            if self.calls[call.tool_call_id].outcome is None:
                await self._before_deferral(ctx, call, args, deferral)
            raise

    async def execute(self, ctx: RunContext[Any], name: str, args: Args, tool: Any, execute: Execute) -> Any:
        """Run a tool between its guards."""
        run, guards = self._session.run, self._session.guards
        call = ToolCallInfo(name, args, ctx.tool_call_id or '')
        if name in guards.hidden_tools or run.guards_tool(name, 'tool_args'):
            outcome = await self._judge(ctx, call, tool, may_reuse=False)
            if outcome.action == 'block':
                raise SkipToolExecution(ToolDenied(outcome.message))
            if outcome.action == 'retry':
                raise ModelRetry(outcome.message)
            if outcome.action == 'approve':
                raise ApprovalRequired(_reason(outcome))
            if outcome.changed:
                args = outcome.value
                if tool.args_validator_func:
                    await check_args(tool.args_validator_func, ctx, args)
        if not run.guards_tool(name, 'tool_result'):
            run.note_result(call, result := await execute(args))
            return result
        call = replace(call, args=args)
        result = await self._screening_errors(ctx, call, execute(args))
        return await self._failing(screen_result(self._session.at(ctx), call, result))

    def listed(self, tools: dict[str, ToolsetTool[Any]]) -> dict[str, ToolsetTool[Any]]:
        """What `GuardedToolset` offers of the tools that it wraps."""
        self._wrapped = set(tools)
        return {name: self._with_screened_validator(name, tools[name]) for name in self._session.run.visible(tools)}

    def _with_screened_validator(self, name: str, tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
        """What a tool's `args_validator` raises reaches the model just as the tool's own errors do."""
        validator = tool.args_validator_func
        if validator is None or not self._session.run.guards_tool(name, 'tool_result'):
            return tool

        async def screened(ctx: RunContext[Any], /, **args: Any) -> None:
            call = ToolCallInfo(name, args, ctx.tool_call_id or '')
            await self._screening_errors(ctx, call, check_args(validator, ctx, args))

        return replace(tool, args_validator_func=screened)

    async def judge_ahead(self, ctx: RunContext[Any], call: ToolCallPart) -> tuple[ToolCallPart, bool]:
        """A deferred call as it may be streamed, and whether `run_stream` may hand it out with no hook."""
        run, name = self._session.at(ctx), call.tool_name
        if not (run.guards_tool(name, 'tool_args') or run.preview().written_back(call_info(call))):
            return call, True
        assert ctx.tool_manager is not None
        known = self.calls[call.tool_call_id]
        known.is_ahead = True
        validated = await ctx.tool_manager.validate_tool_call(replace(call))
        known.is_ahead = False
        if validated.deferral and not known.awaits_approval:
            # Another capability's hook may have deferred it, which pydantic-ai allows only after a real validation.
            known.validated_ahead = None
        is_same = validated.call.args == call.args
        shown = self.as_announced(call if is_same else with_args(call, validated.call.args))
        return shown, is_same and validated.args_valid and validated.deferral is None

    def as_announced(self, call: ToolCallPart) -> ToolCallPart:
        """A browser runs an external tool as soon as it is told of the call, so it must not get a refused one."""
        return with_args(call, MASKED_ARGS) if self.calls[call.tool_call_id].is_stopped else call

    async def _before_deferral(
        self, ctx: RunContext[Any], call: ToolCallPart, args: Args, deferral: ApprovalRequired | CallDeferred
    ) -> Args:
        """Stop a call that the guards refuse, so that nobody is asked about it and nothing runs it."""
        info = ToolCallInfo(call.tool_name, args, call.tool_call_id)
        outcome = await self._judge(ctx, info, _tool(ctx, call.tool_name), may_reuse=True)
        is_external = isinstance(deferral, CallDeferred)
        if is_external and outcome.action == 'approve':
            outcome = outcome._replace(verdict=_CANNOT_ASK)
        self.calls[call.tool_call_id].is_stopped = is_external and outcome.refused
        if outcome.action == 'retry' and ctx.max_retries:  # An external tool has none, so it would end the run.
            raise ModelRetry(outcome.message) from None
        if outcome.refused:
            raise ToolFailed(outcome.message) from None
        if not is_external:  # The guards run again after the approval, so a replacement can wait.
            self.calls[call.tool_call_id].awaits_approval = True
            if outcome.action == 'approve':
                deferral.metadata = _reason(outcome) | (deferral.metadata or {})
            return args
        if outcome.changed:
            # This object is what is handed out. The history gets a copy, so that the model does not see the change.
            for message in ctx.messages:
                if isinstance(message, ModelResponse) and any(part is call for part in message.parts):
                    message.parts = [replace(part) if part is call else part for part in message.parts]
            call.args = outcome.value
        return outcome.value  # type: ignore[no-any-return]

    async def _judge(self, ctx: RunContext[Any], call: ToolCallInfo, tool: Any, *, may_reuse: bool) -> Outcome:
        """The verdict on a call, with any new arguments validated."""
        known = self.calls[call.tool_call_id]
        outcome = known.outcome
        if outcome is None or not (may_reuse and not ctx.tool_call_approved and known.judged == call):
            run = self._session.at(ctx)
            outcome = await self._failing(run.tool_call(call, approved=ctx.tool_call_approved))
            if outcome.changed and not outcome.refused:
                try:
                    outcome = outcome._replace(value=revalidated(ctx, tool, known.part, call.args, outcome.value))
                except ValidationError as error:
                    outcome = run.broken_schema('tool_args', error, call)
            known.judged, known.outcome = call, outcome
        return outcome

    async def _screening_errors(self, ctx: RunContext[Any], call: ToolCallInfo, work: Awaitable[Any]) -> Any:
        try:
            return await work
        except _SIGNALS:
            raise
        except Exception as raised:
            error = raised
        # Outside the `except` block, so that the tool's own error is not chained to what is raised from here.
        raise await self._failing(screen_error(self._session.at(ctx), call, error))

    async def _failing(self, judging: Awaitable[Any]) -> Any:
        try:
            return await judging
        except _STEERING:
            raise
        except Exception as error:
            self._session.failure = error
            raise


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    """The innermost wrapper, which sees the arguments last, and results and errors before anything records them."""

    tools_at: Callable[[RunContext[Any]], Tools]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return self.tools_at(ctx).listed(await self.wrapped.get_tools(ctx))

    async def call_tool(self, name: str, tool_args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        return await self.tools_at(ctx).execute(
            ctx, name, tool_args, tool, lambda args: self.wrapped.call_tool(name, args, ctx, tool)
        )


def _tool(ctx: RunContext[Any], name: str) -> ToolsetTool[Any]:
    assert ctx.tool_manager is not None and ctx.tool_manager.tools is not None
    return ctx.tool_manager.tools[name]


def _reason(outcome: Outcome) -> dict[str, Any]:
    return {'reason': outcome.message, 'guard': outcome.verdict.guard}
