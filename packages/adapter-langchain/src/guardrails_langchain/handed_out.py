"""Calls that an agent with no tool node leaves for its caller to make. No tool hook sees them."""

from __future__ import annotations

from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, ToolMessage

from guardrails_core import GuardrailResult, ToolCallInfo
from guardrails_core.adapter import GuardRun, Outcome
from guardrails_langchain.model_message import edited

_CANNOT_ASK = GuardrailResult.block('This call needs approval, which cannot be sought for a tool that the caller runs.')
_SIBLING = 'This call was not made, since another one beside it was refused. Make it again.'


async def judge_calls(run: GuardRun, response: ModelResponse[Any]) -> tuple[ModelResponse[Any], Outcome | None]:
    """The response with the guards' arguments. If any call is refused, with a result for each, and that refusal."""
    messages = list(response.result)
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    place = max((index for index, message in enumerate(messages) if isinstance(message, AIMessage)), default=None)
    asking: Any = None if place is None else messages[place]
    if place is None or not asking.tool_calls:
        return response, None
    calls, refusals = [], {}
    for call in asking.tool_calls:
        if call['id'] not in answered:
            info = ToolCallInfo(call['name'], call['args'], call['id'] or '')
            outcome = run.written_back(info) or await run.tool_call(info)
            if outcome.action == 'approve':
                outcome = outcome._replace(verdict=_CANNOT_ASK)
            if outcome.refused:
                refusals[call['id']] = outcome
            elif outcome.changed:
                call = {**call, 'args': dict(outcome.value)}
        calls.append(call)
    if not refusals:
        messages[place] = asking if calls == asking.tool_calls else edited(asking, tool_calls=calls)
        return ModelResponse(messages, response.structured_response), None
    results = [
        ToolMessage(refusals[id].message if id in refusals else _SIBLING, tool_call_id=id or '', status='error')
        for id in (call['id'] for call in calls)
    ]
    return ModelResponse([asking, *results]), next(iter(refusals.values()))
