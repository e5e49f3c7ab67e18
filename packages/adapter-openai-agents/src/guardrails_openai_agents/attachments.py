"""Attached files: their names, which the provider is sent too, and the text of those that a tool returns."""

from __future__ import annotations

from typing import Any

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun
from guardrails_openai_agents.items import file_text, with_file_text


async def with_clean_files(run: GuardRun, stage: Any, content: Any, call: ToolCallInfo | None = None) -> Any:
    """A message's content or a tool's result, with its files screened. `content` itself if all are clean."""
    if not isinstance(content, list | tuple):
        return await _clean_file(run, stage, content, call) if _is_file(content) else content
    if not any(map(_is_file, content)):
        return content
    parts = [await _clean_file(run, stage, part, call) if _is_file(part) else part for part in content]
    return content if all(new is old for new, old in zip(parts, content, strict=True)) else parts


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
