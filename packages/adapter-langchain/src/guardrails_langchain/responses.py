"""The output stage, for text and for both ways in which LangChain gets structured output."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, get_args

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputError, StructuredOutputValidationError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from guardrails_core import GuardrailResult, GuardrailUsageError
from guardrails_core.adapter import MASK, GuardRun, Outcome, Parts, unpacked
from guardrails_langchain.content import written
from guardrails_langchain.errors import blocked
from guardrails_langchain.model_message import cleaned, edited, emptied, without_asides
from guardrails_langchain.placeholders import marked
from guardrails_langchain.prompts import refusal
from guardrails_langchain.schemas import arguments_schema, output_schema, tool_name

_INVALID = 'The structured output does not fit its schema.'


async def judge_response(
    run: GuardRun, request: ModelRequest[Any], response: ModelResponse[Any]
) -> tuple[ModelResponse[Any], Outcome | None]:
    """The response as it may be kept, and the verdict on it if it is an answer or a detector refuses it."""
    # The model step itself answers calls of the output tools, and only those.
    output_calls = {message.tool_call_id for message in response.result if isinstance(message, ToolMessage)}
    is_typed = response.structured_response is not None
    messages = list(response.result)
    places = [index for index, message in enumerate(messages) if isinstance(message, AIMessage)]
    if not places or refusal(messages[places[-1]]):
        return response, None
    is_json = is_typed and not output_calls
    if request.response_format is not None:  # LangChain does not answer a call that it could not parse.
        functions, broken = set(map(tool_name, request.tools)), getattr(messages[places[-1]], 'invalid_tool_calls', ())
        output_calls |= {call['id'] or '' for call in broken if call['name'] not in functions}
    last: Any = messages[places[-1]]
    may_be_replaced = run.may_replace_early and not (is_typed or output_calls or last.tool_calls)
    if may_be_replaced and (early := await run.preview().model_text(written(last.content))).refused:
        # Nothing but the replacement is kept of the message.
        outcome = await _judge_text(run, last)
        if outcome.changed and not outcome.refused:
            return ModelResponse([edited(emptied(last), content=outcome.value, id=last.id)]), outcome
        return ModelResponse([AIMessage(MASK)]), outcome if outcome.refused else early
    try:
        for place in places:
            messages[place] = await screen(run, request, messages[place], output_calls, is_json=is_json)
    except _Refused as refused:
        return ModelResponse([AIMessage(MASK)]), refused.outcome

    raw: Any = response.result[place]
    calls = [call for call in raw.tool_calls if call['id'] not in output_calls]
    answer: Any = marked(run, messages[place], calls)
    messages[place] = answer
    if is_typed:
        return await _judge_typed(run, request, ModelResponse(messages, response.structured_response), raw, answer)
    if answer.tool_calls != raw.tool_calls:  # The error that answers an invalid output quotes it.
        messages = [m.model_copy(update={'content': _INVALID}) if isinstance(m, ToolMessage) else m for m in messages]
    if output_calls and run.holds_output:  # No guard can judge an invalid output, so it is not kept.
        return ModelResponse(messages), Outcome('output', GuardrailResult.retry(_INVALID), None)
    if answer.tool_calls:
        return ModelResponse(messages), None
    outcome = await _judge_text(run, answer)
    if outcome.changed and not outcome.refused:
        messages[place] = without_asides(edited(answer, content=_with_text(answer.content, outcome.value)))
    return ModelResponse(messages), outcome


async def _judge_text(run: GuardRun, answer: AIMessage) -> Outcome:
    content = written(answer.content)
    outcome = await run.output(content.text if isinstance(content, Parts) else content)
    if not (outcome.refused or isinstance(outcome.value, str)):
        raise GuardrailUsageError('A guard replaced a text answer with another type. Pass replace() a string.')
    return outcome


class _Refused(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


async def screen(
    run: GuardRun,
    request: ModelRequest[Any],
    message: Any,
    output_calls: Collection[str] = (),
    *,
    is_json: bool = False,
) -> AIMessage:
    """The message after the detectors."""

    def kept(outcome: Outcome) -> Any:
        if outcome.refused:
            raise _Refused(outcome)
        return outcome.value

    async def prose(value: Any) -> Any:
        return kept(await run.model_text(value))

    async def aside(value: Any) -> Any:
        return await run.aside(await prose(value))

    async def as_json(value: Any) -> Any:
        outcome = await run.model_json(str(message.text), output_schema(request))
        return _with_text(message.content, kept(outcome)) if outcome.changed or outcome.refused else value

    async def call(name: str, args: Any, call_id: str) -> Any:
        if call_id in output_calls:
            return kept(await run.model_json(args, output_schema(request)))
        schema = arguments_schema(request, name, args) if run.cleans('tool_args', name) else None
        return await run.model_call(name, args, call_id, schema)

    text = as_json if is_json else aside if message.tool_calls else prose
    return await cleaned(message, text, aside, prose, call)


async def reportable(run: GuardRun, request: ModelRequest[Any], message: AIMessage) -> AIMessage:
    """What may be shown of a model's message that no verdict was given on."""
    if run.holds_output or run.needs_overlap:
        return emptied(message)
    try:
        # Any of its calls may be an output tool's, so both stages' detectors see them.
        message = await screen(run, request, message)
        return await screen(run, request, message, [call['id'] or '' for call in message.tool_calls])
    except _Refused:
        return emptied(message)


