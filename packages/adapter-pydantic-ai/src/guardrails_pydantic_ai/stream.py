"""A streamed response of which only screened content can be seen, in its events and in `get()` alike.

Text is shown as the detectors' stream lets it go. A part that they must see whole waits until it has ended. Once a
part has to wait for the end of the response, so does all that follows it. What is kept in the end is always what
`ResponseScreen` makes of the whole response, as when nothing is streamed.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from datetime import datetime
from itertools import chain, count
from typing import Any

from anyio.lowlevel import checkpoint
from pydantic_ai import UsageLimitExceeded
from pydantic_ai.messages import (
    BaseToolCallPart,
    FinalResultEvent,
    ModelResponse,
    NativeToolCallPart,
    PartDeltaEvent,
    PartEndEvent,
    PartStartEvent,
    SpeechPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
    ToolCallPartDelta,
)
from pydantic_ai.models import StreamedResponse
from pydantic_ai.usage import RequestUsage

from guardrails_core import GuardedStream, ToolBlocked
from guardrails_pydantic_ai.internals import check_token_limits
from guardrails_pydantic_ai.partial import PartialJson
from guardrails_pydantic_ai.parts import Indexed, is_json, plain_details, scrubbed, with_args, with_text
from guardrails_pydantic_ai.response import ResponseScreen
from guardrails_pydantic_ai.session import Session
from guardrails_pydantic_ai.shown import Event, Shown

# A model that never waits for I/O cannot be cancelled or time out unless other tasks get a turn now and then.
_EVENTS_PER_CHECKPOINT = 32


class GuardedResponse(StreamedResponse):
    def __init__(
        self, raw: StreamedResponse, connection: AsyncExitStack, session: Session, screen: ResponseScreen
    ) -> None:
        super().__init__(raw.model_request_parameters)
        self._raw = raw
        self._connection: AsyncExitStack | None = connection
        """Holds the raw stream open. `None` once that has been read to its end."""
        self._session = session
        self._screen = screen
        self._shown = Shown()
        self._open: Indexed = {}
        """The raw parts that have begun and are not released yet."""
        self._begun: set[int] = set()
        self._free: set[int] = set()
        """The parts that no detector reads, whose events pass as they are."""
        self._live: int | None = None
        """The part that is shown as it grows: through `_text`, or through `_partial` if it is structured output."""
        self._text: GuardedStream | None = None
        self._partial: PartialJson | None = None
        self._is_stalled = session.holds_output
        """Whether everything now waits for the end of the response."""
        self._is_closed = False
        self._result: ModelResponse | None = None

    def __aiter__(self) -> AsyncIterator[Event]:
        # The raw stream has made the events that the base class would add.
        if self._event_iterator is None:
            self._event_iterator = self._get_event_iterator()
        return self._event_iterator

    async def _get_event_iterator(self) -> AsyncIterator[Event]:
        held = 0
        async with aclosing(aiter(self._raw)) as events:  # type: ignore[type-var]
            async for event in events:
                try:
                    ready = self._on_delta(event) if type(event) is PartDeltaEvent else await self._on_edge(event)
                except Exception as error:
                    self._session.failure = error
                    raise
                held += 1
                for screened in ready:
                    held = 0
                    yield screened
                if held:
                    await self._on_held(held)
        if self._is_closed:
            return  # What was held back when the reader cancelled may be the first half of a secret.
        if connection := self._connection:  # A guard may call the same model, and need this request's concurrency slot.
            self._connection = None
            await connection.aclose()
        try:
            result, ready = await self._on_finish()
        except Exception as error:
            self._session.failure = error
            raise
        for screened in ready:
            yield screened
        self._result = result

    async def _on_held(self, in_a_row: int) -> None:
        """Do for an event that is held back what pydantic-ai does for each one that reaches it."""
        try:
            check_token_limits(self._screen.ctx, self._raw)
        except UsageLimitExceeded as error:
            self._session.failure = error  # Or else a fallback would take it for the model's own failure.
            raise
        if in_a_row % _EVENTS_PER_CHECKPOINT == 0:
            await checkpoint()

    def _on_delta(self, event: PartDeltaEvent) -> Iterable[Event]:
        if event.index in self._free:
            return [event]
        text = getattr(event.delta, 'content_delta', None)
        if event.index == self._live and self._text is not None:
            self._shown.cuts[event.index].add(text or '')
            return self._shown.show(text) if text and (text := self._text.feed(text)) else []
        if event.index == self._live and self._partial is not None:
            return self._show_partial(event.index, text or getattr(event.delta, 'args_delta', None))
        if isinstance(args := getattr(event.delta, 'args_delta', None), str):
            self._shown.cuts[event.index].add(args)
        if text and event.index not in self._open:  # More text for a part that seemed to have ended.
            self._stall()
        return []

    async def _on_edge(self, event: Any) -> Iterable[Event]:
        if isinstance(event, PartStartEvent):
            return await self._on_start(event)
        is_held_json = self._text is None and len(self._shown.waiting) == 1 and not self._is_stalled
        if isinstance(event, FinalResultEvent) and self._session.is_run_stream and is_held_json:
            return self._begin_partial(event)
        is_free = isinstance(event, FinalResultEvent) or event.index in self._free
        if is_free and not self._is_stalled and not self._shown.waiting:
            return [self._shown.noted(event)]
        if is_free:
            self._shown.waiting.append(event)
            return []
        return await self._on_end(event)

    def _begin_partial(self, final: FinalResultEvent) -> Iterable[Event]:
        """From here `run_stream` reads a structured answer through `get()`, where it can be shown as it grows."""
        start: Any = self._shown.waiting.pop()
        self._live, self._partial = start.index, PartialJson(self._screen.run, self._screen.schema_of(start.part))
        is_text = isinstance(start.part, TextPart)
        yield self._shown.noted(replace(start, part=TextPart('') if is_text else replace(start.part, args='')))
        yield self._shown.noted(final)
        yield from self._show_partial(start.index, start.part.content if is_text else start.part.args)

    def _show_partial(self, index: int, chunk: object) -> Iterable[Event]:
        if not (self._partial and isinstance(chunk, str) and (so_far := self._partial.feed(chunk))):
            return []
        part = self._shown.parts[index]
        is_text = isinstance(part, TextPart)
        self._shown.parts[index] = with_text(part, so_far) if is_text else with_args(part, so_far)
        # An empty delta only prompts the reader to look again.
        return [PartDeltaEvent(index=index, delta=TextPartDelta('') if is_text else ToolCallPartDelta(args_delta=''))]

    async def _on_end(self, event: PartEndEvent) -> Iterable[Event]:
        part = self._open[event.index] = event.part
        self._partial = None
        following = event.next_part_kind if isinstance(part, TextPart) else None
        if following == 'text' and self._text is not None:  # This event may go out ahead of the next release.
            event = replace(event, part=await scrubbed(self._screen.run, part))
        self._shown.waiting.append(event)
        # Text on both sides of thinking is one answer, and the last part is released with the whole response.
        if following == 'thinking' or event.next_part_kind is None or not _is_whole(part):
            self._stall()
        return [] if following == 'text' else await self._release()

    async def _on_start(self, event: PartStartEvent) -> Iterable[Event]:
        run, part, shown = self._screen.run, event.part, self._shown
        is_again = event.index in self._begun
        self._begun.add(event.index)
        if (is_again and event.index in shown.texts) or isinstance(part, SpeechPart) or self._must_be_judged(part):
            self._stall()
        if not self._is_stalled and not shown.waiting and self._is_free(part):
            self._free.add(event.index)
            return [shown.noted(event)]
        self._open[event.index] = part
        shown.waiting.append(event)
        if isinstance(part, BaseToolCallPart) and not (self._session.holds_output or isinstance(part.args, dict)):
            shown.first_args[event.index] = part.args
        if self._is_stalled:
            return []
        if isinstance(part, ThinkingPart) or (isinstance(part, TextPart) and not self._screen.parameters.output_object):
            self._live, self._text = event.index, self._text or run.stream()
            shown.cuts[event.index].add(part.content)
            return shown.show(self._text.feed(part.content))
        # Only text and calls have an event for their end. Other parts arrive whole.
        return [] if isinstance(part, TextPart | BaseToolCallPart) else await self._release()

    async def _release(self) -> Iterable[Event]:
        if self._is_stalled:
            return []
        parts = await self._screen.clean(self._open)
        self._open, self._live, self._text = {}, None, None
        return self._shown.release(parts)

    async def _on_finish(self) -> tuple[ModelResponse, Iterable[Event]]:
        response, first = self._raw.get(), self._raw.final_result_event
        text_is_final = self._session.is_run_stream and first is not None and first.tool_name is None
        parts, hidden = await self._screen.finish(response, self._indexed(response), text_is_final=text_is_final)
        if hidden:
            self._shown.withhold(hidden)
        calls = {index: await self._judged(part) for index, part in parts.items() if self._must_be_judged(part)}
        return await self._screen.rebuilt(response, parts), self._shown.release(parts | calls)

    async def _judged(self, call: Any) -> ToolCallPart:
        shown, may_leave_as_is = await self._screen.tools.judge_ahead(self._screen.ctx, call)
        if may_leave_as_is or not self._session.is_run_stream:
            return shown
        if self._shown.has_final_result:
            reason = 'run_stream() cannot apply the verdict once it has begun an answer. Use run_stream_events().'
            raise ToolBlocked(call.tool_name, reason)
        self._shown.withhold(set())
        return shown

    def _must_be_judged(self, part: object) -> bool:
        """Whether this is a call that the reader could act on before the hooks have seen it."""
        tool = self._screen.parameters.tool_defs.get(part.tool_name) if isinstance(part, ToolCallPart) else None
        if tool is None or not tool.defer:
            return False
        return self._session.is_run_stream or (tool.kind == 'external' and self._screen.run.may_defer(tool.name))

    def _is_free(self, part: object) -> bool:
        run = self._screen.run
        if isinstance(part, BaseToolCallPart) and not self._screen.is_output_tool(part.tool_name):
            return not run.cleans('tool_args', part.tool_name)
        return isinstance(part, TextPart | ThinkingPart | ToolCallPart) and not run.cleans('output')

    def _stall(self) -> None:
        self._is_stalled, self._live, self._text = True, None, None

    def _indexed(self, response: ModelResponse) -> Indexed:
        # The events' indexes skip a call that never got a name, and a model may add parts that had no event.
        indexes = sorted(self._begun)
        return dict(zip(chain(indexes, count(max(indexes, default=-1) + 1)), response.parts, strict=False))

    def get(self) -> ModelResponse:
        response = self._raw.get()
        if self._result is not None:
            return replace(response, parts=self._result.parts, provider_details=self._result.provider_details)
        free = {index: part for index, part in self._indexed(response).items() if index in self._free}
        shown = self._shown.snapshot() | free
        parts = [shown[index] for index in sorted(shown)]
        if response.parts and not parts:  # pydantic-ai counts an interrupted request only if it has a part.
            parts = [TextPart('')]
        state = 'incomplete' if response.state == 'complete' else response.state
        # A provider's model reads from the details whether there is a job to cancel, and what the tokens cost.
        return replace(response, parts=parts, provider_details=plain_details(response), state=state)

    def _response_without_parts(self) -> ModelResponse:
        return self._raw._response_without_parts()

    async def close_stream(self) -> None:
        self._is_closed = True
        if self._connection:
            await self._raw.close_stream()

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        return self._raw.get_stream_cancel_errors()

    @property
    def usage(self) -> RequestUsage:
        return self._raw.usage

    @property
    def model_name(self) -> str:
        return self._raw.model_name

    @property
    def provider_name(self) -> str | None:
        return self._raw.provider_name

    @property
    def provider_url(self) -> str | None:
        return self._raw.provider_url

    @property
    def timestamp(self) -> datetime:
        return self._raw.timestamp


def _is_whole(part: object) -> bool:
    """False for a call whose arguments may go on, as when a model streams several calls at once."""
    if isinstance(part, NativeToolCallPart) and not part.args:
        return True  # Many have none, and the whole answer would wait behind it.
    return not isinstance(part, BaseToolCallPart) or isinstance(part.args, dict) or is_json(part.args or '')
