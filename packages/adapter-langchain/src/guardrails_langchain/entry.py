"""The input stage, run before the graph starts.

LangGraph gives a run's input to tracers, the checkpointer and the stream before it calls any middleware. So only
something outside the graph can keep a prompt out of those. The run's state is handed on, and no guard is asked twice.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar
from uuid import uuid4

from langchain_core.messages import BaseMessage, convert_to_messages, message_chunk_to_message
from langchain_core.runnables.config import RunnableConfig, ensure_config, merge_configs
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command, Overwrite, StateUpdate
from pydantic import BaseModel

from guardrails_core import GuardrailUsageError
from guardrails_core.adapter import complete
from guardrails_langchain.history import screen_history
from guardrails_langchain.middleware import Guardrails
from guardrails_langchain.prompts import screened_input
from guardrails_langchain.run_state import RUN_KEY, Hook

Agent = TypeVar('Agent', bound=CompiledStateGraph[Any, Any, Any, Any])


def with_guarded_input(agent: Agent) -> Agent:
    """A copy of `agent` whose `Guardrails` screen each run's messages before LangGraph can record them."""
    if type(agent) not in (CompiledStateGraph, _GuardedGraph) or not _guardrails_of(agent):
        raise GuardrailUsageError(
            'with_guarded_input() takes the result of create_agent(..., middleware=[Guardrails(guards)]).'
        )
    return _copied(agent, _GuardedGraph)  # type: ignore[no-any-return]


class _GuardedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """`invoke`, `batch` and the other ways to start a run go through these three."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        graph, input = complete(self._admit(input, config, options.get('context'), sync=True))
        yield from graph.stream(input, config, **options)

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._stream_with(CompiledStateGraph.astream, input, config, options)

    def astream_events(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        if options.get('version') == 'v3':
            return super().astream_events(input, config, **options)
        # The older versions put the input into their first event themselves.
        return self._stream_with(CompiledStateGraph.astream_events, input, config, options)

    async def _stream_with(
        self, method: Callable[..., Any], input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> AsyncIterator[Any]:
        graph, input = await self._admit(input, config, options.get('context'), sync=False)
        async with aclosing(method(graph, input, config, **options)) as events:
            async for event in events:
                yield event

    async def _admit(self, input: Any, config: RunnableConfig | None, context: Any, *, sync: bool) -> tuple[Any, Any]:
        """A plain graph for this one run, which knows what the guards have decided, and the input to give it."""
        channel: Any = self.channels[RUN_KEY]
        channel = channel.from_checkpoint('')
        graph = _copied(self, CompiledStateGraph, channels={**self.channels, RUN_KEY: channel})
        given, with_messages = _messages_in(input)
        resent = {message.id for message in given}
        stored = [each for each in await self._stored(config, sync=sync) if each.id not in resent] if given else []
        messages = [*stored, *given]
        for hook in self._hooks(channel.get(), config, context, sync=sync):
            hook.state.is_screened_outside = True
            if given:
                messages = await screened_input(hook, messages, start=len(stored), may_overlap=False)
                hook.state.raise_failure()
        return graph, with_messages(messages[len(stored) :]) if given else input

    # `update_state` goes through these two.
    def bulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]) -> RunnableConfig:
        return super().bulk_update_state(config, complete(self._cleaned_steps(supersteps, config, sync=True)))

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        return await super().abulk_update_state(config, await self._cleaned_steps(supersteps, config, sync=False))

    async def _cleaned_steps(self, steps: Any, config: RunnableConfig, *, sync: bool) -> list[list[StateUpdate]]:
        cleaned: list[list[StateUpdate]] = []
        for step in steps:
            cleaned.append(
                [StateUpdate(await self._cleaned(values, config, sync=sync), *rest) for values, *rest in step]
            )
        return cleaned

    async def _cleaned(self, update: Any, config: RunnableConfig, *, sync: bool) -> Any:
        """An update whose messages are screened as history is. The next run judges those that are unanswered."""
        messages, with_messages = _messages_in(update) if isinstance(update, Mapping | Command) else ([], None)
        if not (messages and with_messages):
            return update
        for hook in self._hooks(self.channels[RUN_KEY].from_checkpoint('').get(), config, None, sync=sync):  # type: ignore[union-attr]
            with hook.judging():
                messages = await screen_history(hook, messages, new=())
        return with_messages(messages)

    def _hooks(self, handle: str, config: RunnableConfig | None, context: Any, *, sync: bool) -> list[Hook]:
        state, runtime = {RUN_KEY: handle, 'messages': ()}, self._runtime(context)
        merged = ensure_config(merge_configs(self.config, config))
        return [guardrails._hook(state, runtime, merged, sync=sync) for guardrails in _guardrails_of(self)]

    async def _stored(self, config: RunnableConfig | None, *, sync: bool) -> Any:
        """The thread's messages, for guards to read. An outer run's thread is not this one's unless it is named."""
        place = {**(self.config or {}).get('configurable', {}), **(config or {}).get('configurable', {})}
        has_saver = self.checkpointer is not False and place.get(CONFIG_KEY_CHECKPOINTER, self.checkpointer)
        if not (has_saver and 'thread_id' in place):
            return ()
        address: RunnableConfig = {'configurable': place}
        return (self.get_state(address) if sync else await self.aget_state(address)).values.get('messages', ())

    def _runtime(self, context: Any) -> Runtime[Any]:
        """With the context and the store that the run will have."""
        schema = self.context_schema
        if isinstance(context, dict) and schema and (is_dataclass(schema) or issubclass(schema, BaseModel)):
            context = schema(**context)
        parent = None
        with suppress(RuntimeError, KeyError):  # Unless another graph runs this one.
            parent = get_runtime()
        return (parent or Runtime()).merge(Runtime(context=context, store=self.store))


def _messages_in(input: Any) -> tuple[list[BaseMessage], Callable[[list[BaseMessage]], Any]]:
    """The messages in a run's input, and a function that gives the same input with other messages."""
    if isinstance(input, Command):
        messages, with_messages = _messages_in(input.update)
        return messages, lambda new: replace(input, update=with_messages(new))
    if input is None:
        return [], lambda new: None
    if not isinstance(input, Mapping):
        raise GuardrailUsageError(f"Cannot screen a {type(input).__name__}. Give the agent {{'messages': [...]}}.")
    value = input.get('messages')
    is_overwrite = isinstance(value, Overwrite)
    value = value.value if isinstance(value, Overwrite) else value
    listed = value if isinstance(value, list) else [] if value is None else [value]
    messages = list(map(message_chunk_to_message, convert_to_messages(listed)))
    for message in messages:
        message.id = message.id or str(uuid4())  # As LangGraph would, but in time for a redacted copy to share it.
    return messages, lambda new: {**input, 'messages': Overwrite(new) if is_overwrite else new}


def _guardrails_of(graph: CompiledStateGraph[Any, Any, Any, Any]) -> list[Guardrails]:
    """Each is the owner of a `before_agent` node."""
    owners = (getattr(getattr(node.bound, 'func', None), '__self__', None) for node in graph.nodes.values())
    return list(dict.fromkeys(owner for owner in owners if isinstance(owner, Guardrails)))


def _copied(graph: object, kind: type, **changes: Any) -> Any:
    new: object = object.__new__(kind)
    vars(new).update(vars(graph), **changes)
    return new