async def screen_error(
    run: GuardRun, request: ModelRequest[Any], error: StructuredOutputError
) -> StructuredOutputError:
    """LangChain's error for an output that it cannot parse. It quotes the output, and holds the whole message."""
    if not run.guards.output or (kept := await reportable(run, request, error.ai_message)) is error.ai_message:
        return error
    return StructuredOutputValidationError(getattr(error, 'tool_name', 'response_format'), ValueError(_INVALID), kept)


async def _judge_typed(
    run: GuardRun, request: ModelRequest[Any], response: ModelResponse[Any], raw: AIMessage, answer: AIMessage
) -> tuple[ModelResponse[Any], Outcome]:
    original = value = response.structured_response
    quoted = str(original)  # Now, since a guard may edit it in place.
    receipt = next((message for message in response.result if isinstance(message, ToolMessage)), None)
    if _data(answer, receipt) != _data(raw, receipt):
        data = _data(answer, receipt)
        value = _validated(run, request, original, json.loads(data) if isinstance(data, str) else data)
    outcome = await run.output(value)
    if outcome.refused:
        return response, outcome
    final = answer
    if outcome.changed:
        value = _validated(run, request, original, outcome.value)
        data = to_jsonable_python(value, by_alias=True)
        if receipt:
            calls = [
                {**call, 'args': data} if call['id'] == receipt.tool_call_id else call for call in answer.tool_calls
            ]
            final = edited(answer, tool_calls=calls)
        else:
            final = edited(answer, content=_with_text(answer.content, json.dumps(data, ensure_ascii=False)))
        final = without_asides(final)
    messages: list[BaseMessage] = []
    for message in response.result:
        if message is receipt and str(value) != quoted:
            message = message.model_copy(update={'content': message.text.replace(quoted, str(value))})
        messages.append(final if message is answer else message)
    return ModelResponse(messages, value), outcome


def _data(message: AIMessage, receipt: ToolMessage | None) -> Any:
    """The structured output as the model wrote it: the arguments of the call that `receipt` answers, or JSON text."""
    calls = (call['args'] for call in message.tool_calls if receipt and call['id'] == receipt.tool_call_id)
    return next(calls, str(message.text))


def _validated(run: GuardRun, request: ModelRequest[Any], original: Any, data: Any) -> Any:
    schema = getattr(request.response_format, 'schema', None)
    if type(data) in get_args(schema):
        return data
    # The value's own type says which member of a union it is. LangChain does not validate against a JSON schema.
    kind = schema if isinstance(original, dict) and isinstance(schema, type) else type(original)
    try:
        return TypeAdapter(kind).validate_python(data)
    except ValidationError as error:
        outcome = run.broken_schema('output', error)
    raise blocked(outcome)


def _with_text(content: Any, text: str) -> Any:
    return text if isinstance(content, str) else unpacked(written(content).with_text(text))
