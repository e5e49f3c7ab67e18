"""Attached files: their names, which the provider is sent too, and the text of those that a tool returns."""

from __future__ import annotations

import re
from operator import is_
from typing import Any

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun
from guardrails_openai_agents.items import file_text, with_file_text

_ENCODED = re.compile(r'data:[\w/.+-]+;base64,[A-Za-z0-9+/]*={0,2}|[A-Za-z0-9+/]{200,}={0,2}')


async def with_clean_files(run: GuardRun, stage: Any, content: Any, call: ToolCallInfo | None = None) -> Any:
    """A message's content or a tool's result, with its files screened. `content` itself if all are clean."""
    if not isinstance(content, list | tuple):
        return await _clean_file(run, stage, content, call) if _is_file(content) else content
    if not any(map(_is_file, content)):
        return content
    parts = [await _clean_file(run, stage, part, call) if _is_file(part) else part for part in content]
    return content if all(new is old for new, old in zip(parts, content, strict=True)) else parts


def with_intact_files(run: GuardRun, result: Any, redacted: Any) -> Any:
    """`redacted`, with the encoded files and images of `result` wherever a detector has written into their base64."""
    if redacted is result:
        return result
    if not (isinstance(result, list | tuple) and isinstance(redacted, list | tuple)):
        return _intact(run, result, redacted)
    if len(redacted) != len(result):
        return redacted
    parts = [_intact(run, old, new) for old, new in zip(result, redacted, strict=True)]
    return redacted if all(map(is_, parts, redacted)) else parts


def _intact(run: GuardRun, old: Any, new: Any) -> Any:
    if new is old or type(new) is not type(old):
        return new
    before, after = (part if isinstance(part, dict) else getattr(part, '__dict__', {}) for part in (old, new))
    key = 'file_data' if before.get('type') == 'file' else 'image_url' if before.get('type') == 'image' else None
    data = before.get(key) if key else None
    if not (isinstance(data, str) and _ENCODED.fullmatch(data) and run.holds_placeholder(after.get(key))):
        return new
    return {**new, key: data} if isinstance(new, dict) else new.model_copy(update={key: data})


def _is_file(part: Any) -> bool:
    kind = part.get('type') if isinstance(part, dict) else hasattr(part, 'file_data') and getattr(part, 'type', None)
    return kind in ('input_file', 'file')


async def _clean_file(run: GuardRun, stage: Any, part: Any, call: ToolCallInfo | None) -> Any:
    fields, changes = part if isinstance(part, dict) else vars(part), {}
    if isinstance(name := fields.get('filename'), str) and (kept := await run.file_name(stage, name, call)) != name:
        changes['filename'] = kept
    # Guards get a tool's result as it is, and a placeholder in the middle of its base64 would spoil the file.
    text = file_text(fields) if fields['type'] == 'file' and isinstance(fields.get('file_data'), str) else None
    if text and (kept := await run.scrub(stage, text, call)) != text:
        changes['file_data'] = with_file_text(fields, kept)['file_data']
    if not changes:
        return part
    return {**part, **changes} if isinstance(part, dict) else part.model_copy(update=changes)
