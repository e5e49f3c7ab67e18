"""Reading and rewriting the parts of a model's response."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic_ai.messages import (
    BaseToolCallPart,
    CompactionPart,
    FilePart,
    ModelResponsePart,
    NativeToolCallPart,
    NativeToolReturnPart,
    SpeechPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import MASK, GuardRun, Parts
from guardrails_pydantic_ai.content import with_clean_names

Indexed = dict[int, ModelResponsePart]
"""Parts by their place in the response."""

MASKED_ARGS = f'{{"removed": "{MASK}"}}'

_BLANKS = (TextPart(''), ThinkingPart(''))
_PAIRED = (ThinkingPart, TextPart, ToolCallPart)

# Where providers put a model's words besides the parts. Other details are opaque, and a change would break them.
_WORDY_DETAILS = ('raw_content', 'refusal', 'annotations')
_LABEL_DETAILS = ('phase', 'finish_reason', 'service_tier', 'transport')


def text_of(part: ModelResponsePart) -> str | None:
    return part.content if isinstance(part, TextPart | ThinkingPart | SpeechPart | CompactionPart) else None


def with_text(part: Any, text: str) -> Any:
    """The part with other text, and without whatever would let a provider or a reader get the old text back."""
    if text == text_of(part):
        return part
    if isinstance(part, SpeechPart):
        return SpeechPart(speaker=part.speaker, transcript=text)
    if not (isinstance(part, TextPart) and text):
        return type(part)(text)
    citations = [replace(citation, anchor=None) for citation in part.citations] if part.citations else None
    details = plain_details(part)
    return TextPart(text, citations=citations, provider_details=details, provider_name=details and part.provider_name)


def plain_details(holder: Any) -> Any:
    """Those of a part's or a response's `provider_details` that cannot hold the model's words, or `None`."""
    details = (holder.provider_details or {}).items()
    return {
        key: value
        for key, value in details
        if isinstance(value, int | float | datetime) or key in _LABEL_DETAILS or key.endswith('_id')
    } or None


def with_args(part: Any, args: Any) -> Any:
    # OpenAI replays its own copy of a call that keeps its id.
    return part if args is part.args else replace(part, args=args, id=None)


def groups(parts: Mapping[int, ModelResponsePart]) -> list[list[int]]:
    """The indexes of the parts that are read as one: text with only thinking between, or any other part alone."""
    found: list[list[int]] = []
    texts: list[int] = []
    for index, part in parts.items():
        if isinstance(part, TextPart):
            if not texts:
                found.append(texts)
            texts.append(index)
        else:
            found.append([index])
            texts = texts if isinstance(part, ThinkingPart) else []
    return found


def as_run(parts: list[Any]) -> str | Parts:
    return parts[0].content if len(parts) == 1 else Parts(parts, text_of, with_text)


def with_run(parts: list[Any], run: str | Parts) -> list[Any]:
    """As many parts as before, holding the new text. Those that were merged away are left empty."""
    kept = list(run.items) if isinstance(run, Parts) else [with_text(parts[-1], run)]
    return [*(with_text(part, '') for part in parts[: len(parts) - len(kept)]), *kept]


def replayable(parts: Iterable[ModelResponsePart]) -> list[ModelResponsePart]:
    """Rewritten parts as a provider will take them back: with no blanks, and no item that has lost its partner."""
    steps: list[list[ModelResponsePart]] = []
    for part in parts:
        if not steps or (isinstance(part, ThinkingPart) and not isinstance(steps[-1][-1], ThinkingPart)):
            steps.append([])
        steps[-1].append(part)
    return [part for step in steps for part in _unpaired(step) if part not in _BLANKS]


def _unpaired(step: list[Any]) -> list[Any]:
    """OpenAI refuses a reasoning item and the items after it unless all of them have their ids, or none has."""
    if not (isinstance(step[0], ThinkingPart) and all(isinstance(part, _PAIRED) for part in step)):
        return step
    ids = [part.id for part in step]
    if all(ids) or not any(id and id.startswith(('rs_', 'msg_', 'fc_')) for id in ids):
        return step
    return [ThinkingPart(part.content) if isinstance(part, ThinkingPart) else replace(part, id=None) for part in step]


def is_same(new: Sequence[ModelResponsePart], old: Sequence[ModelResponsePart]) -> bool:
    """Like `==`, except that files with different names differ."""
    return new == old and all(one is two for one, two in zip(new, old, strict=True) if isinstance(one, FilePart))


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


async def scrubbed(run: GuardRun, part: Any) -> Any:
    """The part with detectors run on all that it holds besides the model's text and function calls."""
    if isinstance(part, NativeToolCallPart):
        part = with_args(part, await run.scrub('tool_args', part.args, call_info(part), is_json=True))
    elif isinstance(part, NativeToolReturnPart):
        content = await run.scrub('tool_result', part.content, ToolCallInfo(part.tool_name, {}, part.tool_call_id))
        part = part if content is part.content else replace(part, content=content)
    elif isinstance(part, FilePart):
        file = await with_clean_names(run, 'output', part.content)
        part = part if file is part.content else replace(part, content=file)
    elif isinstance(part, TextPart) and part.citations:
        citations = await run.scrub('output', part.citations)
        part = part if citations is part.citations else replace(part, citations=citations)
    return await with_clean_details(run, part) if part.provider_details else part


async def with_clean_details(run: GuardRun, holder: Any) -> Any:
    wordy = {key: holder.provider_details[key] for key in _WORDY_DETAILS if key in holder.provider_details}
    if not wordy or (cleaned := await run.scrub('output', wordy)) is wordy:
        return holder
    return replace(holder, provider_details=holder.provider_details | cleaned)


def call_info(call: BaseToolCallPart) -> ToolCallInfo:
    return ToolCallInfo(call.tool_name, call.args_as_dict(), call.tool_call_id)
