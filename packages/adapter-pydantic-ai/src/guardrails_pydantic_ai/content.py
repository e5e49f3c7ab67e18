"""What a user sends, or a tool sends in a user's place: text, or a list of texts and files."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import BinaryContent, CachePoint, TextContent, UserContent

from guardrails_core import Stage, ToolCallInfo
from guardrails_core.adapter import GuardRun, Parts, attachment_bytes, attachment_text
from guardrails_pydantic_ai.internals import given_name, renamed

Content = str | Sequence[UserContent]


def as_parts(items: Sequence[UserContent]) -> Parts:
    return Parts(items, _read, _write, is_marker=_is_cache_point, is_document=_is_file)


def to_judge(content: Content) -> str | Parts:
    return content if isinstance(content, str) else as_parts(content)


async def with_clean_names(run: GuardRun, stage: Stage, value: Any, call: ToolCallInfo | None = None) -> Any:
    """A file, a list of files or a dict of either, with the names screened. Anything else comes back as it is."""
    if type(value) is not dict:
        return await _with_clean_names(run, stage, value, call)
    changed = {
        key: new
        for key, old in value.items()
        if type(old) is not str and (new := await _with_clean_names(run, stage, old, call)) is not old
    }
    return value | changed if changed else value


async def _with_clean_names(run: GuardRun, stage: Stage, value: Any, call: ToolCallInfo | None) -> Any:
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    items = value if is_list else [value]
    files = {
        index: renamed(item, clean)
        for index, item in enumerate(items)
        if (name := given_name(item)) and (clean := await run.file_name(stage, name, call)) != name
    }
    if not files:
        return value
    return [files.get(index, item) for index, item in enumerate(items)] if is_list else files[0]


def _read(item: UserContent) -> str | None:
    if isinstance(item, BinaryContent):
        return attachment_text(item.data, item.media_type)
    if isinstance(item, TextContent):
        return item.content
    return item if isinstance(item, str) else None


def _write(item: UserContent | None, text: str) -> UserContent:
    if isinstance(item, BinaryContent):
        item = copy.copy(item)
        item.data = attachment_bytes(text)
        return item
    # A `StructuredContent` becomes plain too, since it also holds the value that the text was made from.
    return TextContent(text, metadata=item.metadata) if isinstance(item, TextContent) else text


def _is_cache_point(item: UserContent) -> bool:
    return isinstance(item, CachePoint)


def _is_file(item: UserContent) -> bool:
    return isinstance(item, BinaryContent)
