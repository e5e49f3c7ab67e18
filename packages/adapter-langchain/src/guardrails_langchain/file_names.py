"""The names of attachments, which a model reads beside their content."""

from __future__ import annotations

from typing import Any

from guardrails_core import Stage, ToolCallInfo
from guardrails_core.adapter import GuardRun

_NAMES = ('filename', 'file_name', 'display_name', 'name', 'title')
_HOLDERS = ('file', 'document', 'source', 'extras', 'metadata')
"""Where a provider's format, or LangChain's own, nests the name."""


async def with_clean_names(run: GuardRun, stage: Stage, content: Any, call: ToolCallInfo | None = None) -> Any:
    """A message's content with its attachments' names screened; `content` itself if they are clean."""

    async def clean(block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        names = {key: await run.file_name(stage, block[key], call) for key in _NAMES if isinstance(block.get(key), str)}
        return block | names | {key: await clean(block[key]) for key in _HOLDERS if key in block}

    if not isinstance(content, list):
        return content
    cleaned = [await clean(block) for block in content]
    return content if cleaned == content else cleaned
