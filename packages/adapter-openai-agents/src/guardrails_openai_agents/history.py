"""Screening old items, supplied or stored, each by its own stage."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import MASK, GuardRun, Parts, unpacked
from guardrails_openai_agents.arguments import clean_call, parsed
from guardrails_openai_agents.attachments import with_clean_files
from guardrails_openai_agents.items import CALLS, Item, call_arguments, readable, text_key, unlinked

_STAGES: dict[str, Any] = {'user': 'input', 'assistant': 'output'}
_OTHER_RESULTS = ('mcp_call', 'shell_call_output', 'local_shell_call_output', 'apply_patch_call_output')


async def screen_history(
    run: GuardRun, items: list[Item], *, new_turn: int | None = None, stored: bool = False
) -> list[Item]:
    """The items as they may be sent. The one at `new_turn` is left as it is."""
    # No earlier run has seen what follows the model's last item.
    seen = len(items)
    while seen and not stored and not _is_from_model(items[seen - 1]):
        seen -= 1
    skipped = _settled(run, items[:seen]) | {new_turn}
    calls, kept, rethought = _calls_in(items), list(items), set()
    for index, item in enumerate(items):
        if index not in skipped:
            kept[index] = await _screen_item(run, item, calls, unseen=index >= seen)
            if kept[index] is not item and item.get('type') == 'reasoning':
                rethought.add(index)
    return _unlink_responses(kept, rethought) if rethought else kept


def note_resumed_items(run: GuardRun, items: list[Item]) -> None:
    """Tell the run of an agent used as a tool what was withheld before it paused. Those items need no screening."""
    calls = _calls_in(items)
    if not any((item.get('type') or '').endswith('_output') for item in items):  # No tool has run, so it is a new run.
        return
    for item in items:
        run.note_quoted(call_arguments(item))
        run.note_history(item.get(text_key(item)), _answered_by(item, calls) if 'output' in item else None)


def _calls_in(items: list[Item]) -> dict[Any, Item]:
    return {item.get('call_id'): item for item in items if item.get('type') in CALLS}


def _answered_by(result: Item, calls: dict[Any, Item]) -> ToolCallInfo:
    asked = calls.get(result.get('call_id'), {})
    args = parsed(asked['arguments']) if 'arguments' in asked else {'input': asked.get('input')}
    return ToolCallInfo(asked.get('name', ''), args or {}, result.get('call_id', ''))


def _settled(run: GuardRun, items: list[Item]) -> set[int]:
    """The places of the plain messages that one pass finds clean, which is most of a long conversation."""
    settled: set[int] = set()
    for role, stage in _STAGES.items():
        texts = {at: text for at, item in enumerate(items) if item.get('role') == role and (text := _plain_text(item))}
        if texts:
            clean = run.settled(stage, texts.values())
            settled.update(at for at, text in texts.items() if text in clean)
    return settled


def _plain_text(message: Item) -> str | None:
    content = message.get('content')
    if isinstance(content, list) and len(content) == 1 and isinstance(content[0], dict):
        content = content[0].get('text') if content[0].get('type') in ('input_text', 'output_text') else None
    return content if isinstance(content, str) and 'tool_calls' not in message else None


def _unlink_responses(items: list[Item], rethought: set[int]) -> list[Item]:
    def is_in_response(index: int) -> bool:
        item = items[index]
        return item.get('role', 'assistant') == 'assistant' and not (item.get('type') or '').endswith('_output')

    kept: list[Item] = []
    for _, group in groupby(range(len(items)), is_in_response):
        places = list(group)
        together = [items[index] for index in places]
        kept += unlinked(together) if rethought.intersection(places) else together
    return kept


def _is_from_model(item: Item) -> bool:
    return item.get('role') == 'assistant' or item.get('type') in CALLS


async def _screen_item(run: GuardRun, item: Item, calls: dict[Any, Item], *, unseen: bool) -> Item:
    role, kind = item.get('role'), item.get('type') or ''
    if role in ('system', 'developer'):  # The application's own, but it may be a summary of earlier turns.
        run.note_quoted(item.get('content'))
        return item
    if kind.endswith('_call') or 'tool_calls' in item:
        run.note_quoted(item.get('tool_calls') or call_arguments(item))
    if role == 'tool':
        return await _screen_field(run, 'tool_result', item, 'content', call=ToolCallInfo('', {}), unseen=unseen)
    if role == 'assistant':
        return await _screen_field(run, 'output', await _screen_chat_calls(run, item), 'content', kind='output_text')
    if role is not None:
        return await _screen_field(run, 'input', item, 'content', unseen=unseen)
    if kind in CALLS:
        return {**item, **changes} if (changes := await clean_call(run, item)) else item
    if kind.removesuffix('_output') in CALLS:
        return await _screen_field(run, 'tool_result', item, 'output', call=_answered_by(item, calls), unseen=unseen)
    if kind in _OTHER_RESULTS:
        changes = await clean_call(run, item) if item.get('arguments') else {}
        if item.get('output'):
            call = ToolCallInfo(item.get('name') or kind.removesuffix('_call_output'), {})
            changes['output'] = await run.scrub('tool_result', item['output'], call)
        return {**item, **changes}
    if kind == 'compaction':  # Only the provider can read it.
        run.note_hidden_history()
    if kind == 'reasoning':
        cleaned = await _screen_field(run, 'output', item, 'summary', kind='summary_text')
        cleaned = await _screen_field(run, 'output', cleaned, 'content', kind='reasoning_text')
        if cleaned is not item:
            return {key: value for key, value in cleaned.items() if key not in ('encrypted_content', 'provider_data')}
    return item


async def _screen_chat_calls(run: GuardRun, message: Item) -> Item:
    """CAI also takes history in the Chat Completions form, where calls are inside the message."""
    if not message.get('tool_calls'):
        return message
    calls = []
    for call in message['tool_calls']:
        function = call.get('function')
        calls.append({**call, 'function': {**function, **await clean_call(run, function)}} if function else call)
    return {**message, 'tool_calls': calls}


async def _screen_field(
    run: GuardRun,
    stage: Any,
    item: Item,
    key: str,
    *,
    kind: str = 'input_text',
    call: ToolCallInfo | None = None,
    unseen: bool = False,
) -> Item:
    if not item.get(key):
        return item
    if not getattr(run.guards, stage):
        run.note_history(item[key], call)
        return item
    if (content := await with_clean_files(run, stage, item[key], call)) is not item[key]:
        item = {**item, key: content}
    value = readable(content, kind)
    kept = await run.history(stage, value, call, unseen=unseen)
    if kept is value:
        return item
    if kept is MASK and isinstance(value, Parts):
        return {**item, key: [value.write(None, MASK)]}
    return {**item, key: unpacked(kept) if isinstance(kept, str | Parts) else str(kept)}
