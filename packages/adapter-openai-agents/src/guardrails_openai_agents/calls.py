"""One call of a tool, from its arguments to its result."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun, unpacked
from guardrails_openai_agents import internals
from guardrails_openai_agents.answers import judge_tool_answer
from guardrails_openai_agents.arguments import as_written, is_function_tool, parsed
from guardrails_openai_agents.items import as_dict, readable
from guardrails_openai_agents.proxy import original, resolved
from guardrails_openai_agents.replacements import fields_of, rewritten_fields, snapshot
from guardrails_openai_agents.scope import Scope


class Decision(NamedTuple):
    """What the guards made of a call."""

    call: ToolCallInfo
    refusal: str | None = None
    """The model reads this in place of a result."""
    arguments: str | None = None
    """What to invoke the tool with, if a guard replaced the model's own."""
    reason: str | None = None
    """Why a human must agree first."""
    is_changed: bool = False
    is_valid: bool = True
    """If not, no guard has seen the call."""


async def decide(
    scope: Scope, tool: Any, context: Any, arguments: str, call_id: str, *, approved: bool = False
) -> Decision:
    run, is_function = scope.run_at(context), is_function_tool(tool)
    written = parsed(as_written(arguments)) if is_function else {'input': arguments}
    call = ToolCallInfo(tool.name, written or {}, call_id)
    if refusal := run.written_back(call, resumed=not scope.has_called_model):
        return Decision(call, refusal.message)
    if not run.guards_tool(tool.name):
        return Decision(call)
    if written is None:
        is_enforced = run.enforces('tool_args', tool.name)
        return Decision(call, 'The arguments must be a JSON object.' if is_enforced else None)

    validate, before = internals.validator_of(tool), {}
    if validate:
        try:
            validated = validate(parsed(arguments))  # A copy, since validators may change what they are given.
        except Exception as error:
            if call_id in scope.cleaned_calls:
                return Decision(call, run.broken_schema('tool_args', error, call).message)
            return Decision(call, is_valid=False)  # The tool's validation fails alike, and tells the model.
        call = ToolCallInfo(tool.name, fields_of(validated), call_id)
        before = snapshot(validated) if run.may_defer(tool.name) else validated  # Detectors edit nothing in place.

    outcome = await run.tool_call(call, approved=approved)
    if outcome.refused:
        return Decision(call, outcome.message)
    replaced = None
    if outcome.verdict.replacement is not None:
        data = rewritten_fields(outcome.value, before, written if validate else {})
        replaced = json.dumps(data, ensure_ascii=False) if is_function else data['input']
        try:
            args = fields_of(validate(parsed(replaced))) if validate else outcome.value
        except Exception as error:
            return Decision(call, run.broken_schema('tool_args', error, call).message)
        call = ToolCallInfo(tool.name, args, call_id)
    reason = outcome.message if outcome.action == 'approve' else None
    return Decision(call, arguments=replaced, reason=reason, is_changed=outcome.changed)


async def call_tool(scope: Scope, tool: Any, context: Any, arguments: str) -> Any:
    """What the model gets for a call."""
    if hasattr(context, 'agent'):
        context.agent = original(context.agent)
    with scope.guarding():
        decision = await _final_decision(scope, tool, context, arguments)
    result, is_message = decision.refusal, True
    if decision.refusal is None:
        if decision.arguments is not None:
            arguments = decision.arguments
        result, is_message = await _guarded_result(scope, tool, context, decision, arguments)
    if is_message and getattr(tool, 'output_json_schema', None):
        internals.exempt_from_output_schema(context)
    with scope.guarding():
        return await judge_tool_answer(scope, tool, context, result)


async def _final_decision(scope: Scope, tool: Any, context: Any, arguments: str) -> Decision:
    call_id = getattr(context, 'tool_call_id', None) or _take_call_id(scope, tool.name, arguments)
    if decision := scope.decisions.pop(call_id, None):
        return decision  # type: ignore[no-any-return]
    # The SDK does not ask about a call that is resumed, or covered by always_approve, so it is judged here.
    approved = _is_approved(scope, tool, context, call_id)
    decision = await decide(scope, tool, context, arguments, call_id, approved=approved)
    if decision.reason is None:
        return decision
    if scope.job.approver is None:
        return decision._replace(refusal=f'The tool call was not run, since nobody can approve it. {decision.reason}')
    answer = await resolved(scope.job.approver(decision.call, decision.reason))
    if answer is not True:
        return decision._replace(refusal='The tool call was not approved.')
    return await decide(scope, tool, context, arguments, call_id, approved=True)


