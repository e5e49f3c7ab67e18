"""One call of a tool, from its arguments to its result."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun, unpacked
from guardrails_openai_agents import internals
from guardrails_openai_agents.answers import judge_tool_answer
from guardrails_openai_agents.attachments import with_clean_files, with_intact_files
from guardrails_openai_agents.decisions import Decision, final_decision
from guardrails_openai_agents.items import as_dict, readable
from guardrails_openai_agents.proxy import original, resolved
from guardrails_openai_agents.scope import Scope, current_scope


async def call_tool(scope: Scope, tool: Any, context: Any, arguments: str) -> Any:
    """What the model gets for a call."""
    if twin := getattr(context, 'agent', None):
        context.agent = original(twin)
    with scope.guarding():
        decision = await final_decision(scope, tool, context, arguments, twin)
    result, is_message = decision.refusal, True
    if decision.refusal is None:
        if decision.arguments is not None:
            arguments = decision.arguments
        runs = tool
        if decision.validation and decision.validated is not None:
            runs = decision.validation.applied_to(tool, decision.validated)
        result, is_message = await _guarded_result(scope, runs, context, decision, arguments)
    if is_message and getattr(tool, 'output_json_schema', None):
        internals.exempt_from_output_schema(context)
    with scope.guarding():
        return await judge_tool_answer(scope, tool, context, result)


async def _guarded_result(
    scope: Scope, tool: Any, context: Any, decision: Decision, arguments: str
) -> tuple[Any, bool]:
    """Run the tool. Gives its result, and whether that is a guard's message."""
    run, call = scope.run_at(context), decision.call
    result, failure = None, None
    with run.running_tool(), scope.inside(call.name) as inside:
        try:
            result = await _invoke(scope, tool, context, arguments)
        except Exception as error:
            failure = error
    is_guarded = run.guards_tool(call.name, 'tool_result')
    if is_guarded or decision.is_changed or run.guards.output:
        # An error may quote what a guard added to the arguments for the tool alone.
        _clear_span(scope.job.sdk.get_current_span(), call.name, errors=is_guarded or decision.is_changed)
    if failure is not None:
        with scope.guarding():
            if type(failure).__name__ != 'ToolTimeoutError':  # That one holds nothing of the tool's.
                failure = await run.tool_error(call, failure)
        raise failure
    kept, is_message = result, False
    if not is_guarded:
        run.note_result(call, result)
    elif not internals.has_paused(tool, context):
        with scope.guarding():
            kept, is_message = await _judged_result(run, call, context, result)
    if kept is result:
        await _send_held_events(inside)
    return kept, is_message


async def _judged_result(run: GuardRun, call: ToolCallInfo, context: Any, result: Any) -> tuple[Any, bool]:
    result = await with_clean_files(run, 'tool_result', result, call)
    outcome = await run.tool_result(call, result)
    if data := internals.custom_data(context):
        internals.set_custom_data(context, None if outcome.refused else await run.scrub('tool_result', data, call))
    if outcome.refused:
        return outcome.message, True
    kept = with_intact_files(run, result, outcome.value)
    return await _as_read(run, call, kept), isinstance(kept, str) and not isinstance(result, str)


def guarded_stream_handler(handler: Any) -> Any:
    """The `on_stream` of an agent used as a tool. Its events spell out the tool's result, so they may have to wait."""

    def on_stream(payload: Any) -> Any:
        scope, send = current_scope(), partial(handler, {**payload, 'agent': original(payload['agent'])})
        return scope.unsent.append(send) if scope.holds_result else send()

    return None if handler is None else on_stream


async def _send_held_events(scope: Scope) -> None:
    for send in scope.unsent:
        try:
            await resolved(send())
        except Exception as error:  # As in the SDK, a handler's failure is not the tool's.
            logging.getLogger('openai.agents').error('An on_stream handler raised %s.', type(error).__name__)


def times_itself(scope: Scope, tool: Any) -> bool:
    """Whether the tool's timeout is applied inside the guards, and not around them by the SDK.

    It is if a guard could be slow, whose time must not count, or if a function of the user's words the result.
    """
    if getattr(tool, 'timeout_seconds', None) is None or tool.output_json_schema:
        return False
    guards = scope.guard_run.guards
    leaves = (leaf for each in (*guards.tool_args, *guards.tool_result, *guards.output) for leaf in each.leaves)
    return bool(tool.timeout_error_function) or any(not leaf.detector and leaf.applies_to(tool.name) for leaf in leaves)


async def _invoke(scope: Scope, tool: Any, context: Any, arguments: str) -> Any:
    if times_itself(scope, tool):
        return await internals.invoke_timed(tool, context, arguments)
    return await resolved(tool.on_invoke_tool(internals.context_for(tool, context), arguments))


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
