"""Cleaning the items of a model's response."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from guardrails_core import OutputBlocked
from guardrails_core.adapter import MASK, GuardRun, Outcome, Parts
from guardrails_openai_agents import internals
from guardrails_openai_agents.answers import is_typed, judge_text
from guardrails_openai_agents.arguments import clean_call, well_formed
from guardrails_openai_agents.items import CALLS
from guardrails_openai_agents.native_tools import refused_native_calls
from guardrails_openai_agents.proxy import original
from guardrails_openai_agents.scope import Scope
from guardrails_openai_agents.sdk import CAI

_OTHER_LOCAL_WORK = ('computer_call', 'local_shell_call', 'shell_call', 'apply_patch_call', 'mcp_approval_request')


class Screened(NamedTuple):
    output: list[Any]
    retry: Outcome | None = None
    """Set if a guard wants another answer. Its value is the draft, which only the model may see."""


class Screen:
    """The guards' work on one response."""

    def __init__(self, scope: Scope, schema: Any, tools: Sequence[Any], *, streamed: bool) -> None:
        self.scope = scope
        self.run = scope.run
        self.speech: GuardRun = scope.speech if streamed else self.run
        self.cleans_text = self.speech.cleans('output')
        self.is_typed = is_typed(schema)
        self.holds_answer = scope.tool is None and self.run.holds_output
        self._schema, self._streamed = schema, streamed
        self._tools = tools
        self._done: list[tuple[Any, Any]] = []

    async def item(self, item: Any) -> Any:
        """`item` itself if the detectors leave it alone, or else a cleaned copy. Each is scanned only once."""
        for raw, cleaned in self._done:
            if raw is item or (self._streamed and raw == item):  # A stream repeats its items at the end.
                return item if cleaned is raw else cleaned
        kind, cleaned = getattr(item, 'type', None), item
        if kind in CALLS:
            cleaned = await self._call(item)
        elif kind == 'message' and self.cleans_text:
            cleaned = await self._citations(await self._message(item))
        elif kind == 'reasoning' and self.cleans_text:
            cleaned = await self._reasoning(item)
        self._done.append((item, cleaned))
        return cleaned

    async def response(self, raw: Sequence[Any], *, ends_turn: bool) -> Screened:
        """Clean every item, and judge the answer if there is one. Raises `OutputBlocked`."""
        index = self._answer_index(raw) if ends_turn else None
        try:
            output = [
                await (self._citations if at == index and self._is_whole(item) else self.item)(item)
                for at, item in enumerate(raw)
            ]
        except OutputBlocked as error:
            if error.verdict and error.verdict.action == 'retry' and (self.holds_answer or not self._streamed):
                return Screened([], Outcome('output', error.verdict, ''))
            raise
        if self.holds_answer:
            output = [item if at == index else await self._aside(item) for at, item in enumerate(output)]
        self.scope.calls = [item for item in output if getattr(item, 'type', None) == 'function_call']
        self.scope.refusals = refused_native_calls(self.run, self._tools, output)
        if index is None:
            return Screened(output)
        # What the detectors reported of other texts must not stand in for their verdict on this one.
        run = self.scope.fresh_run() if self._is_whole(raw[index]) else self.run
        outcome = await judge_text(self.scope, run, text_of(output[index]), text_of(raw[index]), self._schema)
        if outcome is None:  # The SDK will fail on it, and no guard that needs the whole answer has seen it.
            if self.holds_answer:
                self.scope.invalid_answer, output[index] = output[index], with_text(output[index], MASK)
        elif outcome.action == 'retry':
            draft = await self.run.preview().model_text(outcome.value)
            return Screened([], outcome._replace(value='' if draft.refused else draft.value))
        elif outcome.refused:
            raise outcome.error()
        elif outcome.changed:
            if await self._is_users_change(output[index], outcome.value):
                # The words around an answer are likely to say what the user's guard has just taken out of it.
                output = list(map(_wordless, output))
            output[index] = with_text(output[index], outcome.value)
        return Screened(output)

    async def unfinished(self, raw: Sequence[Any]) -> list[Any]:
        """The items of a response that failed or was cut short, without any text that would need a verdict."""
        output = [await self.item(item) for item in raw]
        if not self.holds_answer:
            return output
        return [with_text(item, '') if item.type == 'message' else await self._aside(item) for item in output]

    async def _aside(self, item: Any) -> Any:
        if item.type == 'message':
            text = ''.join(map(part_text, item.content))
        elif item.type == 'reasoning':
            text = '\n'.join(part.text for key in ('summary', 'content') for part in getattr(item, key, None) or ())
        else:
            return item
        return item if await self.run.aside(text) is text else _wordless(item)

    async def _is_users_change(self, answer: Any, text: str) -> bool:
        """Whether `text` is more than the detectors alone make of the answer."""
        return self.holds_answer and (await self.run.preview().model_text(text_of(answer))).value != text

    def _is_whole(self, answer: Any) -> bool:
        """Whether the chain will see all of it before any is shown, so that detectors can wait their turn."""
        is_plain = not self.is_typed and [part.type for part in answer.content] == ['output_text']
        return is_plain and (self.holds_answer or not self._streamed)

    def _answer_index(self, output: Sequence[Any]) -> int | None:
        kinds = [getattr(item, 'type', None) for item in output]
        if self.scope.tool is not None or not self.run.guards.output or 'message' not in kinds:
            return None
        index = len(kinds) - 1 - kinds[::-1].index('message')
        served = {getattr(item, 'call_id', None) for item in output if item.type.endswith('_output')}
        goes_on = any(
            item.type in CALLS + _OTHER_LOCAL_WORK and getattr(item, 'call_id', '') not in served for item in output
        )
        # CAI ends the run on typed output even beside a tool call.
        if goes_on and not (self.scope.job.sdk is CAI and self.is_typed and _validates(self._schema, output[index])):
            return None
        is_refusal = any(part.type == 'refusal' for part in output[index].content)
        return None if (is_refusal or self.is_typed) and not text_of(output[index]) else index

    async def _call(self, item: Any) -> Any:
        tool = next((tool for tool in self._tools if tool.name == item.name), None)
        changes = await clean_call(self.run, vars(item), getattr(tool, 'params_json_schema', None))
        if changes:
            self.scope.cleaned_calls.add(item.call_id)
        is_asked_for_guards = getattr(tool, 'needs_approval', None) and not original(tool).needs_approval
        if is_asked_for_guards and item.type == 'function_call':
            changes['arguments'] = well_formed(changes.get('arguments', item.arguments))
        is_same = all(getattr(item, key) == text for key, text in changes.items())
        return item if is_same else item.model_copy(update=changes)

    async def _message(self, item: Any) -> Any:
        if self.is_typed and item.content and all(part.type == 'output_text' for part in item.content):
            outcome = await self.speech.model_json(text_of(item), self._schema.json_schema())
            if outcome.refused:
                raise outcome.error()
            return with_text(item, outcome.value) if outcome.changed else item
        content = await self._parts(item.content)
        return item if content is item.content else item.model_copy(update={'content': content})

    async def _reasoning(self, item: Any) -> Any:
        parts = {key: await self._parts(getattr(item, key, None)) for key in ('summary', 'content')}
        changes = {key: value for key, value in parts.items() if value is not getattr(item, key, None)}
        return _rethought(item, changes) if changes else item

    async def _citations(self, message: Any) -> Any:
        content = list(message.content)
        for at, part in enumerate(content):
            notes = getattr(part, 'annotations', None)
            if notes and (kept := await self.speech.scrub('output', notes)) is not notes:
                content[at] = part.model_copy(update={'annotations': kept})
        return message if content == message.content else message.model_copy(update={'content': content})

    async def _parts(self, parts: Any) -> Any:
        if not parts:
            return parts
        outcome = await self.speech.model_text(Parts(parts, part_text, _with_part_text))
        if outcome.refused:
            raise outcome.error()
        return list(outcome.value.items) if outcome.changed else parts


