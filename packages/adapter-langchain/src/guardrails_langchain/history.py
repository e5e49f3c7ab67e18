"""Messages that did not come from this run's model or tools: supplied, stored, or added by other middleware."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from guardrails_core import Stage, ToolCallInfo
from guardrails_core.adapter import GuardRun, Parts
from guardrails_langchain.content import as_content, last_index, returned, role_of, supplied
from guardrails_langchain.file_names import with_clean_names
from guardrails_langchain.model_message import cleaned, is_only_text
from guardrails_langchain.run_state import Hook

_STAGES: dict[str, Stage] = {'assistant': 'output', 'tool': 'tool_result'}


async def screen_history(
    hook: Hook, messages: Sequence[BaseMessage], *, new: Sequence[str], start: int = 0
) -> list[BaseMessage]:
    """Each message, or a copy if it had to change. Every guard judges the unanswered ones whose role is in `new`.

    Those before `start` are only context.
    """
    screened, places = list(messages), [index for index in hook.state.uncleared(messages) if index >= start]
    if not places:
        return screened
    answered = last_index(messages, 'assistant')
    old = [index for index in places if answered is not None and index <= answered]
    settled = _settled(hook, messages, old) if old else set()
    hook.state.clear(*(messages[index] for index in settled))
    for index in places:
        if index not in settled:
            is_new = (answered is None or index > answered) and role_of(messages[index]) in new
            screened[index] = await screen_message(hook, screened, index, unseen=is_new)
            hook.state.clear(screened[index])
    return screened


def _settled(hook: Hook, messages: Sequence[Any], places: Sequence[int]) -> set[int]:
    """Those of `places` that hold plain text which needs no closer look. One pass finds most of a long history."""
    prompts, answers = {}, {}
    for index in places:
        message = messages[index]
        if message.type == 'human' and isinstance(message.content, str):
            prompts[index] = message.content
        elif message.type == 'ai' and is_only_text(message):
            answers[index] = message.content
    kept_prompts = hook.run.settled('input', prompts.values())
    kept_answers = hook.run.settled('output', answers.values())
    return {
        *(index for index, text in prompts.items() if text in kept_prompts),
        *(index for index, text in answers.items() if text in kept_answers),
    }


async def screen_message(hook: Hook, messages: Sequence[Any], index: int, *, unseen: bool = False) -> Any:
    run, message = hook.run, messages[index]
    role, fields, call = role_of(message), {}, None
    stage = _STAGES.get(role, 'input')
    if role in ('system', 'remove'):
        run.note_quoted(message.content)
        return message
    if role == 'assistant' and isinstance(message, AIMessage):
        clean = partial(run.history, 'output')
        return await cleaned(message, clean, clean, clean, partial(_old_call, run))
    if role == 'tool':
        call, value = _call_answered(messages, index), returned(message.content)
        kept = await run.history(stage, value, call, unseen=unseen)
        artifact = getattr(message, 'artifact', None)
        if artifact is not None and (scrubbed := await run.scrub('tool_result', artifact, call)) is not artifact:
            fields['artifact'] = scrubbed
    else:
        value = supplied(message.content)
        kept = await run.history(stage, value, unseen=unseen)
    content = message.content if kept is value else as_content(kept)
    if isinstance(kept, Parts):
        content = await with_clean_names(run, stage, content, call)
    if content is not message.content:
        fields['content'] = content
    return message.model_copy(update=fields) if fields else message


async def _old_call(run: GuardRun, name: str, args: Any, call_id: str) -> Any:
    cleaned = await run.model_call(name, args, call_id)
    run.note_quoted(cleaned)
    return cleaned


def note_messages(hook: Hook) -> None:
    """Tell the run which placeholders the stored conversation holds, without screening it."""
    for index, message in enumerate(hook.messages):
        if (role := role_of(message)) == 'system':
            hook.run.note_quoted(message.content)
        else:
            hook.run.note_history(message.content, _call_answered(hook.messages, index) if role == 'tool' else None)


def _call_answered(messages: Sequence[Any], index: int) -> ToolCallInfo:
    """The call that a tool's message answers, or else as much as the message itself says of it."""
    call_id = getattr(messages[index], 'tool_call_id', '')
    earlier = (messages[place] for place in reversed(range(index)))
    calls = (call for message in earlier if isinstance(message, AIMessage) for call in message.tool_calls)
    call = next((call for call in calls if call['id'] == call_id), None)
    return ToolCallInfo(call['name'] if call else messages[index].name or '', call['args'] if call else {}, call_id)
