"""LangGraph records a run's input before any middleware can clean it. An agent that would keep it is refused."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from langchain_core.tracers import LangChainTracer
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from guardrails_core import GuardrailUsageError
from guardrails_langchain.assembly import Assembly
from guardrails_langchain.run_state import Hook


def has_langsmith(handlers: Iterable[Any]) -> bool:
    return any(isinstance(handler, LangChainTracer) for handler in handlers)


def raw_input_error(hook: Hook, assembly: Assembly) -> GuardrailUsageError | None:
    """The error for a run whose input is recorded before its input guards have seen it."""
    if hook.state.is_screened_outside or not hook.run.enforces('input'):
        return None
    if hook.config['configurable'].get(CONFIG_KEY_CHECKPOINTER) and not assembly.stores_nothing:
        keeper = 'its checkpointer'
    elif has_langsmith(getattr(hook.config.get('callbacks'), 'handlers', ())):
        keeper = 'LangSmith'
    else:
        return None
    return GuardrailUsageError(
        f'This agent gives each prompt to {keeper} before the input guards see it. '
        'Wrap it: agent = with_guarded_input(create_agent(...)).'
    )
