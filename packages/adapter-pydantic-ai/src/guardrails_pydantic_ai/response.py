"""One response of the model, screened before anything has seen it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelResponse, SpeechPart, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models import ModelRequestParameters

from guardrails_core import OutputBlocked
from guardrails_core.adapter import MASK, GuardRun, Outcome
from guardrails_pydantic_ai.answers import Answers
from guardrails_pydantic_ai.drafts import Draft, drafts
from guardrails_pydantic_ai.parts import (
    MASKED_ARGS,
    Indexed,
    as_run,
    groups,
    is_json,
    is_same,
    replayable,
    scrubbed,
    text_of,
    with_args,
    with_clean_details,
    with_run,
)
from guardrails_pydantic_ai.tools import Tools


@dataclass
class ResponseScreen:
    run: GuardRun
    ctx: RunContext[Any]
    parameters: ModelRequestParameters
    answers: Answers
    tools: Tools
    _done: dict[int, tuple[list[Any], list[Any]]] = field(default_factory=dict)
    """Each group of parts before and after cleaning, so that a stream does not report a finding twice."""
    _retries: dict[int, Outcome] = field(default_factory=dict)

    def is_output_tool(self, name: str) -> bool:
        return any(tool.name == name for tool in self.parameters.output_tools)

    def schema_of(self, part: object) -> Any:
        """The JSON Schema that a call's arguments, or the text, should follow."""
        if isinstance(part, ToolCallPart):
            tool = self.parameters.tool_defs.get(part.tool_name)
            return tool and tool.parameters_json_schema
        return self.parameters.output_object and self.parameters.output_object.json_schema

    async def clean(self, raw: Indexed, spared: Collection[int] = ()) -> Indexed:
        """The parts after the detectors, each at its old index. The `spared` ones keep their text or arguments."""
        parts = dict(raw)
        for group in groups(raw):
            before = [raw[index] for index in group]
            known, after = self._done.get(group[0], (None, []))
            if any(index in spared for index in group):
                after = [await scrubbed(self.run, part) for part in before]
            elif known != before:
                after = [await scrubbed(self.run, part) for part in await self._group(group, before)]
                self._done[group[0]] = before, after
            parts.update(zip(group, after, strict=True))
        return parts

    async def finish(self, response: ModelResponse, raw: Indexed, *, text_is_final: bool) -> tuple[Indexed, set[int]]:
        """The parts of a whole response after all output guards, and those of them that must not be streamed."""
        if response.state == 'suspended':  # The answer is yet to come.
            parts = await self.clean(raw)
            if not self.run.holds_output:
                return parts, set()
            return await self._with_asides_judged(raw, parts, text_is_final=True), set(raw)
        is_final = text_is_final or not response.tool_calls
        spared = await self._left_to_the_chain(raw, text_is_final=is_final)
        parts = await self.clean(raw, [index for draft in spared for index in draft.indexes])
        hidden = await self.answers.rule(self.ctx, raw, parts, self._retries, text_is_final=is_final)
        for draft in spared:
            if draft.source(parts) == draft.source(raw):  # The cause is in what validation drops, so it is still there.
                parts |= await self.clean({index: parts[index] for index in draft.indexes})
        if not self.run.holds_output:
            return parts, hidden
        if self.parameters.allow_image_output:
            await self.answers.rule_on_image(self.ctx, parts)
        return await self._with_asides_judged(raw, parts, text_is_final=is_final), hidden

    async def whole(self, response: ModelResponse, *, text_is_final: bool) -> ModelResponse:
        """A response that came in one piece, after all output guards."""
        parts, _ = await self.finish(response, dict(enumerate(response.parts)), text_is_final=text_is_final)
        return await self.rebuilt(response, parts)

    async def rebuilt(self, response: ModelResponse, parts: Indexed) -> ModelResponse:
        if not is_same(list(parts.values()), response.parts):
            # Log probabilities spell out the old text, token by token.
            details = {key: value for key, value in (response.provider_details or {}).items() if key != 'logprobs'}
            response = replace(response, parts=replayable(parts.values()), provider_details=details or None)
        return await with_clean_details(self.run, response) if response.provider_details else response

    async def _with_asides_judged(self, raw: Indexed, parts: Indexed, *, text_is_final: bool) -> Indexed:
        answers = {index for draft in self._answers(raw, text_is_final) for index in draft.indexes}
        for group in groups(parts):
            old = [parts[index] for index in group]
            if answers.isdisjoint(group) and isinstance(old[0], TextPart | ThinkingPart | SpeechPart):
                text = as_run(old)
                if (kept := await self.run.aside(text)) is not text:
                    parts.update(zip(group, with_run(old, kept), strict=True))
        return parts

    def _answers(self, raw: Indexed, text_is_final: bool) -> list[Draft]:
        return [draft for draft in drafts(self.ctx, raw) if draft.ends_run(self.ctx, raw, text_is_final=text_is_final)]

    async def _left_to_the_chain(self, raw: Indexed, *, text_is_final: bool) -> list[Draft]:
        """The answers that the detectors alone would refuse or break, though a guard listed before them may not."""
        if not self.run.may_replace_early:
            return []
        found = []
        for draft in self._answers(raw, text_is_final):
            trial = replace(self, run=self.run.preview(), _done={}, _retries={})
            if await trial._spoils(draft, {index: raw[index] for index in draft.indexes}):
                found.append(draft)
        return found

    async def _spoils(self, draft: Draft, raw: Indexed) -> bool:
        with suppress(OutputBlocked):
            parts = await self.clean(raw)
            if not self._retries and (parts == raw or draft.is_valid(parts)):
                return False
        return draft.is_valid(raw)

    async def _group(self, indexes: list[int], parts: list[Any]) -> list[Any]:
        run, first = self.run, parts[0]
        if isinstance(first, ToolCallPart):
            return [await self._call(indexes[0], first)]
        if text_of(first) is None or not run.cleans('output'):
            return parts
        if isinstance(first, TextPart) and self.parameters.output_object:
            outcome = await self._json_text(''.join(part.content for part in parts))
        else:
            outcome = await run.model_text(as_run(parts))
        if self._is_refused(indexes[-1], outcome):
            return with_run(parts, MASK)
        return with_run(parts, outcome.value) if outcome.changed else parts

    async def _call(self, index: int, call: ToolCallPart) -> Any:
        schema = self.schema_of(call)
        if self.is_output_tool(call.tool_name):
            outcome = await self.run.model_json(call.args, schema)
            return with_args(call, MASKED_ARGS if self._is_refused(index, outcome) else outcome.value)
        args = await self.run.model_call(call.tool_name, call.args, call.tool_call_id, schema)
        if args is not call.args:
            self.tools.calls[call.tool_call_id].raw_args = call.args
        return with_args(call, args)

    async def _json_text(self, text: str) -> Outcome:
        """Text that should be a JSON object, but may have a code fence or prose around it, or be prose alone."""
        start, end = text.find('{'), text.rfind('}') + 1
        if not (0 <= start < end and is_json(text[start:end])):
            return await self.run.model_text(text)
        outcomes = [
            await self.run.model_text(text[:start]),
            await self.run.model_json(text[start:end], self.schema_of(None)),
            await self.run.model_text(text[end:]),
        ]
        cleaned = ''.join(outcome.value for outcome in outcomes)
        return max(outcomes, key=lambda outcome: outcome.refused)._replace(value=cleaned, changed=cleaned != text)

    def _is_refused(self, index: int, outcome: Outcome) -> bool:
        if outcome.action == 'block':
            raise outcome.error()
        if outcome.refused:
            self._retries[index] = outcome
        return outcome.refused
