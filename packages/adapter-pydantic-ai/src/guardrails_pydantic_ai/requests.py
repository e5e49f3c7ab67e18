"""Everything on its way to the model: the new turn, the history, and whatever joins them during the run.

Each thing is screened where it first appears, before pydantic-ai has recorded it, and is then noted as cleared.
Just before each request, anything that is not noted is screened, however it got there.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, UserPromptNode
from pydantic_ai.messages import (
    BaseToolCallPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from guardrails_core.adapter import MASK
from guardrails_pydantic_ai.content import Content
from guardrails_pydantic_ai.history import History
from guardrails_pydantic_ai.internals import given_name, set_prompt
from guardrails_pydantic_ai.prompts import Prompts, tail_of
from guardrails_pydantic_ai.results import screen_deferred_results
from guardrails_pydantic_ai.session import Session

_PROVIDER_HISTORY = ('openai_previous_response_id', 'openai_conversation_id')


class Requests:
    def __init__(self, session: Session, prompts: Prompts) -> None:
        self._session = session
        self._prompts = prompts
        self._cleared: dict[Hashable, object] = {}
        """Holds each part as well as its key, so that no id in a key is reused."""
        self._enqueued: set[str] = set()

    async def open(self, ctx: RunContext[Any], node: UserPromptNode[Any, Any]) -> UserPromptNode[Any, Any]:
        """Screen all that a run starts with."""
        messages, results = ctx.messages, node.deferred_tool_results
        tail = tail_of(messages)
        # UI adapters put the new prompt at the end of the history.
        sent = _last_prompt(messages[tail:]) if node.user_prompt is None else None
        prompt = sent.content if sent else node.user_prompt
        kept: Content | None = MASK
        try:
            if messages:
                history = await self._screen_history(ctx, skipped=sent)
                if results is not None:
                    results = await screen_deferred_results(self._session.at(ctx), history, results)
            # Calls that are waiting in the history would run before the model call, and so before a parallel verdict.
            has_calls = tail > 0 and any(isinstance(part, BaseToolCallPart) for part in messages[tail - 1].parts)
            kept = None if prompt is None else await self._prompts.judge(ctx, prompt, may_overlap=not has_calls)
        finally:
            # Also when a guard raises, since the run's span records the history.
            if sent and kept is not None:
                messages[tail:] = [_swapped(message, sent, replace(sent, content=kept)) for message in messages[tail:]]
        if kept is not None:
            self.clear([UserPromptPart(kept)])
        if node.user_prompt is not None and kept is not node.user_prompt:
            set_prompt(ctx, kept)
            node = replace(node, user_prompt=kept)
        return node if results is node.deferred_tool_results else replace(node, deferred_tool_results=results)

    def clear(self, parts: Iterable[Any]) -> None:
        self._cleared.update((_key(part), part) for part in parts)

    async def screen_enqueued(self, ctx: RunContext[Any]) -> None:
        for pending in list(ctx.pending_messages or ()):
            if pending.enqueue_id not in self._enqueued:
                self._enqueued.add(pending.enqueue_id)
                pending.messages = await self._added(ctx, pending.messages, is_enqueued=True)

    async def screen_request(self, ctx: RunContext[Any], request: ModelRequestContext) -> None:
        """The last look before a model call."""
        if any(_is_stored_turn((request.model_settings or {}).get(name)) for name in _PROVIDER_HISTORY):
            self._session.run.note_hidden_history()
        if instructions := getattr(request.messages[-1], 'instructions', None) if request.messages else None:
            self._session.run.note_quoted(instructions)
        try:
            screened = await self._added(ctx, request.messages, is_enqueued=False)
        except BaseException:
            self._mask_new_prompts(ctx.messages)
            self._mask_new_prompts(request.messages)
            raise
        if screened is not request.messages:
            parts = zip(request.messages, screened, strict=True)
            swaps = {id(old): new for old, new in parts if new is not old}
            ctx.messages[:] = [swaps.get(id(message), message) for message in ctx.messages]
            request.messages = screened
        if self._session.blocked:
            raise self._session.blocked

    async def _screen_history(self, ctx: RunContext[Any], skipped: object) -> History:
        run, messages, tail = self._session.at(ctx), ctx.messages, tail_of(ctx.messages)
        history = History(run, ctx, messages)
        settled = history.settled(tail)
        self.clear(part for index in settled for part in messages[index].parts)
        for index, message in enumerate(messages):
            if index in settled:
                continue
            try:
                unseen = index >= tail and message.run_id is None
                messages[index] = await self._old(history, message, unseen=unseen, skipped=skipped)
            except BaseException:
                # The run ends here, but its span and its captured conversation still get the rest of the history.
                self._mask_new_prompts(messages, spared=skipped, from_outside=True)
                history = History(run, ctx, messages, only_detectors=True)
                for later in range(index, len(messages)):
                    with suppress(Exception):
                        messages[later] = await self._old(history, messages[later], skipped=skipped)
                raise
        return history

    def _mask_new_prompts(
        self, messages: list[ModelMessage], *, spared: object = None, from_outside: bool = False
    ) -> None:
        """A guard has failed, so keep the prompts that have no verdict out of the run's span and captured messages."""
        for index in range(tail_of(messages), len(messages)) if self._session.run.enforces('input') else ():
            if not (from_outside and messages[index].run_id):  # Or else an earlier run has judged them.
                for part in messages[index].parts:
                    if isinstance(part, UserPromptPart) and part is not spared and _key(part) not in self._cleared:
                        messages[index] = _swapped(messages[index], part, replace(part, content=MASK))

    async def _old(self, history: History, message: Any, *, unseen: bool = False, skipped: object = None) -> Any:
        if isinstance(message, ModelResponse):
            message = await history.response(message)
        else:
            parts = [p if p is skipped else await history.request_part(p, unseen=unseen) for p in message.parts]
            message = _with_parts(message, parts)
        self.clear(part for part in message.parts if part is not skipped)
        return message

    async def _added(self, ctx: RunContext[Any], messages: list[ModelMessage], *, is_enqueued: bool) -> Any:
        """`messages` with what is not yet cleared screened. Prompts that await an answer count as new input."""
        screened, history, tail = messages, None, tail_of(messages)
        for index, message in enumerate(messages):
            if not is_enqueued and all(_key(part) in self._cleared for part in message.parts):
                continue
            history = history or History(self._session.at(ctx), ctx, messages)
            if isinstance(message, ModelResponse):
                new = await self._old(history, message)
            else:
                new = await self._request(ctx, history, message, is_enqueued=is_enqueued, is_new=index >= tail)
            if new is not message:
                screened = list(messages) if screened is messages else screened
                screened[index] = new
        return screened

    async def _request(
        self, ctx: RunContext[Any], history: History, request: ModelRequest, *, is_enqueued: bool, is_new: bool
    ) -> Any:
        parts = []
        for part in request.parts:
            if is_enqueued or _key(part) not in self._cleared:
                if is_new and isinstance(part, UserPromptPart):
                    kept = await self._prompts.judge(ctx, part.content)
                    part = part if kept is part.content else replace(part, content=kept)
                else:
                    part = await history.request_part(part, unseen=is_enqueued)
            parts.append(part)
        self.clear(parts)
        return _with_parts(request, parts)


