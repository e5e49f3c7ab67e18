"""A tool call, from its validation to its result."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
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
from guardrails_pydantic_ai.internals import ValidationDeferral
from guardrails_pydantic_ai.parts import call_info
from guardrails_pydantic_ai.results import screen_error, screen_result
from guardrails_pydantic_ai.session import Session

Args = dict[str, Any]
Execute = Callable[[Args], Awaitable[Any]]

# How a tool or a guard steers the run, as opposed to failing.
_SIGNALS = (ApprovalRequired, CallDeferred, SkipToolExecution, RunCancelled)
_STEERING = (*_SIGNALS, ModelRetry, ToolFailed)

_CANNOT_ASK = GuardrailResult.block('This call needs approval, which cannot be sought for an external tool.')


class Tools:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.wrapped: set[str] = set()
        """The tools that go through `GuardedToolset`. Another capability's wrapper may add more."""
        self.raw_args: dict[str, Any] = {}
        """By call id, the arguments that detectors changed."""
        self._calls: dict[str, ToolCallPart] = {}
        """Likewise, each call as it was before validation."""
        self._outcomes: dict[str, tuple[ToolCallInfo, Outcome]] = {}

    def next_step(self) -> None:
        # Some models use the same call ids again.
        self.raw_args.clear()
        self._calls.clear()
        self._outcomes.clear()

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
        validate: Callable[[], Awaitable[Args]],
    ) -> Args:
        """Validate a call. If it is to leave the run, for a human or to be run elsewhere, judge it now."""
        self._calls[call.tool_call_id] = call
        if refusal := self._session.at(ctx).written_back(call_info(call), resumed=ctx.tool_call_approved):
            raise ToolFailed(refusal.message)
        try:
            args = await validate()
        except ValidationError as error:
            if (raw := self.raw_args.get(call.tool_call_id)) is None or not _fits(ctx, call.tool_name, raw):
                raise
            info = ToolCallInfo(call.tool_name, {}, call.tool_call_id)
            raise ToolFailed(self._session.at(ctx).broken_schema('tool_args', error, info).message) from None
        except ValidationDeferral as deferred:
            deferred.validated_args = await self._before_deferral(ctx, call, deferred.validated_args, deferred.deferral)
            raise
        if tool_def.kind == 'external':
            return await self._before_deferral(ctx, call, args, CallDeferred())
        if tool_def.defer and not ctx.tool_call_approved:
            await self._before_deferral(ctx, call, args, request := ApprovalRequired())
            if request.metadata:
                raise request
        return args

    async def around_hooks(self, ctx: RunContext[Any], call: ToolCallPart, args: Args, execute: Execute) -> Any:
        """Cover what `GuardedToolset` cannot see: tools outside it, and hooks that defer a call before it."""
        if self._session.blocked:
            raise SkipToolExecution(ToolDenied(str(self._session.blocked)))
        try:
            with self._session.run.running_tool():
                if call.tool_name in self.wrapped:
                    return await execute(args)
                return await self.execute(ctx, call.tool_name, args, _tool(ctx, call.tool_name), execute)
        except (ApprovalRequired, CallDeferred) as deferral:
            if call.tool_call_id not in self._outcomes:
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
                    await _check_args(tool.args_validator_func, ctx, args)
        if not run.guards_tool(name, 'tool_result'):
            return await execute(args)
        call = replace(call, args=args)
        result = await self._screening_errors(ctx, call, execute(args))
        return await self._failing(screen_result(self._session.at(ctx), call, result))

    def with_screened_validator(self, name: str, tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
        """What a tool's `args_validator` raises reaches the model just as the tool's own errors do."""
        validator = tool.args_validator_func
        if validator is None or not self._session.run.guards_tool(name, 'tool_result'):
            return tool

        async def screened(ctx: RunContext[Any], /, **args: Any) -> None:
            call = ToolCallInfo(name, args, ctx.tool_call_id or '')
            await self._screening_errors(ctx, call, _check_args(validator, ctx, args))

        return replace(tool, args_validator_func=screened)

    async def is_handed_out_as_is(self, ctx: RunContext[Any], call: ToolCallPart) -> bool:
        """Judge a deferred call ahead of time, for `run_stream`, which would hand it out without any hook."""
        assert ctx.tool_manager is not None
        validated = await ctx.tool_manager.validate_tool_call(replace(call))
        return validated.args_valid and validated.deferral is None and validated.call.args == call.args

    async def _before_deferral(
        self, ctx: RunContext[Any], call: ToolCallPart, args: Args, deferral: ApprovalRequired | CallDeferred
    ) -> Args:
        """Stop a call that the guards refuse, so that nobody is asked about it and nothing runs it."""
        info = ToolCallInfo(call.tool_name, args, call.tool_call_id)
        outcome = await self._judge(ctx, info, _tool(ctx, call.tool_name), may_reuse=True)
        is_external = isinstance(deferral, CallDeferred)
        if is_external and outcome.action == 'approve':
            outcome = outcome._replace(verdict=_CANNOT_ASK)
        if outcome.action == 'retry' and ctx.max_retries:  # An external tool has none, so it would end the run.
            raise ModelRetry(outcome.message) from None
        if outcome.refused:
            raise ToolFailed(outcome.message) from None
        if not is_external:  # The guards run again after the approval, so a replacement can wait.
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
        judged, outcome = self._outcomes.get(call.tool_call_id, (None, None))
        if outcome is None or not (may_reuse and not ctx.tool_call_approved and judged == call):
            run = self._session.at(ctx)
            outcome = await self._failing(run.tool_call(call, approved=ctx.tool_call_approved))
            if outcome.changed and not outcome.refused:
                written = self._calls.get(call.tool_call_id)
                try:
                    outcome = outcome._replace(value=_revalidated(ctx, tool, written, call.args, outcome.value))
                except ValidationError as error:
                    outcome = run.broken_schema('tool_args', error, call)
            self._outcomes[call.tool_call_id] = call, outcome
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

    session: Session
    tools: Tools

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self.tools.wrapped = set(tools)
        return {name: self.tools.with_screened_validator(name, tools[name]) for name in self.session.run.visible(tools)}

    async def call_tool(self, name: str, tool_args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        return await self.tools.execute(
            ctx, name, tool_args, tool, lambda args: self.wrapped.call_tool(name, args, ctx, tool)
        )


def _tool(ctx: RunContext[Any], name: str) -> ToolsetTool[Any]:
    assert ctx.tool_manager is not None and ctx.tool_manager.tools is not None
    return ctx.tool_manager.tools[name]


async def _check_args(validator: Callable[..., Any], ctx: RunContext[Any], args: Args) -> None:
    if inspect.isawaitable(check := validator(ctx, **args)):
        await check


def _revalidated(
    ctx: RunContext[Any], tool: Any, call: ToolCallPart | None, old: Mapping[str, Any], new: Mapping[str, Any]
) -> Args:
    """A guard's arguments, validated. Those that it left alone stay: validators may not take their own results."""
    validate: Callable[[Args], Args] = partial(
        tool.args_validator.validate_python, context=ctx.validation_context, by_name=True
    )
    kept = {name: value for name, value in old.items() if name in new and _is_same(new[name], value)}
    if len(kept) == len(old) == len(new):
        return kept
    changed = {name: value for name, value in new.items() if name not in kept}
    written = {name: value for name, value in (call.args_as_dict() if call else {}).items() if name in kept}
    try:
        validated = validate(written | changed)
    except ValidationError:  # An alias or a strict type does not fit as the model wrote it.
        validated = validate(dict(new))
    # A key that is no parameter's name is an alias, or a field of the only parameter, so it may change a kept one.
    return validated | kept if changed.keys() <= validated.keys() else validate(dict(new))


def _is_same(new: object, old: object) -> bool:
    return new is old or (type(new) is type(old) and new == old)


def _fits(ctx: RunContext[Any], name: str, args: Any) -> bool:
    validator = _tool(ctx, name).args_validator
    validate = validator.validate_json if isinstance(args, str) else validator.validate_python
    try:
        validate(args, context=ctx.validation_context)
    except (ValidationError, ModelRetry):
        return False
    return True


def _reason(outcome: Outcome) -> dict[str, Any]:
    return {'reason': outcome.message, 'guard': outcome.verdict.guard}
