"""Refusing a call that would write a placeholder over the value that it stands for.

Other middleware may pause the run between the model and the tool, and the resumed run cannot tell a placeholder that
was only mentioned from one that stands for a value. So each call is also checked as soon as the model has written it,
and a refusal is marked on the stored message.
"""

from __future__ import annotations

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun
from guardrails_langchain.run_state import Hook

_MARK = 'guardrail_written_back'


def marked(run: GuardRun, message: BaseMessage, written: Sequence[ToolCall]) -> BaseMessage:
    """The message, with the ids of those calls that will be refused."""
    calls = (ToolCallInfo(call['name'], call['args'], call['id'] or '') for call in written)
    if not (ids := [call.tool_call_id for call in calls if run.preview().written_back(call)]):
        return message
    metadata = message.response_metadata
    return message.model_copy(update={'response_metadata': metadata | {_MARK: [*metadata.get(_MARK, ()), *ids]}})


def written_back(hook: Hook, call: ToolCallInfo) -> str | None:
    """What the model is told if the call must not run."""
    is_resumed = not (hook.state.has_called_model or hook.state.has_judged_prompt)
    is_marked = is_resumed and call.tool_call_id in _last_marks(hook.messages)
    if is_marked:  # It is checked again, since a person may have edited it.
        hook.run.note_hidden_history()
    refusal = hook.run.written_back(call, resumed=is_resumed and not is_marked)
    return refusal.message if refusal else None


def _last_marks(messages: Sequence[BaseMessage]) -> Sequence[str]:
    answers = (message for message in reversed(messages) if isinstance(message, AIMessage))
    return next((message.response_metadata.get(_MARK, ()) for message in answers), ())
