"""The middleware. Each hook's work is one coroutine, which the sync hook drives without an event loop."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime

from guardrails_core import GuardSet
from guardrails_core.adapter import GuardRun, check_settings, complete
from guardrails_langchain.assembly import Assembly, per_agent
from guardrails_langchain.content import transcript
from guardrails_langchain.model_step import ModelStep
from guardrails_langchain.prompts import screen_input
from guardrails_langchain.run_state import RUN_KEY, GuardedState, Hook, state_of_run
from guardrails_langchain.tool_step import ToolStep

Request = TypeVar('Request')
Response = TypeVar('Response')

_UNKNOWN = Assembly()
_READ_CHANNELS = '__pregel_read'


class Guardrails(AgentMiddleware[Any, Any, Any]):
    """Applies a guard set to an agent made by `create_agent`.

    `retries` is how often in one run an output guard may have the model try again. `trace_content` adds verdicts'
    messages and replacements to the OpenTelemetry spans. Two of these on one agent need different `name`s.
    """

    state_schema = GuardedState

    def __init__(
        self, guards: GuardSet, *, retries: int = 2, trace_content: bool = False, name: str = 'Guardrails'
    ) -> None:
        check_settings(guards, retries=retries)
        self.guards = guards
        self.retries = retries
        self.trace_content = trace_content
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @per_agent
    def before_agent(self, state: Any, runtime: Runtime[Any], assembly: Assembly = _UNKNOWN) -> dict[str, Any] | None:
        return complete(screen_input(self._hook(state, runtime, sync=True), state['messages'], assembly))

    @per_agent
    async def abefore_agent(
        self, state: Any, runtime: Runtime[Any], assembly: Assembly = _UNKNOWN
    ) -> dict[str, Any] | None:
        return await screen_input(self._hook(state, runtime, sync=False), state['messages'], assembly)

    @per_agent
    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
        assembly: Assembly = _UNKNOWN,
    ) -> Any:
        hook = self._hook(request.state, request.runtime, sync=True)
        return complete(ModelStep(hook, _awaitable(handler), self.retries, assembly).run(request))

    # The async wrappers are not `async def`, since LangChain's tracing would then use threads, even when it is off.
    @per_agent
    def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
        assembly: Assembly = _UNKNOWN,
    ) -> Coroutine[Any, Any, Any]:
        hook = self._hook(request.state, request.runtime, sync=False)
        return ModelStep(hook, handler, self.retries, assembly).run(request)

    @per_agent
    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        hook = self._hook(request.state, request.runtime, sync=True)
        return complete(ToolStep(hook, request).run(_awaitable(handler)))

    @per_agent
    def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Coroutine[Any, Any, Any]:
        return ToolStep(self._hook(request.state, request.runtime, sync=False), request).run(handler)

    def _hook(
        self, state: Mapping[str, Any], runtime: Any, config: RunnableConfig | None = None, *, sync: bool
    ) -> Hook:
        config, runtime = config or get_config(), runtime or get_runtime()
        if RUN_KEY not in state:  # Middleware has built a request of its own, so ask the graph.
            state = config['configurable'][_READ_CHANNELS]([RUN_KEY, 'messages'])
        shared = state_of_run(state, self.name, lambda: GuardRun(self.guards, sync=sync))
        run = shared.run.at(
            deps=runtime.context,
            agent=config.get('metadata', {}).get('lc_agent_name'),
            native=runtime,
            messages=lambda: transcript(hook.messages),
            trace_content=self.trace_content,
        )
        hook: Hook = Hook(self.name, run, shared, config, runtime.execution_info, sync, state['messages'])
        return hook


def _awaitable(handler: Callable[[Request], Response]) -> Callable[[Request], Awaitable[Response]]:
    async def call(request: Request) -> Response:
        return handler(request)

    return call
