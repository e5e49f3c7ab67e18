"""Every agent that a run reaches is guarded, and the caller sees only their own."""

import copy
from dataclasses import dataclass, replace

import pytest
from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    GuardrailFunctionOutput,
    Handoff,
    ModelBehaviorError,
    RunConfig,
    RunHooks,
    Runner,
    SQLiteSession,
    ToolsToFinalOutputResult,
    UserError,
    function_tool,
    handoff,
    output_guardrail,
)
from agents.sandbox import SandboxAgent
from agents.tool_context import ToolContext

from guardrails_core import GuardrailResult, GuardrailUsageError, OutputBlocked, guard
from guardrails_core.detectors import blocked_keywords, redact_secrets, require_approval
from tests.openai_agents_adapter.common import (
    CANARY,
    GONE,
    KEY,
    FakeModel,
    allow,
    everywhere,
    is_clean,
    no_canary,
    recording_tool,
    runner,
)
from tests.openai_agents_adapter.fakes import call, play, shown

pytestmark = pytest.mark.anyio


def by_hand(agent):
    async def choose(context, arguments):
        return agent

    return Handoff('transfer_to_billing', 'Billing.', {}, choose, agent.name)


def copied(agent):
    made = copy.copy(handoff(Agent('billing')))
    made.on_invoke_handoff = by_hand(agent).on_invoke_handoff
    return made


@pytest.mark.parametrize('link', [lambda agent: agent, handoff, by_hand, copied])
async def test_a_handoff_target_is_guarded(stream, link, sdk_spans):
    tool, ran = recording_tool(result=KEY)
    billing = Agent('billing', model=FakeModel(call('lookup', 'c2', query=KEY), f'Use {KEY}'), tools=[tool])
    triage = Agent('triage', model=FakeModel(call('transfer_to_billing')), handoffs=[link(billing)])
    events = []
    result = await play(everywhere(), stream, triage, 'hi', events)
    assert (result.final_output, ran) == (f'Use {GONE}', [GONE])
    assert result.last_agent is billing
    assert is_clean(result, events, billing.model.requests, sdk_spans.contents())


async def test_a_cycle_runs_input_guards_once_and_names_the_users_agents(stream):
    prompts, events = [], []
    first = Agent('first', model=FakeModel(call('transfer_to_second'), KEY))
    second = Agent('second', model=FakeModel(call('transfer_to_first', 'c2')), handoffs=[handoff(first)])
    first.handoffs.append(second)
    before = [agent.clone() for agent in (first, second)]
    guarded = runner(input=[lambda text: not prompts.append(text)], output=[redact_secrets])
    result = await play(guarded, stream, first, 'hi', events)
    assert (result.final_output, prompts) == (GONE, ['hi'])
    assert [id(item.agent) for item in result.new_items] == [id(a) for a in (first, first, second, second, first)]
    assert result.new_items[1].target_agent is second
    assert [first, second] == before
    if stream:
        assert result.current_agent is first
        named = [
            getattr(event, 'new_agent', None) or event.item.agent for event in events if not hasattr(event, 'data')
        ]
        assert {id(agent) for agent in named} == {id(first), id(second)}


async def test_last_agent_carries_no_guards_into_the_next_run(stream):
    agent = Agent('a', model=FakeModel(KEY))
    last = (await play(everywhere(), stream, agent, 'hi')).last_agent
    assert (await play(everywhere(), stream, last, 'hi')).final_output == GONE
    assert (await play(everywhere(allow), stream, last, 'hi')).final_output == KEY
    assert (await Runner.run(last, 'hi')).final_output == KEY


async def test_callbacks_are_given_the_users_objects(stream):
    seen = []

    class Hooks(RunHooks):
        async def on_agent_start(self, context, agent):
            seen.append(agent)

        async def on_tool_start(self, context, agent, tool):
            seen.extend([agent, tool])

    class OwnHooks(AgentHooks):
        async def on_end(self, context, agent, output):
            seen.append(agent)

    @function_tool(is_enabled=lambda context, agent: not seen.append(agent))
    def probe(context: ToolContext) -> str:
        seen.append(context.agent)
        return 'ok'

    def instructions(context, agent):
        seen.append(agent)
        return 'Be brief.'

    @output_guardrail
    def native(context, agent, output):
        return GuardrailFunctionOutput(seen.append(agent), False)

    config = RunConfig(call_model_input_filter=lambda data: seen.append(data.agent) or data.model_data)
    model = FakeModel(call('probe'), 'done')
    agent = Agent(
        'a', instructions=instructions, model=model, tools=[probe], hooks=OwnHooks(), output_guardrails=[native]
    )
    await play(everywhere(allow), stream, agent, 'hi', hooks=Hooks(), run_config=config)
    assert {id(each) for each in seen} == {id(agent), id(probe)}


