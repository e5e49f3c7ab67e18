"""The hooks of one run. Each hands over to the module that has the job."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    CallToolsNode,
    ModelRequestNode,
    RunContext,
    ToolDefinition,
    UserPromptNode,
    capture_run_messages,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapperCapability
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import AgentStreamEvent, DeferredToolResultsEvent, PartStartEvent, ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.instrumented import InstrumentedModel
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset

from guardrails_core import GuardrailUsageError, GuardSet, InputBlocked
from guardrails_pydantic_ai.answers import Answers, Handler
from guardrails_pydantic_ai.history import History
from guardrails_pydantic_ai.model import GuardedModel
from guardrails_pydantic_ai.prompts import Prompts
from guardrails_pydantic_ai.refusals import refusal_response
from guardrails_pydantic_ai.requests import Requests
from guardrails_pydantic_ai.response import ResponseScreen
from guardrails_pydantic_ai.results import screen_deferred_results
from guardrails_pydantic_ai.session import Session
from guardrails_pydantic_ai.tools import GuardedToolset, Tools

Context = RunContext[Any]

# Nearest to the model and the tools: last to see what goes in, and first to see what comes out.
INNERMOST = CapabilityOrdering(position='innermost')

# What a capability is left with when another has taken over its guards.
_NO_GUARDS = GuardSet()


@dataclass(init=False, eq=False, repr=False)
class GuardrailHooks(AbstractCapability[Any]):
    def __init__(self, guards: GuardSet, *, id: str | None) -> None:
        self.id = id
        self._guards = guards
        self.saw_request = True
        """False from the start of a step until its request gets here. It never does if a cache answers it."""
        self._is_in_node = False
        self._request_ctx: Context | None = None
        self._has_tool_guards = bool(guards.tool_args or guards.tool_result or guards.hidden_tools)
        self.session = session = Session(guards)
        self.prompts, self.tools, self.answers = Prompts(session), Tools(session), Answers(session)
        self.requests = Requests(session, self.prompts)

    def get_ordering(self) -> CapabilityOrdering:
        return INNERMOST

    # The run and its nodes

    async def before_run(self, ctx: Context) -> None:
        """One of an agent's guard capabilities takes over the others' guards, so that they form one chain."""
        team = [each for each in getattr(ctx.root_capability, 'capabilities', ()) if isinstance(each, GuardrailHooks)]
        if len(team) > 1 and any(each is self for each in team):
            # The toolsets are wrapped by now, so it has to be one that wrapped them, if any did.
            leader = max(reversed(team), key=lambda each: each._has_tool_guards)
            self.session.use(*([each._guards for each in team] if self is leader else [_NO_GUARDS]))

    async def after_run(self, ctx: Context, *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        self.session.raise_if_failed()
        if self._request_ctx is not None:  # Or else no tool has been listed.
            self.session.run.finish()
        return result

    async def wrap_node_run(self, ctx: Context, *, node: Any, handler: Handler) -> Any:
        self._is_in_node = True
        try:
            return await handler(node)
        finally:
            self._is_in_node = False

    async def before_node_run(self, ctx: Context, *, node: Any) -> Any:
        self.session.raise_if_failed()
        # Only `run_stream` calls this hook outside `wrap_node_run`.
        self.session.is_run_stream = isinstance(node, ModelRequestNode) and not self._is_in_node
        if isinstance(node, CallToolsNode) and (self.session.run.needs_overlap or self.session.blocked):
            self._require_request(ctx)
        if not isinstance(node, UserPromptNode) or self.session.guards is _NO_GUARDS:
            return node
        # The run has yet to claim the caller's capture. An agent that a guard runs would put the raw prompt in it.
        with capture_run_messages():
            return await self.requests.open(ctx, node)

    async def after_node_run(self, ctx: Context, *, node: Any, result: Any) -> Any:
        if isinstance(result, ModelRequestNode):
            self.saw_request = False
            if isinstance(node, CallToolsNode):
                self.requests.clear(result.request.parts)
        await self.requests.screen_enqueued(ctx)
        return result

    # The model

    async def wrap_model_request(self, ctx: Context, *, request_context: ModelRequestContext, handler: Handler) -> Any:
        session, self._request_ctx = self.session, ctx
        self.saw_request = True
        self.tools.next_step()
        await self.requests.screen_enqueued(ctx)
        try:
            if session.run.needs_overlap:
                async with self.prompts.overlap(ctx):
                    response = await self._response(request_context, handler)
            elif session.blocked:
                raise session.blocked
            else:
                response = await self._response(request_context, handler)
        except InputBlocked as blocked:
            parameters = request_context.model_request_parameters
            takes_text = parameters.allow_text_output and parameters.output_mode in ('text', 'tool')
            if blocked.verdict is None or not takes_text:
                session.failure = blocked
                raise
            session.blocked = blocked
            return refusal_response(blocked)
        session.raise_if_failed()
        self.requests.clear(response.parts)
        return response

    async def _response(self, request_context: ModelRequestContext, handler: Handler) -> Any:
        try:
            return await handler(request_context)
        except SkipModelRequest as skip:
            supplied = skip.response
        await self.prompts.passed()
        screen = self._screen(request_context.model_request_parameters)
        try:
            return await screen.whole(supplied, text_is_final=self.session.is_run_stream)
        except Exception as error:
            self.session.failure = error
            raise

    def was_bypassed(self, ctx: Context) -> bool:
        """Whether this step was answered further out, other than by the refusal of another guard capability."""
        return not self.saw_request and not any(
            each.saw_request and each.session.blocked for each in _hooks_in(ctx.root_capability)
        )

    def _require_request(self, ctx: Context) -> None:
        if self.was_bypassed(ctx):
            self.session.failure = GuardrailUsageError(
                "Another capability answered in the model's place, out of the guards' reach. "
                'List both it and Guardrails, unwrapped, in Agent(capabilities=[...]).'
            )
            raise self.session.failure

    async def before_model_request(self, ctx: Context, request_context: ModelRequestContext) -> ModelRequestContext:
        await self.requests.screen_enqueued(ctx)
        return request_context

    async def prepare_model_request(self, ctx: Context, request_context: ModelRequestContext) -> ModelRequestContext:
        if self.session.guards is not _NO_GUARDS:
            await self.requests.screen_request(ctx, request_context)
            request_context.model_request_parameters = self.tools.offered(request_context.model_request_parameters)
        return request_context

    def get_wrapper_model(self, model: Model) -> Model | None:
        if isinstance(model, InstrumentedModel):  # Its own span would have the raw response.
            inner = self.get_wrapper_model(model.wrapped) or model.wrapped
            is_traced = (
                self._request_ctx is not None and self._request_ctx.tracer is model.instrumentation_settings.tracer
            )
            return inner if is_traced else InstrumentedModel(inner, model.instrumentation_settings)
        return GuardedModel(model, self.session, self.prompts, self._screen) if self._screens_responses() else None

    def _screens_responses(self) -> bool:
        guards = self.session.guards
        return bool(guards.output or guards.tool_args or guards.tool_result or self.session.run.needs_overlap)

    def _screen(self, parameters: ModelRequestParameters) -> ResponseScreen:
        ctx = self._request_ctx
        assert ctx is not None
        return ResponseScreen(self.session.at(ctx), ctx, parameters, self.answers, self.tools)

    # Tools

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return GuardedToolset(toolset, self.session, self.tools) if self._has_tool_guards else None

    async def wrap_tool_validate(
        self, ctx: Context, *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Handler
    ) -> Any:
        return await self.tools.validate(ctx, call, tool_def, lambda: handler(args))

    async def wrap_tool_execute(
        self, ctx: Context, *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Handler
    ) -> Any:
        return await self.tools.around_hooks(ctx, call, args, handler)

    @property
    def has_wrap_run_event_stream(self) -> bool:
        return False  # Tool events pass through the hook in any case. `True` would make every model call a stream.

    async def wrap_run_event_stream(
        self, ctx: Context, *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterator[AgentStreamEvent]:
        """Screen what a `handle_deferred_tool_calls` hook answers. The run takes it from this event's object."""
        async for event in stream:
            if type(event) is DeferredToolResultsEvent:
                run = self.session.at(ctx)
                screened = await screen_deferred_results(run, History(run, ctx, ctx.messages), event.results)
                event.results.calls, event.results.approvals = screened.calls, screened.approvals
            elif type(event) is PartStartEvent and (self.session.blocked or self._screens_responses()):
                self._require_request(ctx)
            yield event

    # Output

    async def wrap_output_validate(
        self, ctx: Context, *, output_context: OutputContext, output: Any, handler: Handler
    ) -> Any:
        return await self.answers.validate(output_context, output, handler)

    async def wrap_output_process(
        self, ctx: Context, *, output_context: OutputContext, output: Any, handler: Handler
    ) -> Any:
        if blocked := self.session.blocked:
            if output_context.has_function or output_context.object_def:  # The answer would not be the text.
                raise blocked
            return str(blocked)
        if not self.session.guards.output:
            return await handler(output)
        return await self.answers.process(ctx, output_context, output, handler)


def _hooks_in(capability: object) -> Iterator[GuardrailHooks]:
    if isinstance(capability, GuardrailHooks):
        yield capability
    elif isinstance(capability, WrapperCapability):
        yield from _hooks_in(capability.wrapped)
    for child in getattr(capability, 'capabilities', ()):
        yield from _hooks_in(child)
