"""A person's approval or rejection holds, however it reaches the run."""

import gc
from copy import copy

import pytest
from agents import Agent, RunContextWrapper, function_tool, handoff, input_guardrail
from agents import GuardrailFunctionOutput as Output
from pydantic import TypeAdapter

from guardrails_core import GuardrailResult
from guardrails_openai_agents import approval_reason
from tests.openai_agents_adapter.common import FakeModel, Plain, ask, everywhere, runner
from tests.openai_agents_adapter.fakes import call, output_of, play

pytestmark = pytest.mark.anyio


def paying(needs_approval=True):
    paid = []

    @function_tool(needs_approval=needs_approval)
    def pay(to: str) -> str:
        paid.append(to)
        return 'paid'

    return pay, paid


def payments(*people):
    return [item for to in people for item in output_of(call('pay', to, to=to))]


def reached(agent, route):
    if route == 'handoff':
        return Agent('triage', model=FakeModel(call('transfer_to_billing')), handoffs=[agent])
    for name in {'direct': (), 'tool': ('outer',), 'two tools': ('inner', 'outer')}[route]:
        agent = Agent(name, model=FakeModel(call(name, name, input='go'), 'done'), tools=[agent.as_tool(name, '')])
    return agent


@pytest.mark.parametrize('route', ['direct', 'handoff', 'tool', 'two tools'])
@pytest.mark.parametrize('first', [Plain, everywhere()], ids=['paused plain', 'paused guarded'])
async def test_a_loaded_state_takes_decisions_on_the_results_own_items(stream, route, first):
    pay, paid = paying()
    agent = reached(Agent('billing', model=FakeModel(payments('ann', 'bob', 'cy'), 'done'), tools=[pay]), route)
    paused = await play(first, stream, agent, 'Pay')
    ann, bob, cy = paused.interruptions
    state = paused.to_state()
    state.approve(ann, always_approve=True)
    state = await everywhere().load_state(agent, state.to_string())
    state.reject(bob)
    state.approve(cy)
    state = await everywhere().load_state(agent, state.to_string())
    result = await play(everywhere(), stream, agent, state)
    assert (sorted(paid), result.interruptions) == (['ann', 'cy'], [])


@pytest.mark.parametrize('first', [Plain, everywhere()], ids=['paused plain', 'paused guarded'])
@pytest.mark.parametrize('is_transported', [False, True])
@pytest.mark.parametrize('route', ['direct', 'handoff'])
async def test_a_standing_rejection_in_a_reused_context(stream, first, is_transported, route):
    async def unless_bob(context, args, call_id):
        return args['to'] != 'bob'

    pay, paid = paying(unless_bob)
    agent = reached(Agent('billing', model=FakeModel(payments('ann'), payments('bob'), 'done'), tools=[pay]), route)
    context = RunContextWrapper(None)
    context.reject_tool((await play(first, stream, agent, 'Pay', context=context)).interruptions[0], always_reject=True)
    if is_transported:
        converter = TypeAdapter(RunContextWrapper)
        context = converter.validate_json(converter.dump_json(context))
    if route == 'handoff':
        agent.model = FakeModel(call('transfer_to_billing', 'again'))
    gc.collect()
    result = await play(everywhere(), stream, agent, 'Pay', context=context)
    assert (paid, result.final_output) == ([], 'done')


async def test_a_rejection_from_a_plain_run_beats_an_older_standing_approval():
    pay, paid = paying()
    agent = Agent('billing', model=FakeModel(payments('ann'), payments('bob'), payments('cy'), 'done'), tools=[pay])
    context = RunContextWrapper(None)
    context.approve_tool((await everywhere().run(agent, 'Pay', context=context)).interruptions[0], always_approve=True)
    context.reject_tool((await Plain.run(agent, 'Pay', context=context)).interruptions[0], always_reject=True)
    assert ((await everywhere().run(agent, 'Pay', context=context)).final_output, paid) == ('done', [])


async def test_a_standing_approval_does_not_pass_to_a_copy_of_the_agent():
    pay, paid = paying()
    agent = Agent('billing', model=FakeModel(payments('ann'), payments('bob')), tools=[pay])
    context = RunContextWrapper(None)
    context.approve_tool((await everywhere().run(agent, 'Pay', context=context)).interruptions[0], always_approve=True)
    result = await everywhere().run(other := copy(agent), 'Pay', context=context)
    assert (paid, len(result.interruptions), result.last_agent is other) == ([], 1, True)


async def test_standing_approvals_of_one_tool_for_two_agents():
    pay, paid = paying(needs_approval=False)
    second = Agent('second', model=FakeModel(payments('bob'), payments('cy'), 'done'), tools=[pay])
    agent = Agent('first', model=FakeModel(payments('ann'), call('transfer_to_second')), tools=[pay], handoffs=[second])
    guarded = runner(tool_args=[ask])
    result = await guarded.run(agent, 'Pay')
    while result.interruptions:
        state = result.to_state()
        state.approve(result.interruptions[0], always_approve=True)
        result = await guarded.run(agent, state)
    assert paid == ['ann', 'bob', 'cy']


@pytest.mark.parametrize('first', [Plain, everywhere()], ids=['paused plain', 'paused guarded'])
@pytest.mark.parametrize('chosen', ['left', 'right'])
async def test_agents_that_differ_only_in_their_guardrails_keep_their_decisions(first, chosen):
    pay, paid = paying()
    targets = {
        name: Agent(
            'billing',
            model=FakeModel(payments('ann'), name),
            tools=[pay],
            input_guardrails=[input_guardrail(name=name)(lambda *_: Output(None, False))],
        )
        for name in ('right', 'left')
    }
    links = [handoff(target, tool_name_override=name) for name, target in targets.items()]
    agent = Agent('triage', model=FakeModel(call(chosen)), handoffs=links)
    state = (await first.run(agent, 'Pay')).to_state()
    state.reject(state.get_interruptions()[0])
    result = await everywhere().run(agent, await everywhere().load_state(agent, state.to_string()))
    assert (paid, result.final_output) == ([], chosen)


async def test_runs_that_share_an_agent_and_a_call_id_keep_their_own_reasons(stream):
    agent = Agent('billing', model=FakeModel(payments('ann')), tools=[paying(needs_approval=False)[0]])
    guarded = runner(tool_args=[lambda ctx, call: GuardrailResult.approve(ctx.deps)])
    results = [await play(guarded, stream, agent, 'Pay', context=user) for user in ('kim', 'lee')]
    assert [approval_reason(result.interruptions[0]) for result in results] == ['kim', 'lee']
    assert [approval_reason(result.to_state().get_interruptions()[0]) for result in results] == ['kim', 'lee']