def _take_call_id(scope: Scope, name: str, arguments: str) -> str:
    """CAI does not tell a tool which call it serves."""
    for index, call in enumerate(scope.calls):
        if call.name == name and call.arguments == arguments:
            return str(scope.calls.pop(index).call_id)
    return ''


def _is_approved(scope: Scope, tool: Any, context: Any, call_id: str) -> bool:
    if not (hasattr(context, 'is_tool_approved') and scope.guard_run.may_defer(tool.name)):
        return False
    return any(context.is_tool_approved(name, call_id) for name in {tool.name, context.qualified_tool_name})


async def _guarded_result(
    scope: Scope, tool: Any, context: Any, decision: Decision, arguments: str
) -> tuple[Any, bool]:
    """Run the tool. Gives its result, and whether that is a guard's message."""
    run, call = scope.run_at(context), decision.call
    result, failure = None, None
    with run.running_tool(), scope.inside(call.name):
        try:
            result = await _invoke(tool, context, arguments)
        except Exception as error:
            failure = error
    is_guarded = run.guards_tool(call.name, 'tool_result')
    if is_guarded or decision.is_changed or run.guards.output:
        # An error may quote what a guard added to the arguments for the tool alone.
        _clear_span(scope.job.sdk.get_current_span(), call.name, errors=is_guarded or decision.is_changed)
    with scope.guarding():
        if failure and type(failure).__name__ != 'ToolTimeoutError':  # That one holds nothing of the tool's.
            failure = await run.tool_error(call, failure)
        elif is_guarded and not failure and not internals.has_paused(tool, context):
            outcome = await run.tool_result(call, result)
            if data := internals.custom_data(context):
                internals.set_custom_data(
                    context, None if outcome.refused else await run.scrub('tool_result', data, call)
                )
            if outcome.refused:
                return outcome.message, True
            is_message = isinstance(outcome.value, str) and not isinstance(result, str)
            return await _as_read(run, call, outcome.value), is_message
    if failure:
        raise failure
    return result, False


def times_itself(tool: Any) -> bool:
    """Whether the tool's timeout is applied inside the guards, so that their time does not count against it."""
    return getattr(tool, 'timeout_seconds', None) is not None and not tool.output_json_schema


async def _invoke(tool: Any, context: Any, arguments: str) -> Any:
    if not times_itself(tool):
        return await resolved(tool.on_invoke_tool(context, arguments))
    from agents.tool import invoke_function_tool

    return await invoke_function_tool(function_tool=tool, context=context, arguments=arguments)


def _clear_span(span: Any, tool: str, *, errors: bool) -> None:
    """An MCP tool has put its raw result in the span, and an error handler the text of the error."""
    if span and span.span_data.type == 'function':
        span.span_data.output = None
        if errors and span.error:
            span.set_error({'message': span.error['message'], 'data': {'tool_name': tool}})


async def _as_read(run: GuardRun, call: ToolCallInfo, result: Any) -> Any:
    """Scan a result of parts as the model will read it: adjacent texts as one, and text files decoded."""
    parts = result if isinstance(result, list | tuple) else [result]
    if not (parts and all(_part_type(part) in ('text', 'image', 'file') for part in parts)):
        return result
    if len(parts) == 1 and _part_type(parts[0]) != 'file':
        return result
    value = readable([{'type': _part_type(part), **as_dict(part)} for part in parts], 'text')
    kept = await run.history('tool_result', value, call)
    return result if kept is value else unpacked(kept)


def _part_type(part: Any) -> object:
    if isinstance(part, dict):
        return part.get('type')
    return getattr(part, 'type', None) if hasattr(part, 'model_dump') else None
