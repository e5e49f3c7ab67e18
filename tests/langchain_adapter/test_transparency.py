"""An agent behaves as it does unguarded, while its guards find nothing."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, wrap_model_call
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, field_validator

from guardrails_core import GuardrailResult, GuardSet, OutputBlocked
from guardrails_core.detectors import redact_secrets, require_approval
from guardrails_core.testing.canary import CANARY, KEY
from guardrails_core.testing.props import PLACEHOLDER, Spy
from guardrails_core.testing.trial import REFUSAL
from guardrails_langchain import Guardrails
from tests.langchain_adapter.running import guarded
from tests.langchain_adapter.scripted import calling, saying

EVERYWHERE = dict.fromkeys(('input', 'tool_args', 'tool_result', 'output'), (redact_secrets,))
CALLERS_TOOL = {'name': 'open_map', 'parameters': {'type': 'object', 'properties': {}}}


@tool
def known() -> str:
    """A tool that the agent has."""
    return 'known'


@tool
def unknown() -> str:
    """A tool that only middleware offers."""
    return 'unknown'


class Offer(AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return handler(request.override(tools=[*request.tools, unknown]))

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(tools=[*request.tools, unknown]))


def test_one_middleware_adds_a_tool_node_only_to_the_agent_that_has_tools():
    middleware = [Guardrails(GuardSet(**EVERYWHERE)), Guardrails(GuardSet(), name='second')]
    for tools, has_node in (([], False), ([known], True), ([CALLERS_TOOL], False)):
        assert ('tools' in create_agent(saying('done'), tools, middleware=middleware).nodes) == has_node


@pytest.mark.parametrize('tools', [[], [known]])
def test_a_tool_that_nothing_can_run_is_still_an_error(thread, tools):
    with pytest.raises(ValueError, match=r'Unknown tools: ..unknown'):
        thread(guarded(saying('done'), tools, before=[Offer()], **EVERYWHERE)).send()


def test_a_call_for_the_caller_ends_the_run(thread):
    chat = thread(guarded(saying(calling('open_map', city='Oslo')), [CALLERS_TOOL], **EVERYWHERE)).send()
    assert [call['args'] for call in chat.messages[-1].tool_calls] == [{'city': 'Oslo'}]


@pytest.mark.parametrize(
    ('city', 'guards', 'told'),
    [
        (CANARY, {'tool_args': [Spy()]}, REFUSAL),
        (PLACEHOLDER, {'input': [redact_secrets]}, "the argument 'city'"),
        ('Oslo', {'tool_args': [require_approval(['open_map'])]}, 'needs approval'),
        ('Oslo', {'hidden_tools': ['open_map']}, 'not available'),
    ],
)
def test_a_refused_call_is_not_handed_to_the_caller(thread, city, guards, told):
    model = saying(calling('open_map', city=city), 'I cannot.')
    chat = thread(guarded(model, [CALLERS_TOOL], **guards)).send(KEY)
    assert told in model.requests[-1][-1].text
    assert [message.text for message in chat.messages[1:]] == ['I cannot.']
    with pytest.raises(OutputBlocked):
        thread(guarded(saying(calling('open_map', city=city)), [CALLERS_TOOL], **guards)).send(KEY)


def test_the_caller_gets_replaced_arguments(thread):
    guards = [lambda call: GuardrailResult.replace({'city': 'Bergen'})]
    chat = thread(guarded(saying(calling('open_map', city='Oslo')), [CALLERS_TOOL], tool_args=guards)).send()
    assert chat.messages[-1].tool_calls[0]['args'] == {'city': 'Bergen'}


@pytest.mark.parametrize('item', ['tea', 'invalid'])
def test_validators_run_as_often_as_without_guards(thread, item):
    seen = []

    class Order(BaseModel):
        item: str

        @field_validator('item')
        @classmethod
        def note(cls, value):
            seen.append(value)
            assert value != 'invalid'
            return value

    def plain(order: Order) -> str:
        """Order."""
        return order.item

    def injected(order: Order, runtime: ToolRuntime) -> str:
        """Order."""
        return order.item

    for function in (plain, injected):
        reply = calling(function.__name__, order={'item': item})
        ends = []
        for agent in (
            create_agent(saying(reply, 'done'), [function], checkpointer=InMemorySaver()),
            guarded(saying(reply, 'done'), [function], **EVERYWHERE),
        ):
            seen.clear()
            ends.append((thread(agent).send().messages[2].text, len(seen)))
        assert ends[0] == ends[1]


def test_middleware_may_build_a_request_from_nothing():
    @wrap_model_call
    def rebuild(request, handler):
        return handler(ModelRequest(model=request.model, messages=request.messages))

    agent = guarded(saying(KEY), before=[rebuild], **EVERYWHERE)
    assert (
        agent.invoke({'messages': ['hello']}, {'configurable': {'thread_id': '1'}})['messages'][-1].text == PLACEHOLDER
    )


def test_a_subclass_hands_out_no_refused_call():
    class Logged(Guardrails):
        def wrap_model_call(self, request, handler):
            return super().wrap_model_call(request, handler)

    model = saying(calling('open_map', city=CANARY), 'I cannot.')
    agent = create_agent(model, [CALLERS_TOOL], middleware=[Logged(GuardSet(tool_args=[Spy()]))])
    assert agent.invoke({'messages': ['Map']})['messages'][-1].text == 'I cannot.'


def test_an_inner_agent_that_stores_nothing_needs_no_wrapper(thread):
    inner = create_agent(saying('inner'), middleware=[Guardrails(GuardSet(**EVERYWHERE))], checkpointer=False)

    def ask() -> str:
        """Ask the other agent."""
        return str(inner.invoke({'messages': ['hello']})['messages'][-1].text)

    assert thread(guarded(saying(calling('ask'), 'done'), [ask])).send().messages[2].text == 'inner'
