"""Which tools an agent is offered, and the guarded copies of them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guardrails_core import GuardrailUsageError
from guardrails_core.adapter import GuardRun
from guardrails_openai_agents import internals
from guardrails_openai_agents.arguments import is_function_tool
from guardrails_openai_agents.calls import call_tool, decide, times_itself
from guardrails_openai_agents.proxy import edited, original, resolved
from guardrails_openai_agents.scope import Scope, current_scope

# These only load or call the agent's other tools, which are guarded themselves.
_DISPATCHERS = ('ToolSearchTool', 'ProgrammaticToolCallingTool')


def is_local(tool: Any) -> bool:
    """Whether it is a function tool or a custom tool, whose calls pass through one function that can be wrapped."""
    return hasattr(tool, 'on_invoke_tool')


def asks_first(scope: Scope, tool: Any) -> bool:
    """Whether the guards must judge a call before the SDK decides on pausing for approval."""
    if not hasattr(tool, 'needs_approval'):
        return False
    return bool(tool.needs_approval) or scope.guard_run.may_defer(tool.name)


def guarded_tool(tool: Any, runs: Any, *, asks: bool, on_pause: Callable[[str, str], None]) -> Any:
    """A copy of `tool` that calls `runs` under the guards. `on_pause` is told a deferred call's id and reason."""

    # It has no annotations, because the SDK evaluates them at every call.
    async def on_invoke_tool(context, arguments):  # type: ignore[no-untyped-def]
        return await call_tool(current_scope(), runs, context, arguments)

    async def needs_approval(context: Any, args: Any, call_id: str) -> bool:
        scope = current_scope()
        with scope.guarding():
            arguments = json.dumps(args, ensure_ascii=False) if is_function_tool(tool) else args
            decision = await decide(scope, runs, context, arguments, call_id)
        if decision.reason is not None:
            on_pause(call_id, decision.reason)
            return True
        if decision.refusal is None and await _needs_own_approval(tool, context, args, call_id):
            return True
        if decision.is_valid:  # Else it is decided again, since another call may make it valid, as by writing a file.
            scope.decisions[call_id] = decision
        return False

    changes = enabled_for_own_agent(tool)
    if asks or callable(getattr(tool, 'needs_approval', None)):
        changes['needs_approval'] = needs_approval
    if times_itself(tool):
        changes['timeout_seconds'] = None
    return edited(runs, on_invoke_tool=on_invoke_tool, _unguarded=original(tool), **changes)


async def _needs_own_approval(tool: Any, context: Any, args: Any, call_id: str) -> bool:
    if not callable(tool.needs_approval):
        return bool(tool.needs_approval)
    if is_function_tool(tool):
        return await internals.needs_approval(tool, context, json.dumps(args), call_id)
    return bool(await resolved(tool.needs_approval(context, args, call_id)))


def enabled_for_own_agent(thing: Any) -> dict[str, Any]:
    """The change that has a tool's or a handoff's `is_enabled` function called with the user's own agent."""
    is_enabled = getattr(thing, 'is_enabled', None)
    return {'is_enabled': lambda context, agent: is_enabled(context, original(agent))} if callable(is_enabled) else {}


def refuse_if_guarded(scope: Scope, tool: Any) -> None:
    """Refuse a tool that guards cannot reach, if any of them would have been enforced on it."""
    if tool.name in scope.job.unguarded_tools or type(tool).__name__ in _DISPATCHERS:
        return
    run = scope.guard_run
    config = getattr(tool, 'tool_config', None)
    served = config.get('allowed_tools') if isinstance(config, dict) else None  # By a hosted MCP server.
    served = (served.get('tool_names') if isinstance(served, dict) else served) or ()
    if any(_is_enforced(run, name) or name in run.guards.hidden_tools for name in (tool.name, *served)):
        raise GuardrailUsageError(
            f'Tool guards cannot reach {tool.name!r}, which is a {type(tool).__name__}. To run it unguarded, use '
            f'GuardedRunner(guards, unguarded_tools=[{tool.name!r}]). Or limit the guards with guard(..., tools=[...]).'
        )


def refuse_unreachable_names(scope: Scope, tools: Sequence[Any], handoffs: Iterable[str]) -> None:
    """Refuse a guard that names something which the model can call, but by a name that no guard is asked about."""
    guards = scope.guard_run.guards
    leaves = (leaf for each in (*guards.tool_args, *guards.tool_result) for leaf in each.leaves)
    named = {name for leaf in leaves if leaf.mode == 'enforce' for name in leaf.tools or ()}
    if not (named or guards.hidden_tools):
        return
    for tool in tools:
        qualified = getattr(tool, 'qualified_name', tool.name)
        if qualified != tool.name and qualified in named | guards.hidden_tools:
            raise GuardrailUsageError(
                f'Guards know a tool without its namespace. Write {tool.name!r} for {qualified!r}.'
            )
    if names := named.intersection(handoffs) - guards.hidden_tools - scope.job.unguarded_tools:
        name = min(names)
        raise GuardrailUsageError(
            f'Tool guards cannot reach {name!r}, which is a handoff. Put it in hidden_tools, use its agent with '
            f'as_tool(), or let it run unguarded with GuardedRunner(guards, unguarded_tools=[{name!r}]).'
        )


def _is_enforced(run: GuardRun, tool: str) -> bool:
    return run.enforces('tool_args', tool) or run.enforces('tool_result', tool)
