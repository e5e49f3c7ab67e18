"""One tool call. Its arguments are judged here, and again inside the tool if other middleware has changed them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import INVALID_TOOL_NAME_ERROR_TEMPLATE
from pydantic import ValidationError

from guardrails_core import GuardrailUsageError, ToolBlocked, ToolCallInfo
from guardrails_langchain.approval import Approval
from guardrails_langchain.placeholders import written_back
from guardrails_langchain.results import error_message, judge_result, messages_in
from guardrails_langchain.run_state import Hook
from guardrails_langchain.tool_shell import Validation, Work, awaits_injection, model_arguments, shelled, unshelled

_STOPPED = 'A guard has stopped the run.'


class _Admitted(NamedTuple):
    """A call that the guards have let through. Its arguments are as the model gives them, without injected ones."""

    tool: BaseTool | None
    args: dict[str, Any]


class ToolStep:
    def __init__(self, hook: Hook, request: ToolCallRequest) -> None:
        self.hook, self.request = hook, request
        self.recorded = request.tool_call['args']
        self.call = ToolCallInfo(request.tool_call['name'], self.recorded, request.tool_call['id'] or '')
        self.validation = Validation()
        self._approval = Approval(hook)
        self._admitted: _Admitted | None = None
        self._is_changed = self._is_screened = False

    async def run(self, handler: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
        hook, request, tool = self.hook, self.request, unshelled(self.request.tool)
        if hook.state.failure:
            # Middleware that retries may give the model this text, and a crash's own may quote the value.
            raise ToolBlocked(self.call.name, _STOPPED)
        names = [each.name for each in request.runtime.tools]
        visible = hook.run.visible(names)
        if refusal := written_back(hook, self.call):
            return error_message(self.call, refusal)
        # Arguments that cannot be validated yet are judged inside the tool.
        is_ready = self.concerns(tool) and not (self.call.name in visible and awaits_injection(tool, self.recorded))
        args = await self.admit(tool, self.recorded) if is_ready else self.recorded
        if isinstance(args, ToolMessage):
            return args
        gates = (*getattr(request, 'gates', ()), self)
        inner = _Request({**request.tool_call, 'args': args}, None, request.state, request.runtime, gates)
        with hook.run.running_tool():
            result = await self._attempt(lambda: handler(inner.override(tool=request.tool)), in_tool=False)
        hook.state.raise_failure()
        if tool is None and isinstance(result, ToolMessage) and result.content == self._no_such_tool(names):
            result = error_message(self.call, self._no_such_tool(visible))
        # Invalid arguments, or other middleware has answered in the tool's place.
        if not self._is_screened and self.concerns(tool):
            with hook.judging():
                result = await judge_result(hook, self.call, result, tool)
        elif not self._is_screened:
            hook.run.note_result(self.call, [message.content for message in messages_in(result, self.call)])
        hook.state.clear(*messages_in(result, self.call))
        return result

    def concerns(self, tool: BaseTool | None) -> bool:
        run, name = self.hook.run, tool.name if tool else self.call.name
        is_answer = bool(tool and tool.return_direct and run.guards.output)
        return is_answer or name in run.guards.hidden_tools or run.guards_tool(name)

    def holds_result(self, tool: BaseTool) -> bool:
        return self.hook.run.enforces('tool_result', tool.name)

    async def admit(self, tool: BaseTool | None, args: dict[str, Any]) -> dict[str, Any] | ToolMessage:
        """The arguments to call the tool with, or the message that the model reads instead."""
        if self.hook.state.failure:
            return error_message(self.call, _STOPPED)
        before = self._admitted
        own = args if before and args == before.args else model_arguments(tool, args)
        if before and before.tool is tool and before.args == own:
            return args
        self._admitted = None
        call = ToolCallInfo(tool.name if tool else self.call.name, self.call.args, self.call.tool_call_id)
        if call.name not in self.hook.run.guards.hidden_tools:
            try:
                call = self._with_validated(call, tool, args)
            except Exception:  # The tool refuses them too, unless LangChain has yet to inject one.
                return args
        if not (before and call == self.call):
            self.call = call
            outcome = await self._approval.judge(call, shown=own)
            if isinstance(outcome, str):
                return self._refuse(outcome)
            if outcome.changed:
                injected = {key: value for key, value in args.items() if key not in own}
                own = dict(outcome.value)
                args, self._is_changed = injected | own, True
                try:
                    self.call = self._with_validated(call, tool, args)
                except ValueError as error:
                    return self._refuse(self.hook.run.broken_schema('tool_args', error, call).message)
        self._admitted = _Admitted(tool, own)
        if not self._is_changed:  # A guard's replacement is for the tool alone.
            self.recorded = own
        return args

    async def screen(self, tool: BaseTool, work: Work) -> Any:
        """Run the tool's own function, and give what may be kept of its result."""
        if not self._admitted:
            raise GuardrailUsageError(f'The guards have not seen this call of {tool.name!r}. Run it with invoke().')
        self._is_screened = True
        try:
            result = await self._attempt(work, in_tool=True)
            with self.hook.judging():
                return await judge_result(self.hook, self.call, result, tool)
        except Exception as error:
            # `run` raises a guard's failure, so that the tool's and other middleware's error handling cannot see it.
            if self.hook.state.failure:
                message = error_message(self.call, _STOPPED)
            elif isinstance(error, ValidationError) and self._is_changed:
                # LangChain's message would quote the new arguments, which are for the tool alone.
                message = error_message(self.call, str(error))
            else:
                raise
        return (message, None) if tool.response_format == 'content_and_artifact' else message

    def _with_validated(self, call: ToolCallInfo, tool: BaseTool | None, args: dict[str, Any]) -> ToolCallInfo:
        return ToolCallInfo(call.name, self.validation.arguments(tool, args, call.tool_call_id), call.tool_call_id)

    def _no_such_tool(self, names: list[str]) -> str:
        """LangChain's answer to a call of an unknown tool, which lists the others."""
        return INVALID_TOOL_NAME_ERROR_TEMPLATE.format(requested_tool=self.call.name, available_tools=', '.join(names))

    def _refuse(self, text: str) -> ToolMessage:
        self._is_screened = True
        return error_message(self.call, text)

    async def _attempt(self, work: Work, *, in_tool: bool) -> Any:
        """Do `work`. What it raises is cleaned, once."""
        try:
            return await work()
        except GraphBubbleUp:
            raise
        except Exception as error:
            if error is self.hook.state.failure or (self._is_screened and not in_tool):
                raise
            failure = error
        with self.hook.judging():
            failure = await self.hook.run.tool_error(self.call, failure)
        raise failure


@dataclass
class _Request(ToolCallRequest):
    """A request whose tool is guarded, whichever tool the middleware further in puts there."""

    gates: tuple[ToolStep, ...] = field(default_factory=tuple, repr=False)

    def override(self, **overrides: Any) -> ToolCallRequest:
        for gate in self.gates:
            if (tool := overrides.get('tool')) and gate.concerns(tool):
                overrides['tool'] = shelled(tool, gate)
        return super().override(**overrides)
