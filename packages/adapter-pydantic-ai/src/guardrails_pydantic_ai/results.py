"""What a tool gives back: a value, a `ToolReturn` or an error, from this process or from outside."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import DeferredToolResults, ModelRetry, ToolApproved, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
from pydantic_ai.messages import RetryPromptPart

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun, Outcome, Parts, unpacked
from guardrails_pydantic_ai.content import to_judge, with_clean_names
from guardrails_pydantic_ai.history import History


async def screen_result(run: GuardRun, call: ToolCallInfo, result: Any) -> Any:
    """What the model may read of a result. A `retry` is raised as `ModelRetry`."""
    if not isinstance(result, ToolReturn):
        return _kept(await run.tool_result(call, await with_clean_names(run, 'tool_result', result, call)))
    outcome = await run.tool_result(call, await with_clean_names(run, 'tool_result', result.return_value, call))
    if outcome.refused or isinstance(outcome.value, ToolReturn):
        return _kept(outcome)
    value, content = outcome.value, await with_clean_names(run, 'tool_result', result.content, call)
    if content:
        outcome = await run.tool_result(call, to_judge(content))
        if outcome.refused or not isinstance(outcome.value, str | Parts):
            return _kept(outcome)
        content = unpacked(outcome.value) if outcome.changed else content
    metadata = None if result.metadata is None else await run.scrub('tool_result', result.metadata, call)
    return replace(result, return_value=value, content=content, metadata=metadata)


async def screen_error(run: GuardRun, call: ToolCallInfo, error: Exception) -> Exception:
    """The exception to raise for `error`, which still leads to a retry if `error` would have."""
    said = error
    if isinstance(error, ToolRetryError | ToolFailedError) and isinstance(error.__cause__, Exception):
        said = error.__cause__
    if isinstance(said, ValidationError):
        said = ModelRetry(said.json(include_url=False, include_context=False))  # Its `str` shortens the inputs.
    screened = await run.tool_error(call, said)
    return error if screened is said else screened


async def screen_deferred_results(run: GuardRun, history: History, results: DeferredToolResults) -> DeferredToolResults:
    """The results of external tools, the reasons given for denials, and the arguments that an approver has edited."""
    calls: dict[str, Any] = dict(results.calls)
    approvals = dict(results.approvals)
    for id, result in results.calls.items() if run.guards.tool_result else ():
        try:
            if isinstance(result, ModelRetry | ToolFailed):
                calls[id] = await screen_error(run, history.call(id), result)
            elif isinstance(result, RetryPromptPart):
                content = _kept(await run.tool_result(history.call(id), result.content))
                calls[id] = replace(result, content=content)
            else:
                calls[id] = await screen_result(run, history.call(id), result)
        except ModelRetry as retry:
            calls[id] = retry
    for id, answer in results.approvals.items():
        if isinstance(answer, ToolDenied) and run.guards.tool_result:
            approvals[id] = replace(answer, message=await run.scrub('tool_result', answer.message, history.call(id)))
        elif isinstance(answer, ToolApproved) and answer.override_args is not None:
            args = await run.model_call(history.call(id).name, answer.override_args, id)
            approvals[id] = replace(answer, override_args=args)
    return replace(results, calls=calls, approvals=approvals)


def _kept(outcome: Outcome) -> Any:
    if outcome.action == 'retry':
        raise ModelRetry(outcome.message)
    return outcome.message if outcome.refused else outcome.value
