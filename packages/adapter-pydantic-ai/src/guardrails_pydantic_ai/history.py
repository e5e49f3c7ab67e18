"""Messages that were not made in this run: supplied history, and what is enqueued or added by a processor."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    CompactionPart,
    DataCapabilityPart,
    ModelMessage,
    ModelResponse,
    RetryFeedbackPart,
    RetryPromptPart,
    SpeechPart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from guardrails_core import Stage, ToolCallInfo
from guardrails_core.adapter import MASK, GuardRun, unpacked
from guardrails_pydantic_ai.content import to_judge, with_clean_names
from guardrails_pydantic_ai.internals import Reader, readers
from guardrails_pydantic_ai.parts import (
    as_run,
    call_info,
    groups,
    is_same,
    replayable,
    scrubbed,
    text_of,
    with_args,
    with_run,
    with_text,
)


class History:
    """Screens each part by its own stage. A clean part comes back as it is, and a refused one as a placeholder."""

    def __init__(
        self, run: GuardRun, ctx: RunContext[Any], messages: list[ModelMessage], *, only_detectors: bool = False
    ) -> None:
        self._run = run
        self._ctx = ctx
        self._messages = messages
        self._only_detectors = only_detectors
        self._known_readers: dict[str | None, Reader] | None = None
        self._known_calls: dict[str, ToolCallPart] | None = None

    def settled(self, end: int) -> set[int]:
        """The indexes before `end` of the plain text messages that need no closer look, which is usually most."""
        texts: dict[Stage, dict[int, str]] = {'input': {}, 'output': {}}
        for index, message in enumerate(self._messages[:end]):
            part = message.parts[0] if len(message.parts) == 1 else None
            if type(part) is UserPromptPart and type(part.content) is str:
                texts['input'][index] = part.content
            elif type(part) is TextPart and not (part.citations or part.provider_details):
                texts['output'][index] = part.content
        kept = {stage: self._run.settled(stage, found.values()) for stage, found in texts.items()}
        return {index for stage, found in texts.items() for index, text in found.items() if text in kept[stage]}

    async def request_part(self, part: Any, *, unseen: bool) -> Any:
        """With `unseen`, every guard judges the part, and not only the detectors."""
        if isinstance(part, UserPromptPart):
            named = await with_clean_names(self._run, 'input', part.content)
            kept = await self._judged('input', content := to_judge(named), unseen=unseen)
            kept = named if kept is content else unpacked(kept)
            return part if kept is part.content else replace(part, content=kept)
        if isinstance(part, SpeechPart):
            return with_text(part, await self._judged('input', part.content, unseen=unseen))
        if isinstance(part, ToolReturnPart | RetryPromptPart) and part.tool_name:
            return await self._result(part, unseen)
        if isinstance(part, RetryFeedbackPart | RetryPromptPart):
            return await self._scrubbed('output', part)
        if isinstance(part, CompactionPart | DataCapabilityPart):
            return await self._scrubbed('input', part)
        if isinstance(part, SystemPromptPart):  # It may be a summary of earlier turns.
            self._run.note_quoted(part.content)
        return part  # System prompts and records of state are the application's own.

    async def response(self, message: ModelResponse) -> ModelResponse:
        parts: list[Any] = list(message.parts)
        for group in groups(dict(enumerate(parts))):
            for index, part in zip(group, await self._group([parts[i] for i in group], message), strict=True):
                parts[index] = await scrubbed(self._run, part)
        # Even if nothing changed here: a browser may send back thinking that was streamed before its answer changed.
        kept = replayable(parts) if len(parts) > 1 or not is_same(parts, message.parts) else parts
        return message if is_same(kept, message.parts) else replace(message, parts=kept)

    def call(self, tool_call_id: str, name: str = '') -> ToolCallInfo:
        """The call that a result answers."""
        call = self._calls.get(tool_call_id)
        return call_info(call) if call and name in ('', call.tool_name) else ToolCallInfo(name, {}, tool_call_id)

    async def _group(self, parts: list[Any], message: ModelResponse) -> list[Any]:
        run, first = self._run, parts[0]
        if isinstance(first, ToolCallPart):
            if self._is_output_tool(first.tool_name):
                return [with_args(first, await run.scrub('output', first.args, is_json=True))]
            call = ToolCallInfo(first.tool_name, {}, first.tool_call_id)
            return [with_args(first, await run.scrub('tool_args', first.args, call, is_json=True))]
        if isinstance(first, CompactionPart) and not first.content:  # Only the provider can read it.
            run.note_hidden_history()
        if text_of(first) is None:
            return parts
        text = as_run(parts)
        # A user's guard is shown only what it would have been shown when the message was new.
        is_answer = isinstance(first, TextPart) and self._answers_in_text and not message.tool_calls
        kept = await (self._judged('output', text) if is_answer else run.scrub('output', text))
        return parts if kept is text else with_run(parts, kept if isinstance(kept, str | type(text)) else MASK)

    async def _result(self, part: Any, unseen: bool) -> Any:
        if self._is_output_tool(part.tool_name):
            return await self._scrubbed('output', part)
        call = self.call(part.tool_call_id, part.tool_name)
        if getattr(part, 'outcome', None) == 'denied':  # No tool ran, so this is no tool's result.
            return await self._scrubbed('tool_result', part, call)
        content = await with_clean_names(self._run, 'tool_result', part.content, call)
        content = await self._judged('tool_result', content, call, unseen=unseen)
        part = part if content is part.content else replace(part, content=content)
        if getattr(part, 'metadata', None) is None:
            return part
        metadata = await self._run.scrub('tool_result', part.metadata, call)
        return part if metadata is part.metadata else replace(part, metadata=metadata)

    async def _judged(self, stage: Stage, value: Any, call: ToolCallInfo | None = None, *, unseen: bool = False) -> Any:
        if self._only_detectors:
            return await self._run.scrub(stage, value, call)
        return await self._run.history(stage, value, call, unseen=unseen)

    async def _scrubbed(self, stage: Stage, part: Any, call: ToolCallInfo | None = None) -> Any:
        content = await self._run.scrub(stage, part.content, call)
        return part if content is part.content else replace(part, content=content)

    def _is_output_tool(self, name: str) -> bool:
        # The default name counts too, since an earlier turn may have had another output type.
        return name.startswith('final_result') or name in self._readers

    @property
    def _answers_in_text(self) -> bool:
        return None in self._readers and not self._readers[None].is_json

    # Not `cached_property`: on Python 3.11 it holds a lock for the whole class, which a fork can leave locked.

    @property
    def _readers(self) -> dict[str | None, Reader]:
        if self._known_readers is None:
            self._known_readers = readers(self._ctx)
        return self._known_readers

    @property
    def _calls(self) -> dict[str, ToolCallPart]:
        if self._known_calls is None:
            responses = (message for message in self._messages if isinstance(message, ModelResponse))
            self._known_calls = {call.tool_call_id: call for response in responses for call in response.tool_calls}
        return self._known_calls
