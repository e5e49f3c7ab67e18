"""Where the text is in the SDK's input items."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from mimetypes import guess_type
from typing import Any

from guardrails_core import GuardrailUsageError
from guardrails_core.adapter import Parts, attachment_base64, attachment_text

Item = dict[str, Any]

CALLS = ('function_call', 'custom_tool_call')
_NO_ID = '__fake_id__'
"""The SDK's id for an item that no provider knows. It is never sent."""
_VAGUE_TYPES = ('', 'application/octet-stream', 'application/vnd.ms-excel')
"""They do not say whether a file is text. Windows gives the last to CSV files."""
_PADDING = '\0' * 16
"""It marks an archive, which may be valid UTF-8 and which a redaction would break."""


def as_items(input: str | Sequence[Any]) -> list[Item]:
    if isinstance(input, str):
        return [{'role': 'user', 'content': input}]
    if not isinstance(input, Iterable) or isinstance(input, dict):
        raise GuardrailUsageError(f'The input is a {type(input).__name__}. Pass a string or a list of input items.')
    return [item if isinstance(item, dict) else as_dict(item) for item in input]


def as_dict(item: Any) -> Item:
    if isinstance(item, dict):
        return item
    if not hasattr(item, 'model_dump'):
        raise GuardrailUsageError(f'An input item or content part is a {type(item).__name__}. Pass a dict.')
    return dict(item.model_dump(exclude_unset=True))


def unlinked(items: Sequence[Any]) -> list[Any]:
    """The items of a response whose thinking was changed, without their ids.

    The Responses API looks up the old thinking by its id, and fails if it has not stored it. It also refuses an item
    that has an id without its neighbour, so all ids go, or none if a hosted tool's call needs its own.
    """
    if any(as_dict(item).get('type', 'message') not in ('message', 'reasoning', *CALLS) for item in items):
        return list(items)
    return [_without_id(item) if as_dict(item).get('id') else item for item in items]


def _without_id(item: Any) -> Any:
    return {**item, 'id': _NO_ID} if isinstance(item, dict) else item.model_copy(update={'id': _NO_ID})


def call_arguments(item: Item) -> Item:
    """The fields in which a call of any kind of tool has what the model wrote."""
    return {key: item[key] for key in ('arguments', 'input', 'action', 'operation', 'operations') if item.get(key)}


def text_key(item: Item) -> str:
    """The key of a message's content or of a tool's output."""
    return 'content' if 'role' in item else 'output'


def readable(content: Any, kind: str = 'input_text') -> Any:
    """Content in the form that guards take. `kind` is the type of any text part that has to be added."""
    if content is None or isinstance(content, str | dict):
        return content

    def write(part: Item | None, text: str) -> Item:
        if part is None:
            return {'type': kind, 'text': text}
        if _is_file(part):
            return with_file_text(part, text)
        # Log probabilities spell out the old text, and annotations point into it.
        stale: Item = {key: [] for key in ('logprobs', 'annotations') if part.get(key)}
        return {**part, **stale, 'refusal' if 'refusal' in part else 'text': text}

    return Parts([as_dict(part) for part in content], _read, write, is_document=_is_file)


def as_messages(input: str | Sequence[Any]) -> Iterator[tuple[str, str]]:
    for item in as_items(input):
        if 'role' in item or item.get('type') in ('function_call_output', 'custom_tool_call_output'):
            content = readable(item.get(text_key(item)))
            yield item.get('role', 'tool'), content.text if isinstance(content, Parts) else str(content or '')


def all_text(input: str | Sequence[Any]) -> str | Parts:
    """Every message, tool call and tool result of the input as one value, a line apart."""
    if isinstance(input, str):
        return input
    parts: list[Item] = []
    for item in as_items(input):
        content = readable(
            item.get(text_key(item)) or item.get('arguments') or item.get('input') or item.get('summary')
        )
        if content:
            parts += [*(content.items if isinstance(content, Parts) else [{'text': str(content)}]), {}]
    return readable(parts)  # type: ignore[no-any-return]


def _read(part: Item) -> str | None:
    if _is_file(part):
        return file_text(part)
    text = part.get('text', part.get('refusal'))
    return text if isinstance(text, str) else None


def _is_file(part: Item) -> bool:
    return isinstance(part.get('file_data'), str)


def with_file_text(part: Item, text: str) -> Item:
    head, comma, _ = part['file_data'].partition(';base64,')
    return {**part, 'file_data': (head + comma if comma else '') + attachment_base64(text)}


def file_text(part: Item) -> str | None:
    head, marker, data = part['file_data'].partition(';base64,')
    kind, data = (head.removeprefix('data:'), data) if marker else ('', head)
    if kind not in _VAGUE_TYPES:
        return attachment_text(data, kind)
    if (text := attachment_text(data, guess_type(part.get('filename') or '')[0] or '')) is not None:
        return None if _PADDING in text else text
    # Names such as `.env` and `app.log` have no media type, so the content decides. A PDF can be all ASCII.
    try:
        text = attachment_text(data, 'text/plain') or ''
        text.encode()
    except ValueError:
        return None
    return None if text.startswith('%PDF') or _PADDING in text else text
