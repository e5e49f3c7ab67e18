"""Which tools an agent is offered, and the guarded views of them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from guardrails_core import GuardrailUsageError
from guardrails_core.adapter import GuardRun
from guardrails_openai_agents import internals
from guardrails_openai_agents.arguments import is_function_tool
from guardrails_openai_agents.calls import call_tool, guarded_stream_handler, times_itself
from guardrails_openai_agents.decisions import decide, first_look
from guardrails_openai_agents.hooks import with_originals
from guardrails_openai_agents.model import GuardedConfig
from guardrails_openai_agents.proxy import View, edited, original, resolved
from guardrails_openai_agents.scope import Scope, active_scope, current_scope
from guardrails_openai_agents.sdk import Sdk
from guardrails_openai_agents.session import guarded_session

# These only load or call the agent's other tools, which are guarded themselves.
_DISPATCHERS = ('ToolSearchTool', 'ProgrammaticToolCallingTool')


def is_local(tool: Any) -> bool:
    """Whether it is a function tool or a custom tool, whose calls pass through one function that can be wrapped."""
    return hasattr(tool, 'on_invoke_tool')


class GuardedTool(View):
    """A tool whose calls go through the guards of whichever run makes them."""

    @property
    def on_invoke_tool(self) -> Any:
        return self._derived('on_invoke_tool', self._guarded_invoker)

    @property
    def needs_approval(self) -> Any:
        """The guards judge a call here, before the SDK decides on pausing, if anything might make it pause."""
        tool, scope = self._original, active_scope()
        own = tool.needs_approval
        is_asked = own is True or callable(own) or (own is False and scope and scope.guard_run.may_defer(tool.name))
        return self._needs_approval if is_asked and scope else own

    @property
    def is_enabled(self) -> Any:
        return enabled_for_own_agent(self._original, self._own['sdk'])

    @property
    def timeout_seconds(self) -> Any:
        seconds = self._original.timeout_seconds
        return None if seconds and (scope := active_scope()) and times_itself(scope, self._original) else seconds

    @property
    def _agent_instance(self) -> Any:
        agent = self._original._agent_instance
        return None if agent is None else self._own['twin_of'](agent)

    def _guarded_invoker(self, own: Any) -> Any:
        tool, sdk, with_twin = self._original, self._own['sdk'], None
        if (agent := internals.agent_inside(tool)) is not None:
            with_twin = internals.invoker_with_agent(
                tool,
                self._own['twin_of'](agent),
                lambda config: GuardedConfig.of(config, sdk=sdk),
                hooks=with_originals,
                session=guarded_session,
                on_stream=guarded_stream_handler,
            )

        # It has no annotations, because the SDK evaluates them at every call.
        async def on_invoke_tool(context, arguments):  # type: ignore[no-untyped-def]
            invoker = with_twin or own
            runs = tool if invoker is tool.on_invoke_tool else edited(tool, on_invoke_tool=invoker)
            return await call_tool(current_scope(), runs, context, arguments)

        return on_invoke_tool

    async def _needs_approval(self, context: Any, args: Any, call_id: str) -> bool:
        scope, tool = current_scope(), self._original
        arguments = json.dumps(args, ensure_ascii=False) if is_function_tool(tool) else args
        with scope.guarding():
            decision = first_look(scope, tool, context, arguments, call_id)
        # The SDK runs none of the user's validators on a call that awaits approval, so the guards wait with them.
        is_own_first = decision.refusal is None and decision.validation and decision.validation.runs_user_code
        if is_own_first and await _needs_own_approval(tool, context, args, call_id):
            return True
        with scope.guarding():
            decision = await decide(scope, tool, context, arguments, decision)
        if decision.reason is not None:
            scope.job.reasons.setdefault(scope.agent.name, {})[call_id] = decision.reason
            return True
        is_own_due = decision.refusal is None and not is_own_first
        if is_own_due and await _needs_own_approval(tool, context, args, call_id):
            return True
        if decision.is_valid:  # Else it is decided again, since another call may make it valid, as by writing a file.
            scope.decisions[call_id] = decision
        return False


async def _needs_own_approval(tool: Any, context: Any, args: Any, call_id: str) -> bool:
    if not callable(tool.needs_approval):
        return bool(tool.needs_approval)
    if is_function_tool(tool):
        return await internals.needs_approval(tool, context, json.dumps(args), call_id)
    return bool(await resolved(tool.needs_approval(context, args, call_id)))


def enabled_for_own_agent(thing: Any, sdk: Sdk) -> Any:
    """A tool's or a handoff's `is_enabled`. If that is a function, it gets the user's own agent."""
    is_enabled = thing.is_enabled
    if not callable(is_enabled):
        return is_enabled

    def ask(context: Any, agent: Any) -> Any:
        internals.watch_tools_of(sdk, agent)
        return is_enabled(context, original(agent))

    return ask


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
