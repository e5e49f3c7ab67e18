"""Screening a run's input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from guardrails_core.adapter import GuardRun, unpacked
from guardrails_openai_agents.attachments import with_clean_files
from guardrails_openai_agents.history import screen_history
from guardrails_openai_agents.items import Item, as_items, readable
from guardrails_openai_agents.scope import Scope


async def screen_input(scope: Scope, input: str | Sequence[Any]) -> str | list[Item]:
    """The input as it may be stored and sent. Its last user message is the new turn. Raises `InputBlocked`."""
    if isinstance(input, str):
        return await _screen_prompt(scope.run, input)  # type: ignore[no-any-return]
    items = as_items(input)
    new = next((index for index in reversed(range(len(items))) if items[index].get('role') == 'user'), None)
    items = await screen_history(scope.run, items, new_turn=new)
    if new is not None:
        scope.items = [*as_items(scope.items), *items[:new]]
        items[new] = {**items[new], 'content': await _screen_prompt(scope.run, items[new].get('content') or '')}
    return items


async def await_parallel_guards(scope: Scope) -> None:
    """Have the parallel guards judge the prompt now, and not beside the model call. Raises `InputBlocked`."""
    async with scope.run.overlap():
        pass


async def _screen_prompt(run: GuardRun, content: Any) -> Any:
    outcome = await run.input(readable(await with_clean_files(run, 'input', content)))
    if outcome.refused:
        raise outcome.error()
    return unpacked(outcome.value)
