"""The input stage. It is a node of its own, so that no other middleware's model call or summary gets the raw text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.types import GraphOutput

from guardrails_core import GuardrailResult, InputBlocked
from guardrails_core.adapter import MASK, Outcome, unpacked
from guardrails_langchain.assembly import Assembly
from guardrails_langchain.content import last_index, supplied
from guardrails_langchain.file_names import with_clean_names
from guardrails_langchain.history import screen_history
from guardrails_langchain.recording import raw_input_error
from guardrails_langchain.run_state import Hook


async def screen_input(hook: Hook, messages: Sequence[BaseMessage], assembly: Assembly) -> dict[str, Any] | None:
    """The update that replaces what the guards changed. A block or a crash takes effect in place of the model call.

    A node that raises writes nothing, so raising here would leave the prompt in the thread.
    """
    hook.state.failure = hook.state.failure or raw_input_error(hook, assembly)
    screened = await screened_input(hook, messages, may_overlap=not hook.sync)
    hook.state.has_judged_prompt = True
    changed = [new for new, old in zip(screened, messages, strict=True) if new is not old]
    return {'messages': changed} if changed else None


async def screened_input(
    hook: Hook, messages: Sequence[BaseMessage], *, may_overlap: bool, start: int = 0
) -> list[BaseMessage]:
    """The messages, with those from `start` on as they may be kept. A block or a crash is noted in the run's state."""
    state, hook.messages = hook.state, ()
    # The last user message is the prompt whatever follows it, so that nothing can hide it.
    screened, place = list(messages), last_index(messages, 'user')
    if place is not None and place >= start and state.uncleared([messages[place]]):
        screened[place] = masked(messages[place])
        state.clear(screened[place])
    else:
        place = None
    try:
        with hook.judging():
            state.raise_failure()
            screened = await screen_history(hook, screened, new=('user', 'tool'), start=start)
            if place is not None and messages[place].content != MASK:
                hook.messages, state.has_judged_prompt = screened[:place], True
                screened[place] = await _judged(hook, messages[place], may_overlap)
                state.clear(screened[place])
    except Exception as error:
        if error is not state.failure:
            raise
    return screened


async def _judged(hook: Hook, prompt: BaseMessage, may_overlap: bool) -> BaseMessage:
    outcome = await hook.run.input(supplied(prompt.content))
    if hook.run.needs_overlap and not may_overlap:
        try:
            async with hook.run.overlap():
                pass
        except InputBlocked as error:
            if not error.verdict:
                raise
            outcome = Outcome('input', error.verdict, None)
    if outcome.refused:
        hook.state.refused_prompt = outcome
        return masked(prompt)
    content = await with_clean_names(hook.run, 'input', unpacked(outcome.value) if outcome.changed else prompt.content)
    return prompt if content is prompt.content else prompt.model_copy(update={'content': content})


def masked(prompt: BaseMessage) -> HumanMessage:
    """What stays of a blocked prompt. Some providers refuse a conversation whose turns do not alternate."""
    return HumanMessage(MASK, id=prompt.id)


def refusal_message(outcome: Outcome) -> AIMessage:
    return AIMessage(outcome.message, response_metadata={'guardrail': {'guard': outcome.verdict.guard}})


def refusal(result: Mapping[str, Any] | GraphOutput[Any] | BaseMessage) -> GuardrailResult | None:
    """The verdict that blocked the prompt, given a run's result or last message. `None` for a real answer."""
    state: Any = result.value if isinstance(result, GraphOutput) else result
    message = state if isinstance(state, BaseMessage) else state['messages'][-1]
    mark = message.response_metadata.get('guardrail')
    return GuardrailResult('block', str(message.text), guard=mark['guard']) if mark else None