def _rethought(thinking: Any, changes: dict[str, Any]) -> Any:
    # Both hold the old text or its signature.
    blanks: dict[str, Any] = {'encrypted_content': None, 'provider_data': {}}
    stale = {key: blank for key, blank in blanks.items() if getattr(thinking, key, None)}
    return thinking.model_copy(update=changes | stale)


def _wordless(item: Any) -> Any:
    if item.type == 'reasoning':
        return _rethought(item, {key: [] for key in ('summary', 'content') if getattr(item, key, None)})
    return with_text(item, MASK) if item.type == 'message' else item


def _validates(schema: Any, message: Any) -> bool:
    return internals.output_problems(schema, text_of(message)) is None


def part_text(part: Any) -> str:
    return (part.refusal if part.type == 'refusal' else part.text) or ''


def text_of(message: Any) -> str:
    return ''.join(part.text or '' for part in message.content if part.type == 'output_text')


def with_text(message: Any, text: str) -> Any:
    return message.model_copy(update={'content': [_with_part_text(None, text)]})


def _with_part_text(part: Any, text: str) -> Any:
    from openai.types.responses import ResponseOutputText

    if part is None or part.type == 'output_text':
        # A new part, because log probabilities spell out the old text, and annotations point into it.
        return ResponseOutputText(type='output_text', text=text, annotations=[])
    return part.model_copy(update={'refusal' if part.type == 'refusal' else 'text': text})
