"""Judging a new prompt: the guards that come first, and those that run beside the model call."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, ModelRequest, UserPromptPart

from guardrails_core import InputBlocked
from guardrails_core.adapter import MASK, GuardRun, unpacked
from guardrails_pydantic_ai.content import Content, to_judge, with_clean_names
from guardrails_pydantic_ai.session import Session


class Prompts:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._overlapped: Content | None = None
        """The prompt that parallel guards will judge beside the first model call."""
        self._passed: Callable[[], Awaitable[None]] | None = None

    async def judge(self, ctx: RunContext[Any], content: Content, *, may_overlap: bool = False) -> Content:
        """What may be kept of a prompt. Unless it `may_overlap`, the parallel guards are awaited too."""
        if not self._session.guards.input:
            return content
        await self.passed()
        run = self._session.at(ctx)
        content = await with_clean_names(run, 'input', content)
        outcome = await run.input(to_judge(content))
        content = unpacked(outcome.value) if outcome.changed else content
        blocked = InputBlocked(outcome.message, verdict=outcome.verdict) if outcome.refused else None
        if run.needs_overlap and may_overlap:
            self._overlapped = content
        elif run.needs_overlap and not blocked:
            blocked = await _parallel_block(run)
        self._session.blocked = self._session.blocked or blocked
        return MASK if blocked else content

    @asynccontextmanager
    async def overlap(self, ctx: RunContext[Any]) -> AsyncIterator[None]:
        """Run the parallel guards beside the body, and take the prompt out of the history unless it passes."""
        recorded = ctx.messages[tail_of(ctx.messages) :]
        others = [part.content for part in _prompts_in(recorded) if part.content != self._overlapped]
        run = self._session.at(ctx)
        try:
            if self._session.blocked:
                raise self._session.blocked
            async with run.overlap() as self._passed:
                yield
        finally:
            self._passed = None
            if run.needs_overlap:
                # A history processor may have made a new version of the prompt by now, so all but the others go.
                for request in (*recorded, *ctx.messages[tail_of(ctx.messages) :]):
                    _withdraw(request, [part for part in _prompts_in([request]) if part.content not in others])

    async def passed(self) -> None:
        """Wait for the parallel guards. If they block, the waiting task is cancelled."""
        if self._passed is not None:
            await self._passed()


def tail_of(messages: list[ModelMessage]) -> int:
    """Where the requests that have no response begin."""
    index = len(messages)
    while index and isinstance(messages[index - 1], ModelRequest):
        index -= 1
    return index


async def _parallel_block(run: GuardRun) -> InputBlocked | None:
    try:
        async with run.overlap():
            return None
    except InputBlocked as blocked:
        if blocked.verdict is None:  # A guard raised it, to fail the run.
            raise
        return blocked


def _prompts_in(messages: list[ModelMessage]) -> list[UserPromptPart]:
    return [part for message in messages for part in message.parts if isinstance(part, UserPromptPart)]


def _withdraw(request: Any, prompts: list[UserPromptPart]) -> None:
    # In place, because the run has recorded this object in more than its history.
    if prompts:
        request.parts = [replace(part, content=MASK) if part in prompts else part for part in request.parts]
        request.instructions = None  # They may quote the prompt.
