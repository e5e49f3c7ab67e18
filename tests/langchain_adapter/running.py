"""Runs an agent, sync or async, and gathers what it let out."""

import asyncio
from dataclasses import dataclass, field

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from guardrails_core import GuardSet
from guardrails_core.testing.canary import everything_in, leaks
from guardrails_langchain import Guardrails, with_guarded_input
from tests.langchain_adapter.scripted import Tracer

MODES = ['messages', 'values', 'updates', 'custom', 'checkpoints', 'tasks', 'debug', 'tools']


def guarded(model, tools=(), *, before=(), after=(), response_format=None, state_schema=None, **guards):
    """An agent with a checkpointer, and `Guardrails` between the middleware `before` and `after`."""
    agent = create_agent(
        model,
        tools,
        middleware=[*before, Guardrails(GuardSet(**guards)), *after],
        response_format=response_format,
        state_schema=state_schema,
        checkpointer=InMemorySaver(),
    )
    return with_guarded_input(agent)


@dataclass
class Thread:
    agent: object
    sync: bool
    events: list = field(default_factory=list)
    tracer: Tracer = field(default_factory=Tracer)

    @property
    def config(self):
        return {'configurable': {'thread_id': 'thread'}, 'callbacks': [self.tracer]}

    def send(self, given='hello', **options):
        """Stream one run in every mode. `given` is a prompt, a list of messages or a command."""
        if isinstance(given, str | list):
            given = {'messages': [('user', given)] if isinstance(given, str) else given}

        async def stream():
            async for event in self.agent.astream(given, self.config, stream_mode=MODES, **options):
                self.events.append(event)

        if self.sync:
            self.events.extend(self.agent.stream(given, self.config, stream_mode=MODES, **options))
        else:
            asyncio.run(stream())
        return self

    def resume(self, answer):
        return self.send(Command(resume=answer))

    @property
    def state(self):
        return self.agent.get_state(self.config)

    @property
    def messages(self):
        return self.state.values['messages']

    @property
    def tokens(self):
        return [event[0] for mode, event in self.events if mode == 'messages' and isinstance(event[0], AIMessage)]

    @property
    def leaks(self):
        """The places that hold the canary."""
        saved = [(each.checkpoint, each.pending_writes) for each in self.agent.checkpointer.list(None)]
        places = {'events': self.events, 'traces': self.tracer.recorded(), 'checkpoints': saved}
        return [place for place, seen in places.items() if leaks(everything_in(seen))]
