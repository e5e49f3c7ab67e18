"""Judging the final answer, whether the model, a tool or an error handler gives it."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from guardrails_core import OutputBlocked
from guardrails_core.adapter import MASK, GuardRun, Outcome
from guardrails_openai_agents import internals
from guardrails_openai_agents.arguments import is_function_tool, parsed
from guardrails_openai_agents.proxy import edited, original, resolved
from guardrails_openai_agents.replacements import rewritten, snapshot
from guardrails_openai_agents.scope import Scope, current_scope


def is_typed(schema: Any) -> bool:
    return schema is not None and not schema.is_plain_text()


async def judge_text(scope: Scope, run: GuardRun, text: str, raw: str, schema: Any) -> Outcome | None:
    """Judge the model's answer, which the detectors made out of `raw`. The outcome's value is the text to keep.

    It is `None` for an answer that the model itself failed to fit to the schema.
    """
    value = text
    if is_typed(schema):
        is_valid, value = _validated(schema, text)
        if not is_valid:
            was_valid = text != raw and _validated(schema, raw)[0]
            return run.broken_schema('output', internals.output_problems(schema, text)) if was_valid else None
    before = snapshot(value) if run.holds_output else value  # Detectors edit nothing in place.
    outcome = await run.output(value)
    scope.is_answer_judged = True
    if outcome.refused or not (outcome.changed or outcome.action == 'replace'):
        return outcome._replace(value=text)
    if is_typed(schema):
        return _typed_replacement(run, outcome, before, text, schema)
    if not isinstance(outcome.value, str):
        scope.replacements.append(outcome.value)
        return outcome._replace(value=MASK)
    return outcome


def _typed_replacement(run: GuardRun, outcome: Outcome, old: Any, text: str, schema: Any) -> Outcome:
    new, written = outcome.value, parsed(text)
    data = rewritten(internals.output_json(schema, new), internals.output_json(schema, old), written)
    if written is not None and data == written:
        return outcome._replace(value=text, changed=False)
    text = json.dumps(data, ensure_ascii=False)
    if _validated(schema, text)[0]:
        return outcome._replace(value=text, changed=True)
    if outcome.verdict.findings and type(new) is type(old):
        return run.broken_schema('output', internals.output_problems(schema, text))
    internals.accept_placeholder(schema, MASK, new)
    return outcome._replace(value=MASK, changed=True)


def _validated(schema: Any, text: str) -> tuple[bool, Any]:
    try:
        return True, schema.validate_json(text)
    except Exception:
        return False, None


async def judge_value(scope: Scope, value: Any) -> Any:
    """An answer that no model wrote, as it may be kept. There is nobody to ask again, so a retry blocks."""
    if scope.tool is not None or not scope.guard_run.guards.output:
        return value
    seen = str(value) if scope.agent.output_type in (None, str) else value
    outcome = await scope.run.output(seen)
    if outcome.refused:
        raise outcome.error()
    scope.is_answer_judged = True
    return outcome.value if outcome.changed else value


async def judge_tool_answer(scope: Scope, tool: Any, context: Any, result: Any) -> Any:
    """Judge a result that ends the run now, before it is recorded or streamed."""
    behavior = scope.agent.tool_use_behavior
    names = behavior.get('stop_at_tool_names', ()) if isinstance(behavior, dict) else ()
    stops = behavior == 'stop_on_first_tool' or tool.name in names or getattr(tool, 'qualified_name', None) in names
    is_answer = stops and is_function_tool(tool) and not internals.has_paused(tool, context)
    return await judge_value(scope, result) if is_answer else result


def guarded_tool_behavior(behavior: Callable[..., Any]) -> Callable[..., Any]:
    """A `tool_use_behavior` function whose final output is judged."""

    async def decide(context: Any, results: Any) -> Any:
        results = [edited(each, tool=original(each.tool)) for each in results]
        decision, scope = await resolved(behavior(context, results)), current_scope()
        if not isinstance(decision, scope.job.sdk.ToolsToFinalOutputResult) or not decision.is_final_output:
            return decision
        with scope.guarding():
            return replace(decision, final_output=await judge_value(scope, decision.final_output))

    return decide


def guarded_error_handler(handler: Callable[..., Any]) -> Callable[..., Any]:
    """One of `error_handlers`, whose final output is judged."""

    async def handle(details: Any) -> Any:
        scope = current_scope()
        result = await resolved(handler(_with_invalid_answer(details, scope.invalid_answer)))
        with scope.guarding():
            if isinstance(result, scope.job.sdk.RunErrorHandlerResult):
                return replace(result, final_output=await judge_value(scope, result.final_output))
            if isinstance(result, dict) and 'final_output' in result:
                return {**result, 'final_output': await judge_value(scope, result['final_output'])}
            return None if result is None else {'final_output': await judge_value(scope, result)}

    return handle


def _with_invalid_answer(details: Any, message: Any) -> Any:
    """A handler may mend an answer that failed validation, so it gets the text that history does not."""
    data = details.run_data
    if message is None or not data.raw_responses:
        return details
    response = data.raw_responses[-1]
    masked = [item for item in response.output if item.type == 'message'][-1]

    def restored(items: list[Any]) -> list[Any]:
        placeholder = masked.model_dump(exclude_unset=True)
        return [message.model_dump(exclude_unset=True) if item == placeholder else item for item in items]

    output = [message if item is masked else item for item in response.output]
    data = edited(
        data,
        raw_responses=[*data.raw_responses[:-1], edited(response, output=output)],
        new_items=[edited(item, raw_item=message) if item.raw_item is masked else item for item in data.new_items],
        history=restored(data.history),
        output=restored(data.output),
    )
    return edited(details, run_data=data)


async def backstop(scope: Scope, output: Any) -> None:
    """Catch an answer that came by any other way. It is recorded already, so a change to it blocks too."""
    with scope.guarding():
        if not scope.is_answer_judged and await judge_value(scope, output) is not output:
            raise OutputBlocked('The answer was blocked by a guardrail, because it was too late to change it.')
