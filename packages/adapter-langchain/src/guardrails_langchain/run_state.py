"""What the hooks of one run share. LangGraph calls each in a task of its own, so it travels in the graph's state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired, Self

from langchain.agents.middleware.types import AgentState, PrivateStateAttr
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph.channels import UntrackedValue
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphBubbleUp

from guardrails_core import GuardrailUsageError
from guardrails_core.adapter import GuardRun, Outcome

RUN_KEY = 'guardrails_run'

in_sync_run = ContextVar('guardrails_langchain_in_sync_run', default=False)
"""Whether the guard at work was called by `invoke` or `stream`."""


@dataclass
class RunState:
    """It lasts for one `invoke` or `stream`. A resumed run starts with a new one."""

    run: GuardRun
    refused_prompt: Outcome | None = None
    failure: Exception | None = None
    """What a guard raised. Every later hook raises it again, so middleware that retries cannot get past it."""
    is_screened_outside: bool = False
    """Whether `with_guarded_input` has screened the input before the graph started."""
    has_judged_prompt: bool = False
    has_called_model: bool = False
    retries: list[tuple[str | None, list[BaseMessage]]] = field(default_factory=list)
    """Each refused answer with the feedback on it, and the id of the message that they follow."""
    _cleared: dict[int, BaseMessage] = field(default_factory=dict)
    """By identity, since a tool's message has no id until it is stored."""
    _cleared_ids: dict[str | None, BaseMessage] = field(default_factory=dict)

    def clear(self, *messages: BaseMessage) -> None:
        """Note that the guards have seen these, so that later model calls need not scan them again."""
        for message in messages:
            self._cleared[id(message)] = message
            if message.id:
                self._cleared_ids[message.id] = message

    def uncleared(self, messages: Sequence[BaseMessage]) -> list[int]:
        """The places of the others. Middleware may have copied a message, so an equal one counts."""
        cleared, known = self._cleared, self._cleared_ids
        return [
            index
            for index, message in enumerate(messages)
            if id(message) not in cleared and not (message.id in known and known[message.id] == message)
        ]

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure


@dataclass
class Hook:
    """One call of one hook."""

    name: str
    run: GuardRun
    state: RunState
    config: RunnableConfig
    task: Any
    """LangGraph's `ExecutionInfo`."""
    sync: bool
    messages: Sequence[BaseMessage]
    """The conversation that guards can read."""

    @contextmanager
    def judging(self) -> Iterator[None]:
        """Where guards run. What they raise is noted, and a model or graph that they call is not streamed or stored."""
        configurable = {**self.config['configurable'], CONFIG_KEY_CHECKPOINTER: None}
        token = in_sync_run.set(self.sync)
        try:
            with using({**self.config, 'callbacks': None, 'configurable': configurable}):
                yield
        except GraphBubbleUp:
            raise
        except Exception as error:
            self.state.failure = self.state.failure or error
            raise
        finally:
            in_sync_run.reset(token)


@contextmanager
def using(config: RunnableConfig | None) -> Iterator[None]:
    """Make `config` the one that models, tools and graphs inherit."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


class _Handle(str):
    """An empty string to whatever prints or serializes the state, since a `RunState` may hold removed text."""

    def __init__(self) -> None:
        states: dict[str, RunState] = {}
        self.states: Callable[[], dict[str, RunState]] = lambda: states

    def __reduce__(self) -> tuple[type[str], tuple[()]]:
        return str, ()

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _PerRun(UntrackedValue[str]):
    """A channel that holds a new handle whenever a run starts or resumes. It is never written or stored.

    A graph that was copied for one run has that run's handle here already.
    """

    def from_checkpoint(self, checkpoint: object) -> Self:
        channel = super().from_checkpoint('')
        channel.value = self.value if self.is_available() else _Handle()
        return channel

    def update(self, values: Sequence[str]) -> bool:
        return False


class GuardedState(AgentState[Any]):
    guardrails_run: NotRequired[Annotated[str, _PerRun, PrivateStateAttr]]


def state_of_run(state: Mapping[str, Any], name: str, new_run: Callable[[], GuardRun]) -> RunState:
    handle = state.get(RUN_KEY)
    if not isinstance(handle, _Handle):
        raise GuardrailUsageError(
            "The agent's state has lost its 'guardrails_run' key. Middleware that overrides the state must keep it."
        )
    states = handle.states()
    return states.get(name) or states.setdefault(name, RunState(new_run()))
