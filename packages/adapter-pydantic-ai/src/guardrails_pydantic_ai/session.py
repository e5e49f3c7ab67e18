"""What all the hooks of one run share."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from opentelemetry.trace import NoOpTracer
from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, SystemPromptPart, TextPart, ToolReturnPart, UserPromptPart

from guardrails_core import GuardSet, InputBlocked
from guardrails_core.adapter import GuardRun
from guardrails_pydantic_ai.content import as_parts


class Session:
    def __init__(self, guards: GuardSet) -> None:
        self.use(guards)
        self.blocked: InputBlocked | None = None
        """Once this is set, no model is called and no tool runs."""
        self.failure: Exception | None = None
        """What ends the run. It is kept because another capability's error hook could swallow it."""
        self.is_run_stream = False
        """`run_stream` takes the first thing that could be an answer as the answer, and cannot retry."""

    def use(self, *sets: GuardSet) -> None:
        self.run = GuardRun(*sets)
        self.guards = self.run.guards
        self.holds_output = self.run.holds_output

    @property
    def may_change_responses(self) -> bool:
        """Whether a guard could take something out of a model's response."""
        guards = (*self.guards.output, *self.guards.tool_args, *self.guards.tool_result)
        return any(guard.mode == 'enforce' for guard in guards)

    def at(self, ctx: RunContext[Any]) -> GuardRun:
        return self.run.at(
            deps=ctx.deps,
            agent=ctx.agent.name if ctx.agent else None,
            native=ctx,
            messages=partial(_conversation, ctx.messages),
            tracer=None if isinstance(ctx.tracer, NoOpTracer) else ctx.tracer,
            trace_content=ctx.trace_include_content,
        )

    def raise_if_failed(self) -> None:
        if self.failure is not None:
            raise self.failure


def _conversation(messages: list[ModelMessage]) -> Iterator[tuple[str, str]]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart):
            yield 'user', part.content if isinstance(part.content, str) else as_parts(part.content).text
        elif isinstance(part, TextPart):
            yield 'assistant', part.content
        elif isinstance(part, ToolReturnPart):
            yield 'tool', part.model_response_str(wrap_if_error=False)
        elif isinstance(part, SystemPromptPart):
            yield 'system', part.content
