"""The tool-result stage, for everything that a LangChain tool can return."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.types import Command, Send

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import Parts, unpacked
from guardrails_langchain.content import as_content, returned
from guardrails_langchain.errors import blocked
from guardrails_langchain.file_names import with_clean_names
from guardrails_langchain.history import screen_message
from guardrails_langchain.run_state import Hook

_SAME = object()


def error_message(call: ToolCallInfo, text: str) -> ToolMessage:
    return ToolMessage(text, name=call.name, tool_call_id=call.tool_call_id, status='error')


def messages_in(result: Any, call: ToolCallInfo) -> Iterator[BaseMessage]:
    """The messages in a result that answer the call."""
    for each in result if isinstance(result, list) else [result]:
        if isinstance(each, Command) and isinstance(each.update, dict):
            yield from messages_in(each.update.get('messages'), call)
        elif isinstance(each, ToolMessage) and each.tool_call_id == call.tool_call_id:
            yield each


async def judge_result(hook: Hook, call: ToolCallInfo, result: Any, tool: BaseTool | None) -> Any:
    """The result as it may be kept, in the form that it came in. A refusal drops all of it, state updates too."""
    walk = _Walk(hook, call, is_answer=bool(tool and tool.return_direct))
    has_artifact = tool and tool.response_format == 'content_and_artifact' and isinstance(result, tuple)
    try:
        if has_artifact and len(result) == 2:
            return await walk.result(result[0]), await walk.extra(result[1])
        return await walk.result(result)
    except _Refused as refused:
        message = error_message(call, str(refused))
        return (message, None) if has_artifact else message


class _Refused(Exception):
    pass


class _Walk:
    """Every guard judges what the model will read. Detectors also clean what only travels with it."""

    def __init__(self, hook: Hook, call: ToolCallInfo, *, is_answer: bool) -> None:
        self._hook, self._call, self._is_answer = hook, call, is_answer

    async def result(self, result: Any) -> Any:
        if isinstance(result, list) and result and all(isinstance(each, Command | ToolMessage) for each in result):
            return [await self.result(each) for each in result]
        if isinstance(result, Command):
            return replace(result, update=await self._update(result.update), goto=await self._goto(result.goto))
        if isinstance(result, ToolMessage):
            content = await self._judged(result.content)
            content = result.content if content is _SAME else as_content(content)
            return result.model_copy(update={'content': content, 'artifact': await self.extra(result.artifact)})
        value = await self._judged(result)
        return result if value is _SAME else unpacked(value)

    async def extra(self, value: Any) -> Any:
        return value if value is None else await self._hook.run.scrub('tool_result', value, self._call)

    async def _judged(self, value: Any) -> Any:
        run = self._hook.run
        outcome = await run.tool_result(self._call, returned(value))
        if outcome.refused:
            raise _Refused(outcome.message)
        changed = outcome.changed
        if isinstance(parts := outcome.value, Parts):
            blocks = await with_clean_names(run, 'tool_result', parts.items, self._call)
            if blocks is not parts.items:
                outcome, changed = outcome._replace(value=replace(parts, items=blocks)), True
        if self._is_answer and run.guards.output:  # With `return_direct` the run ends on this result.
            outcome = await run.output(outcome.value)
            if outcome.refused:
                raise blocked(outcome)
        return outcome.value if changed or outcome.changed else _SAME

    async def _goto(self, target: Any) -> Any:
        if isinstance(target, list | tuple):
            return type(target)([await self._goto(each) for each in target])
        if isinstance(target, Send):
            target = copy(target)
            target.arg = await self._update(target.arg)
        return target

    async def _update(self, update: Any) -> Any:
        if not isinstance(update, dict):
            return await self.extra(update)
        rest = {key: value for key, value in update.items() if key != 'messages'}
        new = dict(zip(rest, (await self.extra(rest)).values(), strict=True))
        if 'messages' in update:
            given = update['messages']
            messages = convert_to_messages(given if isinstance(given, list) else [given])
            stored = {message.id: message for message in self._hook.messages}
            new['messages'] = [await self._message(message, stored.get(message.id)) for message in messages]
        return new

    async def _message(self, message: BaseMessage, stored: BaseMessage | None) -> Any:
        if isinstance(message, ToolMessage) and message.tool_call_id == self._call.tool_call_id:
            return await self.result(message)
        if stored == message:  # A handoff passes the whole conversation on.
            return message
        if message.content and (content := await self._judged(message.content)) is not _SAME:
            message = message.model_copy(update={'content': as_content(content)})
        return await screen_message(self._hook, [message], 0)
