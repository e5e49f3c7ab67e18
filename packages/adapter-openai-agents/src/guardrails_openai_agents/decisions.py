"""Whether a call may run, and with which arguments."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from guardrails_core import ToolCallInfo
from guardrails_openai_agents import internals
from guardrails_openai_agents.arguments import as_written, is_function_tool, parsed
from guardrails_openai_agents.proxy import resolved
from guardrails_openai_agents.replacements import fields_of, rewritten_fields, snapshot
from guardrails_openai_agents.scope import Scope
from guardrails_openai_agents.validation import Validation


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
    validation: Validation | None = None
    validated: str | None = None
    """The text whose validation the tool is to go by."""


def first_look(scope: Scope, tool: Any, context: Any, arguments: str, call_id: str) -> Decision:
    """What can be said of a call without running any of the user's code."""
    run = scope.run_at(context)
    written = parsed(as_written(arguments)) if is_function_tool(tool) else {'input': arguments}
    call = ToolCallInfo(tool.name, written or {}, call_id)
    if refusal := run.written_back(call, resumed=not scope.has_called_model):
        return Decision(call, refusal.message)
    validation = Validation.of(tool) if run.guards_tool(tool.name) else None
    if written is not None:
        return Decision(call, validation=validation)
    if not run.enforces('tool_args', tool.name):
        return Decision(call, is_valid=False)
    if validation is None:
        return Decision(call, 'The arguments must be a JSON object.')
    # The tool fails as it would without guards, even on what its own parser lets through, such as NaN.
    text = as_written(arguments)
    validation.fail(text, scope.job.sdk.ModelBehaviorError(f'Invalid JSON input for tool {tool.name}'))
    return Decision(call, arguments=text, is_valid=False, validation=validation, validated=text)


async def decide(
    scope: Scope, tool: Any, context: Any, arguments: str, first: Decision, *, approved: bool = False
) -> Decision:
    """Validate and judge a call that `first_look` has seen."""
    run, call, validation = scope.run_at(context), first.call, first.validation
    if first.refusal is not None or not first.is_valid or not run.guards_tool(tool.name):
        return first
    written, before, call_id = call.args, {}, call.tool_call_id

    def for_guards(validated: Any) -> ToolCallInfo:
        # A copy, so that neither a guard nor the tool sees the other's edits. Detectors edit nothing in place.
        is_shared = run.may_defer(tool.name) or (validation and validation.runs_user_code)
        return ToolCallInfo(tool.name, fields_of(snapshot(validated) if is_shared else validated), call_id)

    if validation:
        try:
            before = validation(arguments)
        except Exception as error:
            if call_id in scope.cleaned_calls:
                return Decision(call, run.broken_schema('tool_args', error, call).message)
            return first._replace(is_valid=False, validated=arguments)  # The tool raises this, and tells the model.
        call = for_guards(before)

    outcome = await run.tool_call(call, approved=approved)
    if outcome.refused:
        return Decision(call, outcome.message)
    replaced = None
    if outcome.verdict.replacement is not None:
        data = rewritten_fields(outcome.value, before, written if validation else {})
        replaced = json.dumps(data, ensure_ascii=False) if is_function_tool(tool) else data['input']
        try:
            call = for_guards(validation(replaced)) if validation else ToolCallInfo(tool.name, outcome.value, call_id)
        except Exception as error:
            return Decision(call, run.broken_schema('tool_args', error, call).message)
    reason = outcome.message if outcome.action == 'approve' else None
    return Decision(
        call,
        arguments=replaced,
        reason=reason,
        is_changed=outcome.changed,
        validation=validation,
        validated=replaced or arguments,
    )


async def final_decision(scope: Scope, tool: Any, context: Any, arguments: str, twin: Any) -> Decision:
    call_id = getattr(context, 'tool_call_id', None) or _take_call_id(scope, tool.name, arguments)
    if decision := scope.decisions.pop(call_id, None):
        return decision  # type: ignore[no-any-return]
    # The SDK does not ask about a call that is resumed, or covered by always_approve, so it is judged here.
    approved = twin is not None and scope.guard_run.may_defer(tool.name) and internals.is_approved(twin, tool, context)
    first = first_look(scope, tool, context, arguments, call_id)
    decision = await decide(scope, tool, context, arguments, first, approved=approved)
    if decision.reason is None:
        return decision
    if scope.job.approver is None:
        return decision._replace(refusal=f'The tool call was not run, since nobody can approve it. {decision.reason}')
    answer = await resolved(scope.job.approver(decision.call, decision.reason))
    if answer is not True:
        return decision._replace(refusal='The tool call was not approved.')
    return await decide(scope, tool, context, arguments, first, approved=True)


def _take_call_id(scope: Scope, name: str, arguments: str) -> str:
    """CAI does not tell a tool which call it serves."""
    for index, call in enumerate(scope.calls):
        if call.name == name and call.arguments == arguments:
            return str(scope.calls.pop(index).call_id)
    return ''