async def test_a_tool_added_during_the_run_is_guarded():
    tool, _ = recording_tool(result=KEY)

    class Adding(AgentHooks):
        async def on_start(self, context, agent):
            agent.tools = [tool]

    agent = Agent('a', model=FakeModel(call('lookup', query='x'), 'done'), hooks=Adding())
    await everywhere().run(agent, 'hi')
    assert GONE in agent.model.requests[-1]


async def test_a_handoff_can_be_hidden():
    agent = Agent('a', model=FakeModel(call('transfer_to_admin')), handoffs=[Agent('admin'), Agent('billing')])
    with pytest.raises(ModelBehaviorError):
        await runner(hidden_tools=['transfer_to_admin']).run(agent, 'hi')
    assert agent.model.offered == [['transfer_to_billing']]


def parent_of(child, **options):
    model = FakeModel(call('helper', input='look it up'), 'done')
    return Agent('parent', model=model, tools=[child.as_tool('helper', 'Helps.', **options)])


@pytest.mark.parametrize('own_config', [False, True])
async def test_an_agent_used_as_a_tool_is_guarded(stream, own_config, sdk_spans):
    tool, ran = recording_tool(result=KEY)
    model, events, session = FakeModel(call('lookup', 'c2', query=KEY), f'It is {KEY}'), [], SQLiteSession('child')
    child = Agent('child', model=None if own_config else model, tools=[tool])
    config = RunConfig(model=model) if own_config else None
    parent = parent_of(child, run_config=config, on_stream=events.append if stream else None, session=session)
    result = await play(everywhere(), stream, parent, 'hi')
    assert ran == [GONE]
    assert f'It is {GONE}' in parent.model.requests[-1]
    assert bool(events) == stream
    assert is_clean(result, events, model.requests, await session.get_items(), sdk_spans.contents())
    session.close()


async def test_what_redacts_a_childs_result_also_cleans_its_stream_and_spans(sdk_spans):
    events = []
    parent = parent_of(Agent('child', model=FakeModel(f'It is {KEY}')), on_stream=events.append)
    await runner(tool_result=[redact_secrets]).run(parent, 'hi')
    assert events
    assert is_clean(events, parent.model.requests, sdk_spans.contents())


async def test_a_childs_answer_is_a_tool_result_and_not_the_output():
    seen = []

    def note(ctx, value):
        seen.append((ctx.stage, ctx.agent, getattr(value, 'result', value)))
        return True

    await runner(input=[note], tool_result=[note], output=[note]).run(
        parent_of(Agent('c', model=FakeModel('ok'))), 'hi'
    )
    assert seen == [('input', 'parent', 'hi'), ('tool_result', 'parent', 'ok'), ('output', 'parent', 'done')]


async def test_a_failure_inside_a_child_is_not_swallowed(stream):
    def crash(call):
        return GuardrailResult.allow() if call.name == 'helper' else 1 / 0

    child = Agent('child', model=FakeModel(call('lookup', 'c2', query='x')), tools=[recording_tool()[0]])
    parent = parent_of(child)
    with pytest.raises(ZeroDivisionError):
        await play(runner(tool_args=[crash]), stream, parent, 'hi')
    assert len(parent.model.requests) == 1
    with pytest.raises(OutputBlocked):
        parent = parent_of(Agent('child', model=FakeModel(CANARY)))
        await play(runner(output=[blocked_keywords([CANARY])]), stream, parent, 'hi')


async def test_a_childs_own_error_still_goes_to_its_handler():
    def broken(request, tools):
        raise UserError('down')

    result = await everywhere(allow).run(parent_of(Agent('child', model=FakeModel(broken))), 'hi')
    assert result.final_output == 'done'


async def test_an_agent_tool_whose_agent_is_out_of_reach_is_refused():
    tool = Agent('child').as_tool('helper', 'Helps.')

    async def wrapped(context, arguments):
        return await tool.on_invoke_tool(context, arguments)

    agent = Agent('parent', model=FakeModel('done'), tools=[replace(tool, on_invoke_tool=wrapped)])
    with pytest.raises(GuardrailUsageError, match='as_tool'):
        await everywhere().run(agent, 'hi')
    assert not agent.model.requests


