"""Stands between a model and the run's callbacks, which every stream mode, event API and tracer is built on.

It replaces the callbacks, not the model, so it holds whichever model other middleware picks. Tokens are passed on
once they are screened. The end of a call is held back until its verdict.
"""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any
from uuid import UUID

from langchain.agents.middleware import ModelRequest
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langsmith import get_tracing_context, tracing_context

from guardrails_core.adapter import MASK, complete
from guardrails_langchain.model_message import emptied, without_copies
from guardrails_langchain.recording import has_langsmith
from guardrails_langchain.responses import reportable
from guardrails_langchain.run_state import Hook, using
from guardrails_langchain.tokens import ChunkScreen, EventScreen

_HELD = ('on_llm_new_token', 'on_stream_event', 'on_llm_end', 'on_llm_error')
_TAPPED = (*_HELD, 'on_chat_model_start')


@dataclass
class _Call:
    """One model call. Middleware further in may make several in a step."""

    chunks: ChunkScreen
    events: EventScreen
    details: dict[str, Any]
    result: LLMResult | None = None


@dataclass
class Relay:
    hook: Hook
    request: ModelRequest[Any]
    _calls: dict[UUID, _Call] = field(default_factory=dict)
    _verdicts: list[tuple[BaseMessage, BaseMessage | None]] = field(default_factory=list)
    _handlers: list[Any] = field(default_factory=list)
    _tracing: dict[str, Any] | None = None
    """LangSmith's settings, if the run is traced there."""

    @contextmanager
    def installed(self, passed: Callable[[], Awaitable[None]]) -> Iterator[None]:
        """Call the model in here. Nothing is shown until `passed()` returns."""
        config = self._config(passed)
        # The spans of middleware further in would hold the raw response. The model's own is reported by `_emit`.
        untraced: dict[str, Any] = {**(self._tracing or {}), 'enabled': False}
        with using(config), tracing_context(**untraced) if self._tracing else nullcontext():
            yield

    def _config(self, passed: Callable[[], Awaitable[None]]) -> RunnableConfig:
        run, config = self.hook.run, self.hook.config
        if not (run.guards.output or run.guards.tool_args or run.needs_overlap):
            return config
        callbacks, own = config.get('callbacks'), getattr(self.request.model, 'callbacks', None)
        if not (isinstance(callbacks, BaseCallbackManager) and (callbacks.handlers or own)):
            return config
        own = own.handlers if isinstance(own, BaseCallbackManager) else own or ()
        self._handlers = [*callbacks.handlers, *(handler for handler in own if handler not in callbacks.handlers)]
        self._passed = passed
        if has_langsmith(self._handlers) and (run.enforces('output') or run.guards.tool_args):
            self._tracing = get_tracing_context()
        held = _TAPPED if self._reports_start else _HELD
        methods = {
            name: partial(_driven, getattr(self, name)) if self.hook.sync else getattr(self, name) for name in _TAPPED
        }
        handlers: list[Any] = [_Tap(methods), *(_Muted(handler, held) for handler in self._handlers)]
        callbacks = callbacks.copy()
        callbacks.set_handlers(handlers)
        return {**config, 'callbacks': callbacks}

    @property
    def _reports_start(self) -> bool:
        """Whether the start of a call goes through here too. If not, the handlers are told directly."""
        return bool(self.hook.state.retries or self._tracing)

    def note(self, raw: Sequence[BaseMessage], kept: Sequence[BaseMessage] | None) -> None:
        """Note what became of the step's messages; `None` if they were refused."""
        self._verdicts += zip_longest(raw, kept or ())

    async def release(self) -> None:
        """Report the end of each call, with what may be shown of its message."""
        for call in self._calls.values():
            if call.result is None:  # LangChain leaves a cancelled call open in the trace.
                await self._emit('on_llm_error', CancelledError(), response=LLMResult(generations=[]), **call.details)
                continue
            raw: Any = getattr(call.result.generations[0][0], 'message', None) or AIMessage('')
            known = [kept for message, kept in self._verdicts if message is raw or message.id == raw.id]
            message: Any = known[0] if known else await reportable(self.hook.run.preview(), self.request, raw)
            if message is not None and (known or message.id):
                await self._show(call, call.chunks.close(message))
                for event in call.events.close(message):
                    await self._emit('on_stream_event', event, **call.details)
            result = call.result
            if message is not raw:
                info = without_copies(result.generations[0][0].generation_info or {})
                generation = ChatGeneration(message=message or emptied(raw), generation_info=info)
                result = LLMResult(generations=[[generation]], llm_output=result.llm_output)
            # Further choices are never used, and so never judged.
            await self._emit(
                'on_llm_end', result.model_copy(update={'generations': [result.generations[0][:1]]}), **call.details
            )

    async def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **details: Any) -> None:
        self._call(details)
        if not self._reports_start:
            return
        # A refused answer is masked, and so are the results of its calls, which may quote it.
        drafts = [each for _, feedback in self.hook.state.retries for each in feedback if each.type != 'human']
        ids = {draft.id for draft in drafts} - {None}
        shown = [
            [AIMessage(MASK) if each.id in ids or each in drafts else each for each in batch] for batch in messages
        ]
        await self._emit('on_chat_model_start', serialized, shown, **details)

    async def on_llm_new_token(self, token: Any, *, chunk: Any = None, **details: Any) -> None:
        await self._passed()
        call = self._call(details)
        await self._show(call, call.chunks.feed(getattr(chunk, 'message', None) or AIMessageChunk(content=token)))

    async def on_stream_event(self, event: dict[str, Any], **details: Any) -> None:
        await self._passed()
        for screened in self._call(details).events.feed(event):
            await self._emit('on_stream_event', screened, **details)

    async def on_llm_end(self, result: LLMResult, **details: Any) -> None:
        self._call(details).result = result

    async def on_llm_error(self, error: BaseException, *, response: Any = None, **details: Any) -> None:
        self._calls.pop(details['run_id'], None)
        # `response` is the raw text so far.
        await self._emit('on_llm_error', error, response=LLMResult(generations=[]), **details)

    def _call(self, details: dict[str, Any]) -> _Call:
        if details['run_id'] not in self._calls:
            run = self.hook.run.preview()
            # JSON is scanned decoded, and a redaction may break its schema.
            holds = run.holds_output or (self.request.response_format is not None and run.cleans('output'))
            names = (getattr(tool, 'name', None) for tool in self.request.tools)
            free = {name for name in names if name and not run.cleans('tool_args', name)}
            ids = {key: details.get(key) for key in ('run_id', 'parent_run_id', 'tags')}
            self._calls[details['run_id']] = _Call(ChunkScreen(run, holds, free), EventScreen(run, holds), ids)
        return self._calls[details['run_id']]

    async def _show(self, call: _Call, chunks: Sequence[AIMessageChunk]) -> None:
        for chunk in chunks:
            await self._emit(
                'on_llm_new_token', chunk.content, chunk=ChatGenerationChunk(message=chunk), **call.details
            )

    async def _emit(self, event: str, *args: Any, **details: Any) -> None:
        unless = 'ignore_chat_model' if event == 'on_chat_model_start' else 'ignore_llm'
        with tracing_context(**self._tracing) if self._tracing else nullcontext():
            if self.hook.sync:
                handle_event(self._handlers, event, unless, *args, **details)
            else:
                await ahandle_event(self._handlers, event, unless, *args, **details)


def _driven(method: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    complete(method(*args, **kwargs))


class _Tap(BaseCallbackHandler):
    """Gets the events that the run's own handlers are kept from."""

    run_inline = True
    raise_error = True

    def __init__(self, methods: dict[str, Any]) -> None:
        vars(self).update(methods)


class _Muted:
    """A handler that misses some events. It passes for the real one, or LangChain would add it a second time."""

    def __init__(self, handler: Any, events: Sequence[str]) -> None:
        self._handler, self._events = handler, events

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._handler.__class__  # type: ignore[no-any-return]

    def __eq__(self, other: object) -> bool:
        return bool(other is self or self._handler == other)

    def __hash__(self) -> int:
        return hash(self._handler)

    def __getattr__(self, name: str) -> Any:
        return _ignore if name in self._events else getattr(self._handler, name)

    def copy_with_metadata_defaults(self, **defaults: Any) -> _Muted:
        """LangChain swaps its tracer for such a copy in each call."""
        return _Muted(self._handler.copy_with_metadata_defaults(**defaults), self._events)


def _ignore(*args: object, **kwargs: object) -> None:
    pass