def _is_stored_turn(setting: object) -> bool:
    return setting not in (None, 'auto')  # With `auto`, the earlier turns are in the history too.


def _last_prompt(requests: list[ModelMessage]) -> UserPromptPart | None:
    for request in reversed(requests):
        # In an earlier run's request, what follows a tool's result is from that tool.
        if request.run_id is None or not any(isinstance(part, ToolReturnPart) for part in request.parts):
            for part in reversed(request.parts):
                if isinstance(part, UserPromptPart):
                    return part
    return None


def _key(part: Any) -> Hashable:
    """What a part says. It is the same for a copy, where that is cheap to tell."""
    content = part.args if isinstance(part, BaseToolCallPart) else getattr(part, 'content', None)
    if type(content) is str:
        return part.part_kind, content
    if isinstance(part, UserPromptPart):
        return tuple(item if isinstance(item, str) else (_payload(item), given_name(item)) for item in part.content)
    return id(content)


def _payload(item: Any) -> Hashable:
    payload: str | bytes | None = getattr(item, 'content', None) or getattr(item, 'data', None)
    return payload if isinstance(payload, str | bytes | None) else id(payload)


def _with_parts(message: Any, parts: list[Any]) -> Any:
    is_same = all(new is old for new, old in zip(parts, message.parts, strict=True))
    return message if is_same else replace(message, parts=parts)


def _swapped(message: Any, old: object, new: object) -> Any:
    return _with_parts(message, [new if part is old else part for part in message.parts])
