"""A stand-in for a tool, for the length of one call.

LangChain turns a result into text, and tells callbacks and other middleware of it, before any hook gets it. So the
guards run inside the tool. That takes private names of LangChain's, which are checked at import.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cache, partial, wraps
from typing import Any, NamedTuple, Protocol

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.pregel._messages import StreamMessagesHandler

from guardrails_core.adapter import complete

Work = Callable[[], Awaitable[Any]]

# An override that LangChain no longer calls would let a tool run unguarded.
if missing := [
    name for name in ('_run', '_arun', '_parse_input', '_filter_injected_args') if not hasattr(BaseTool, name)
]:
    raise ImportError(
        f'This langchain-core has no BaseTool.{missing[0]}. Install langchain-core 1.9, or a newer adapter.'
    )


class Gate(Protocol):
    """The guards' side of one call."""

    recorded: dict[str, Any]
    """The arguments that callbacks may be told of."""
    validation: Validation

    def holds_result(self, tool: BaseTool) -> bool: ...

    async def admit(self, tool: BaseTool | None, args: dict[str, Any]) -> dict[str, Any] | ToolMessage: ...

    async def screen(self, tool: BaseTool, work: Work) -> Any: ...


def model_arguments(tool: BaseTool | None, args: dict[str, Any]) -> dict[str, Any]:
    """`args` without those that LangChain injects."""
    if tool is None:
        return args
    # That method also drops these two names, though a tool with a JSON schema may well use them.
    reserved = {key: args[key] for key in ('callbacks', 'run_manager') if key in args and key in tool.args}
    return tool._filter_injected_args(args) | reserved


def awaits_injection(tool: BaseTool | None, args: dict[str, Any]) -> bool:
    """Whether the arguments cannot be valid until LangChain has added its own."""
    fields = getattr(tool and tool.args_schema, 'model_fields', {})
    # Validation fills in the call's id itself.
    absent = {
        name: None for name, field in fields.items() if field.is_required() and name not in (*args, 'tool_call_id')
    }
    return bool(absent) and model_arguments(tool, absent) != absent


class Validation:
    """The last validation of a call. The tool is given its result, so that the user's validators run only once."""

    def __init__(self) -> None:
        self._of: tuple[BaseTool, dict[str, Any]] | None = None
        self._result: Any = None

    def arguments(self, tool: BaseTool | None, args: dict[str, Any], call_id: str) -> dict[str, Any]:
        """What the tool would get, less the injected arguments. It raises what the tool's validation raises."""
        if tool is None:
            return args
        parsed = self._parsed(tool, args, call_id)
        if tool.args_schema is None:
            parsed = {name: field['default'] for name, field in tool.args.items() if 'default' in field} | parsed
        return model_arguments(tool, parsed)

    def take(self, tool: BaseTool, args: dict[str, Any], call_id: str | None) -> Any:
        """What the tool's `_parse_input` gives. A second attempt at the call gets objects of its own."""
        try:
            return self._parsed(tool, args, call_id)
        finally:
            self._of = None

    def _parsed(self, tool: BaseTool, args: dict[str, Any], call_id: str | None) -> Any:
        # A `ToolRuntime` is added late. If the schema has no field for it, it changes nothing in the validation.
        fields = getattr(tool.args_schema, 'model_fields', args)
        late = {name: args[name] for name in tool._injected_args_keys if name in args and name not in fields}
        rest = {name: value for name, value in args.items() if name not in late}
        if not (self._of and self._of[0] is tool and self._of[1] == rest):
            try:
                self._result = tool._parse_input(dict(args), call_id)
            except Exception as error:
                self._result = error
            self._of = tool, rest
        if isinstance(self._result, Exception):
            raise self._result
        return self._result | late


def shelled(tool: BaseTool, gate: Gate) -> BaseTool:
    """A copy of `tool` that goes through `gate`. The work is done by `tool` itself, which may keep state."""
    inner, gates = getattr(tool, '_guarded', (tool, ()))
    if gate in gates:
        return tool
    shell, base = tool.model_copy(), inner.__class__
    object.__setattr__(shell, '__class__', _shell_type(base))
    vars(shell)['_guarded'] = _Guarded(inner, (*gates, gate))
    return shell


def unshelled(tool: BaseTool | None) -> Any:
    return getattr(tool, '_guarded', [tool])[0]


class _Guarded(NamedTuple):
    tool: BaseTool
    gates: tuple[Gate, ...]

    async def admit(self, call: Any) -> Any:
        is_call = isinstance(call, dict) and call.get('type') == 'tool_call'
        args = call['args'] if is_call else call
        for gate in self.gates:
            args = await gate.admit(self.tool, args)
            if isinstance(args, ToolMessage):
                return args
        return {**call, 'args': args} if is_call else args

    async def screen(self, work: Work) -> Any:
        for gate in reversed(self.gates):
            work = partial(gate.screen, self.tool, work)
        return await work()

    def unstreamed(self, config: RunnableConfig | None) -> RunnableConfig | None:
        """A model that the tool calls would stream the result before its verdict. `subgraphs=True` asks for that."""
        callbacks = config and config.get('callbacks')
        if not (config and isinstance(callbacks, BaseCallbackManager) and callbacks.handlers):
            return config
        if any(gate.holds_result(self.tool) for gate in self.gates):
            callbacks = callbacks.copy()
            for handler in list(callbacks.handlers):
                if isinstance(handler, StreamMessagesHandler) and not handler.subgraphs:
                    callbacks.remove_handler(handler)
        return {**config, 'callbacks': callbacks}


@cache
def _shell_type(base: Any) -> Any:
    # These two would run a sync function's `invoke` in a thread, where async guards cannot be awaited.
    ainvoke = BaseTool.ainvoke if base.ainvoke in (StructuredTool.ainvoke, Tool.ainvoke) else base.ainvoke

    class Shell(base):  # type: ignore[misc]
        def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
            if isinstance(call := complete(self._guarded.admit(input)), ToolMessage):
                return call
            return super().invoke(call, self._guarded.unstreamed(config), **kwargs)

        async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
            if isinstance(call := await self._guarded.admit(input), ToolMessage):
                return call
            return await ainvoke(self, call, self._guarded.unstreamed(config), **kwargs)

        def _parse_input(self, tool_input: Any, tool_call_id: str | None) -> Any:
            if not isinstance(tool_input, dict):
                return super()._parse_input(tool_input, tool_call_id)
            return self._guarded.gates[-1].validation.take(self._guarded.tool, tool_input, tool_call_id)

        def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
            """What callbacks are told that the tool was called with."""
            return dict(self._guarded.gates[0].recorded)

        # LangChain reads these two signatures to see what to pass.
        @wraps(base._run)
        def _run(self, *args: Any, **kwargs: Any) -> Any:
            async def work() -> Any:
                return self._guarded.tool._run(*args, **kwargs)

            return complete(self._guarded.screen(work))

        @wraps(base._run if base._arun is BaseTool._arun else base._arun)
        async def _arun(self, *args: Any, **kwargs: Any) -> Any:
            return await self._guarded.screen(lambda: self._guarded.tool._arun(*args, **kwargs))

    return Shell
