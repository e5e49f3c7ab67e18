"""Cleaning a response's stream events.

Text deltas go out as the detectors release them. Every other event that repeats an item's text waits for the finished
item, and is then rewritten from the cleaned one.
"""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from guardrails_core import GuardedStream
from guardrails_openai_agents.responses import Screen, part_text

# By event family: the item's field that holds the text, and the event's field that says which part it is.
_FAMILIES = {
    'output_text': ('content', 'content_index'),
    'refusal': ('content', 'content_index'),
    'content_part': ('content', 'content_index'),
    'reasoning_text': ('content', 'content_index'),
    'reasoning_summary_text': ('summary', 'summary_index'),
    'reasoning_summary_part': ('summary', 'summary_index'),
    'function_call_arguments': ('arguments', None),
    'custom_tool_call_input': ('input', None),
}


class _Placed(NamedTuple):
    """An event, with the position of its item in the response and of its part in that item."""

    event: Any
    item: int
    part: int


class _Positions:
    """Some servers, such as llama.cpp, send no indexes. Items and parts are then counted as they are announced."""

    def __init__(self) -> None:
        self._by_id: dict[str, int] = {}
        self._last = -1
        self._parts: Counter[tuple[int, str]] = Counter()

    def of(self, event: Any) -> _Placed:
        item = getattr(event, 'output_index', None)
        if item is None:
            item = self._item(event)
        family, step = _family_and_step(event.type)
        field, position = _FAMILIES.get(family, ('', None))
        part = getattr(event, position, None) if position else 0
        if part is None:
            self._parts[item, field] += step == 'added'
            part = max(self._parts[item, field] - 1, 0)
        return _Placed(event, item, part)

    def _item(self, event: Any) -> int:
        if not event.type.startswith('response.output_item.'):
            return self._by_id.get(getattr(event, 'item_id', ''), max(self._last, 0))
        ids = [each for key in ('call_id', 'id') if (each := getattr(event.item, key, None))]
        if event.type.endswith('.added'):
            self._last += 1
            self._by_id.update(dict.fromkeys(ids, self._last))
        return next((self._by_id[each] for each in ids if each in self._by_id), max(self._last, 0))


@dataclasses.dataclass
class _Live:
    """A text that is being shown as it arrives."""

    stream: GuardedStream
    last_delta: Any
    raw: list[str] = dataclasses.field(default_factory=list)
    shown: list[str] = dataclasses.field(default_factory=list)
    is_over: bool = False

    def feed(self, delta: Any) -> str:
        if self.is_over:  # Anything more comes from the cleaned item.
            return ''
        self.last_delta = delta
        self.raw.append(delta.delta)
        self.shown.append(self.stream.feed(delta.delta))
        return self.shown[-1]


