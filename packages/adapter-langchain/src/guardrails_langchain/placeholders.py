"""Refusing a call that would write a placeholder over the value that it stands for.

A run may pause between the model and the tool, and the resumed run cannot tell a placeholder that was only mentioned
from one that stands for a value. So each call is also checked as soon as the model has written it, and one whose
placeholders are harmless is marked on the stored message.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, ToolCall

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun
from guardrails_langchain.history import note_messages
from guardrails_langchain.run_state import Hook

_MARK = 'guardrail_cleared_calls'
_PROVIDER_HISTORY = ('previous_response_id', 'conversation')


def note_request(run: GuardRun, request: ModelRequest[Any]) -> None:
    """What the model reads besides the messages."""
    if request.system_message:
        run.note_quoted(request.system_message.content)
    places = (
        request.model_settings,
        getattr(request.model, 'model_kwargs', None),
        getattr(request.model, 'kwargs', None),
    )
    if any(settings.get(name) for settings in places if settings for name in _PROVIDER_HISTORY):
        run.note_hidden_history()


def marked(run: GuardRun, message: Any, written: Sequence[ToolCall]) -> Any:
    """The message, with the ids of its calls that hold only harmless placeholders. `written` has them uncleaned."""
    recorded = {call['id']: call['args'] for call in message.tool_calls}
    cleared = [
        call['id']
        for call in written
        if run.holds_placeholder(recorded[call['id']])
        and not run.preview().written_back(ToolCallInfo(call['name'], call['args'], call['id'] or ''))
    ]
    metadata = message.response_metadata
    if not cleared and _MARK not in metadata:
        return message
    return message.model_copy(update={'response_metadata': metadata | {_MARK: cleared}})


def written_back(hook: Hook, call: ToolCallInfo) -> str | None:
    """What the model is told if the call must not run."""
    is_cleared = False
    if not hook.state.has_called_model:  # The run was resumed, and has not seen the conversation yet.
        note_messages(hook)
        asking = next((message for message in reversed(hook.messages) if isinstance(message, AIMessage)), None)
        is_cleared = asking is not None and call.tool_call_id in asking.response_metadata.get(_MARK, ())
    refusal = hook.run.written_back(call, resumed=is_cleared)
    return refusal.message if refusal else None