async def test_a_sandbox_agent_is_refused():
    with pytest.raises(GuardrailUsageError, match='SandboxAgent'):
        await everywhere().run(SandboxAgent(name='coder', model=FakeModel('done')), 'hi')


async def test_a_guarded_run_inside_a_tool_keeps_its_own_guards(stream):
    @function_tool
    async def inner() -> str:
        return (await runner(output=[redact_secrets]).run(Agent('inner', model=FakeModel(KEY)), 'hi')).final_output

    agent = Agent('outer', model=FakeModel(call('inner'), KEY), tools=[inner])
    assert (await play(everywhere(allow), stream, agent, 'hi')).final_output == KEY
    assert GONE in agent.model.requests[-1]


async def test_a_tool_of_an_agent_that_was_not_reached_is_no_typo(recwarn):
    child = Agent('child', tools=[recording_tool('erase')[0]])
    billing = Agent('billing', tools=[recording_tool('refund')[0], child.as_tool('helper', '')])
    agent = Agent('triage', model=FakeModel('done'), handoffs=[handoff(billing)])
    await runner(tool_args=[guard(allow, tools=['refund'])], hidden_tools=['erase']).run(agent, 'hi')
    assert not recwarn.list


async def test_an_agent_tool_with_parameters_rebuilt_under_another_name():
    @dataclass(slots=True)
    class Task:
        topic: str
        depth: int = 1

    seen, (tool, ran) = [], recording_tool()
    child = Agent('child', model=FakeModel(call('lookup', 'c2', query=KEY), 'ok'), tools=[tool])
    made = child.as_tool('helper', '', parameters=Task)
    rebuilt = FunctionTool('ask', '', made.params_json_schema, made.on_invoke_tool)
    agent = Agent('parent', model=FakeModel(call('ask', topic='x'), 'done'), tools=[rebuilt])
    await runner(tool_args=[redact_secrets, lambda call: not seen.append(call.args)]).run(agent, 'hi')
    assert (seen[0], ran) == ({'topic': 'x', 'depth': 1}, [GONE])


async def test_a_tool_use_function_and_a_trip_name_the_users_objects(stream):
    tool, _ = recording_tool()

    def decide(context, results):
        return ToolsToFinalOutputResult(results[0].tool is not tool, 'a copy')

    agent = Agent('a', model=FakeModel(call('lookup', query='x'), CANARY), tools=[tool], tool_use_behavior=decide)
    with pytest.raises(OutputBlocked) as caught:
        await play(runner(output=[no_canary]), stream, agent, 'hi')
    assert [item.agent is agent for item in caught.value.run_data.new_items] == [True, True]


@pytest.mark.filterwarnings('ignore:The guard set names a tool')
@pytest.mark.parametrize('link', [handoff, lambda agent: agent])
async def test_a_guard_that_names_a_handoff_is_refused(stream, link):
    admin = Agent('admin', model=FakeModel('done'))
    agent = Agent('a', model=FakeModel(call('transfer_to_admin')), handoffs=[link(admin)])
    gate = [require_approval(['transfer_to_admin'])]
    with pytest.raises(GuardrailUsageError, match='is a handoff'):
        await play(runner(tool_args=gate), stream, agent, 'hi')
    assert not agent.model.requests
    lenient = runner(tool_args=gate, unguarded_tools=['transfer_to_admin'])
    assert (await play(lenient, stream, agent, 'hi')).last_agent is admin


@pytest.mark.parametrize('answer', ['All is well.', CANARY])
async def test_a_childs_stream_waits_for_your_own_guard_on_its_result(answer):
    events = []
    parent = parent_of(Agent('child', model=FakeModel(answer)), on_stream=events.append)
    await runner(tool_result=[no_canary]).run(parent, 'hi')
    assert ''.join(shown([each['event'] for each in events])) == ('' if answer == CANARY else answer)
    assert is_clean(events, parent.model.requests)


async def test_an_agent_class_is_not_told_of_a_subclass():
    class Registered(Agent):
        def __init_subclass__(cls, *, team):
            super().__init_subclass__()

    class Support(Registered, team='support'):
        pass

    assert (
        await play(everywhere(redact_secrets), False, Support('a', model=FakeModel('done')), 'hi')
    ).final_output == 'done'