class Events:
    """The events of one response, but for the last. `feed` and `finish` give those that may be shown."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._guards_text = screen.cleans_text or screen.holds_answer
        self._guards_calls = screen.scope.cleans_calls
        self._positions = _Positions()
        self._held: list[_Placed] = []
        """Every event, while the answer waits for a verdict."""
        self._waiting: defaultdict[int, list[_Placed]] = defaultdict(list)
        self._live: dict[tuple[int, str], _Live] = {}
        self._finished: list[_Placed] = []

    def items(self, *, by_position: bool) -> list[Any]:
        """The finished items, raw, in the order of their arrival or of their positions."""
        finished = sorted(self._finished, key=lambda done: done.item) if by_position else self._finished
        return [done.event.item for done in finished]

    async def feed(self, event: Any) -> list[Any]:
        if not hasattr(event, 'type'):  # The SDK passes it on unread, but there is no telling where its text is.
            return [] if self._guards_text or self._guards_calls else [event]
        if event.type in ('error', 'response.error'):
            return [event]
        if not event.type.endswith('.delta'):
            # The Chat Completions model goes on to write raw text into objects that it has already sent.
            event = event.model_copy(deep=True)
        placed = self._positions.of(event)
        if event.type == 'response.output_item.done':
            self._finished.append(placed)
        if self._screen.holds_answer:
            self._held.append(placed)
            return []
        if event.type == 'response.output_item.done':
            cleaned = await self._screen.item(event.item)
            return [*self._release(placed.item, event.item, cleaned), _with(event, item=cleaned)]
        if event.type == 'response.output_item.added' and event.item.type != 'reasoning':
            return [*await self._end_thinking(), *self._pass(placed, live=True)]
        return self._pass(placed, live=True)

    async def _end_thinking(self) -> list[Any]:
        """Chat Completions finishes its items last, so the end of the thinking would come after the answer."""
        events = []
        for live in self._live.values():
            if 'reasoning' in live.last_delta.type and not live.is_over:
                live.is_over = True
                outcome = await self._screen.speech.preview().model_text(''.join(live.raw))
                if not outcome.refused and (rest := outcome.value[sum(map(len, live.shown)) :]):
                    live.shown.append(rest)
                    events.append(_with_text(live.last_delta, rest))
        return events

    def finish(self, raw: Sequence[Any], cleaned: Sequence[Any]) -> list[Any]:
        """The events that are still held, now that the whole response has passed."""
        events: list[Any] = []
        pairs = dict(enumerate(zip(raw, cleaned, strict=True)))
        for placed in self._held:
            event = placed.event
            if event.type != 'response.output_item.done':
                events += self._pass(placed, live=False)
                continue
            same = (pair for pair in pairs.values() if pair[0] == event.item)
            pair = next(same, pairs.get(placed.item))
            if pair and pair[0].type == event.item.type:
                events += [*self._release(placed.item, *pair), _with(event, item=pair[1])]
            elif event.item.type not in ('message', 'reasoning'):  # The SDK checks that no call has gone missing.
                events.append(self._emptied(event))
        self._held = []
        for index in list(self._waiting.keys() | {index for index, _ in self._live}):
            events += self._release(index, *pairs[index]) if index in pairs else ()
        if all(isinstance(getattr(event, 'sequence_number', None), int) for event in events):
            events.sort(key=lambda event: event.sequence_number)
        return events

    def _pass(self, placed: _Placed, *, live: bool) -> list[Any]:
        event = placed.event
        family, step = _family_and_step(event.type)
        if family == 'output_item':
            return [self._emptied(event)]
        if family not in _FAMILIES and getattr(getattr(event, 'response', None), 'output', None):
            return [_with(event, response=event.response.model_copy(update={'output': []}))]
        if family == 'audio' and self._guards_text:  # Speech is in no item, so no guard would see it.
            return []
        if family not in _FAMILIES:
            return [event]
        field, position = _FAMILIES[family]
        if not (self._guards_text if position else self._guards_calls):
            return [event]
        if step == 'added':
            return [_with_text(event, '')]
        # JSON is scanned decoded, which takes all of it.
        if step != 'delta' or not (live and position) or (self._screen.is_typed and family == 'output_text'):
            self._waiting[placed.item].append(placed)
            return []
        # An item's parts are one run of text. What this stream still holds at the end comes from the cleaned item.
        key = (placed.item, field)
        if key not in self._live:
            self._live[key] = _Live(self._screen.speech.stream(), event)
        text = self._live[key].feed(event)
        return [_with_text(event, text)] if text else []

    def _emptied(self, event: Any) -> Any:
        """An item's first event, which some providers send with its text already in it."""
        item = event.item
        if item.type in ('message', 'reasoning') and self._guards_text:
            empty: dict[str, Any] = {'content': [], 'summary': [], 'encrypted_content': None}
        elif item.type in ('function_call', 'custom_tool_call') and self._guards_calls:
            empty = {'arguments': '', 'input': ''}
        else:
            return event
        changes = {key: value for key, value in empty.items() if getattr(item, key, None)}
        return _with(event, item=_with(item, **changes))

    def _release(self, index: int, raw: Any, cleaned: Any) -> Iterator[Any]:
        """An item's waiting events, and any of its text that has not been shown yet."""
        waiting = self._waiting.pop(index, [])
        for field in ('summary', 'content', 'arguments', 'input'):
            events = [each for each in waiting if _FAMILIES[each.event.type.split('.')[1]][0] == field]
            deltas = [event for event, _, _ in events if event.type.endswith('.delta')]
            live = self._live.pop((index, field), None)
            if not (events or live):
                continue
            value = getattr(cleaned, field, None) or ''
            texts = [value] if isinstance(value, str) else [part_text(part) for part in value]
            whole, shown = ''.join(texts), ''.join(live.shown if live else ())
            is_intact = cleaned is raw and (not deltas or ''.join(event.delta for event in deltas) == whole)
            if (live or (deltas and not is_intact)) and whole != shown and whole.startswith(shown):
                yield _with_text(live.last_delta if live else deltas[0], whole[len(shown) :])
            for event, _, part in events:
                if event.type.endswith('.done'):
                    if cleaned is not raw and event.type == 'response.content_part.done' and part < len(texts):
                        yield _with(event, part=value[part])  # It has citations too.
                    else:
                        yield _with_text(event, texts[part] if part < len(texts) else '')
                elif is_intact:
                    yield event


@lru_cache(256)
def _family_and_step(kind: str) -> tuple[str, str]:
    family, _, step = kind.removeprefix('response.').partition('.')
    return family, step


def _with(thing: Any, **changes: Any) -> Any:
    is_same = all(getattr(thing, key) is value for key, value in changes.items())
    return thing if is_same else thing.model_copy(update=changes)


def _with_text(holder: Any, text: str) -> Any:
    """An event or a part with other text, wherever it keeps it."""
    # Deltas come first, since most events are, and pydantic is slow to say that a field is missing.
    key = next(key for key in ('delta', 'part', 'text', 'refusal', 'arguments', 'input') if hasattr(holder, key))
    if key == 'part':
        return _with(holder, part=_with_text(holder.part, text))
    if text and getattr(holder, key) == text:
        return holder
    fields = vars(holder) | (holder.model_extra or {})
    stale: dict[str, Any] = {name: [] for name in ('logprobs', 'annotations') if fields.get(name)}
    return _with(holder, **{key: text}, **stale)
