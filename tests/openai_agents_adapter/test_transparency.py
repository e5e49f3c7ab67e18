"""Guards that find nothing change nothing, and the SDK's own checks still work. Most cases also run unguarded."""

import asyncio
import gc
import pickle
import traceback
import weakref
from contextvars import ContextVar
from copy import deepcopy
from typing import Annotated

import pytest
from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    MultiProvider,
    OpenAIResponsesModel,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    ToolTimeoutError,
    UserError,
    function_tool,
)
from agents.testing import ModelStep, ScriptedModel
from openai import AsyncOpenAI
from pydantic import AfterValidator, BaseModel, model_validator

from guardrails_core import GuardrailResult, InputBlocked
from guardrails_core.detectors import redact_secrets
from guardrails_core.testing import Call, Reply
from guardrails_openai_agents import approval_reason
from tests.openai_agents_adapter.common import (
    CANARY,
    FakeModel,
    Plain,
    allow,
    ask,
    everywhere,
    no_canary,
    recording_tool,
    runner,
)
from tests.openai_agents_adapter.fakes import call, events_of, output_of, play, typed_event

pytestmark = pytest.mark.anyio


@pytest.fixture(params=['plain', 'detectors', 'functions'])
def host(request):
    return Plain if request.param == 'plain' else everywhere(redact_secrets if request.param == 'detectors' else allow)


async def approved(host, agent):
    state = (await host.run(agent, 'Go')).to_state()
    state.approve(state.get_interruptions()[0])
    return state


@pytest.mark.parametrize('change', ['assign', 'append', 'assign and restore'])
@pytest.mark.parametrize('other', [Plain, everywhere()], ids=['beside plain', 'beside guarded'])
async def test_runs_that_share_an_agent_stop_when_its_tools_change(host, other, stream, change):
    (wipe, ran), granted = recording_tool('wipe'), asyncio.Event()

    class GrantToAdmin(RunHooks):
        async def on_agent_start(self, context, agent):
            if context.context == 'guest':
                waiting.set()
                return await granted.wait()
            await waiting.wait()
            if change == 'append':
                agent.tools.append(wipe)
            else:
                before, agent.tools = agent.tools, [wipe]
                agent.tools = before if 'restore' in change else agent.tools
            granted.set()

    def run(host, user):
        config = RunConfig(model=FakeModel(call('wipe', query=user), 'done'))
        return play(host, stream, shared, 'Go', context=user, hooks=GrantToAdmin(), run_config=config)

    shared, waiting = Agent('shared'), asyncio.Event()
    ends = await asyncio.gather(run(host, 'guest'), run(other, 'admin'), return_exceptions=True)
    assert ([type(end) for end in ends], ran) == ([UserError, UserError], [])


async def test_runs_under_different_guards_can_share_an_agent():
    (tool, ran), arrived = recording_tool(), asyncio.Barrier(3)

    class Meet(RunHooks):
        async def on_agent_start(self, context, agent):
            await arrived.wait()

    shared = Agent('shared', tools=[tool])
    results = await asyncio.gather(
        *(
            host.run(shared, 'Go', hooks=Meet(), run_config=RunConfig(FakeModel(call('lookup', query='x'), 'done')))
            for host in (Plain, everywhere(), runner(tool_args=[ask]))
        )
    )
    assert ([len(result.interruptions) for result in results], ran) == ([0, 0, 1], ['x', 'x'])


async def test_a_tool_that_is_changed_between_runs(host):
    tool, ran = recording_tool()
    agent = Agent('a', model=FakeModel(call('lookup', query='x'), 'done', call('lookup', query='y')), tools=[tool])
    await host.run(agent, 'Go')
    tool.needs_approval = True
    assert (len((await host.run(agent, 'Go')).interruptions), ran) == (1, ['x'])


async def test_a_tool_whose_code_is_swapped_during_its_approval_check(host):
    async def swap(context, args, call_id):
        tool.on_invoke_tool = other.on_invoke_tool
        return False

    (tool, ran), (other, other_ran) = recording_tool(needs_approval=swap), recording_tool()
    with pytest.raises(UserError, match='changed during approval'):
        await host.run(Agent('a', model=FakeModel(call('lookup', query='x', limit=1)), tools=[tool]), 'Go')
    assert ran == other_ran == []


async def test_a_timeout_that_is_set_while_the_run_is_paused(host):
    @function_tool(needs_approval=True, timeout_behavior='raise_exception')
    async def hang() -> None:
        await asyncio.sleep(5)

    agent = Agent('a', model=FakeModel(call('hang'), 'done'), tools=[hang])
    state = await approved(host, agent)
    hang.timeout_seconds = 0.01
    with pytest.raises(ToolTimeoutError):
        await host.run(agent, state)


async def test_the_deadline_check_comes_before_an_approved_tool(host):
    tool, ran = recording_tool(needs_approval=True)
    agent = Agent('a', model=FakeModel(call('lookup', query='x')), tools=[tool])
    state = await approved(host, agent)
    agent.model = OpenAIResponsesModel('gpt-5.4', AsyncOpenAI(api_key='unused', base_url='http://127.0.0.1:9'))
    state.add_input([OpenAIResponsesModel.persistent_reasoning_update()])
    with pytest.raises(UserError):
        await host.run(agent, state)
    assert ran == []


async def test_a_tool_that_asks_for_the_narrow_context_gets_no_more(host):
    kinds = []

    async def invoke(context: RunContextWrapper, arguments: str) -> str:
        kinds.append(type(context))
        return 'ok'

    tool = FunctionTool('remote', '', {'type': 'object', 'properties': {}}, invoke)
    await host.run(Agent('a', model=FakeModel(call('remote'), 'done'), tools=[tool]), 'Go')
    assert kinds == [RunContextWrapper]


def ordering(kind, **options):
    """An agent whose tool has a validator, and the list of that validator's runs."""
    seen = []

    def note(item):
        seen.append(item)
        if item == 'bad':
            raise ValueError('Not sold.')
        return f'{item} {len(seen)}'

    class Order(BaseModel):
        item: Annotated[str, AfterValidator(note)]

    def order(item: Annotated[str, AfterValidator(note)]) -> str:
        return item

    if kind == 'function':
        return function_tool(order, **options), seen
    clerk = Agent('clerk', model=FakeModel(lambda request, tools: request[-1]['content']))
    return clerk.as_tool('order', '', parameters=Order, **options), seen


@pytest.mark.parametrize('kind', ['function', 'agent'])
@pytest.mark.parametrize('needs_approval', [False, True])
async def test_a_validator_runs_once_and_after_approval(host, kind, needs_approval):
    tool, seen = ordering(kind, needs_approval=needs_approval)
    agent, start = Agent('a', model=FakeModel(call('order', item='tea'), 'done'), tools=[tool]), 'Go'
    if needs_approval:
        start = await approved(host, agent)
        assert seen == []
    await host.run(agent, start)
    assert seen == ['tea']
    assert 'tea 1' in agent.model.requests[-1]


@pytest.mark.parametrize('kind', ['function', 'agent'])
async def test_a_validator_that_fails_gets_no_second_try_past_the_guards(kind):
    tool, seen = ordering(kind, failure_error_function=None)
    with pytest.raises(ModelBehaviorError, match='Invalid JSON input'):
        await everywhere().run(Agent('a', model=FakeModel(call('order', item='bad')), tools=[tool]), 'Go')
    assert seen == ['bad']


async def test_a_block_still_wins_over_a_call_that_was_judged_after_its_approval():
    tool, seen = ordering('function', needs_approval=True)
    agent = Agent('a', model=FakeModel(call('order', item='tea'), 'done'), tools=[tool])
    guarded = runner(tool_args=[lambda call: GuardrailResult.block('No tea.')])
    await guarded.run(agent, await approved(guarded, agent))
    assert ('No tea.' in agent.model.requests[-1], seen) == (True, ['tea'])


@pytest.mark.parametrize('has_validator', [False, True])
async def test_guards_are_asked_before_a_person_if_validation_runs_no_code(has_validator):
    class Order(BaseModel):
        metadata: dict[str, int]
        pattern: str = ''

    class Checked(Order):
        check = model_validator(mode='after')(lambda self: self)

    @function_tool(needs_approval=True, strict_mode=False)
    def order(order: Checked if has_validator else Order) -> None:
        pass

    agent = Agent('a', model=FakeModel(call('order', order={'metadata': {}})), tools=[order])
    [item] = (await runner(tool_args=[ask]).run(agent, 'Go')).interruptions
    assert approval_reason(item) == (None if has_validator else 'Check it.')


async def test_a_tools_edit_of_its_arguments_does_not_reach_the_guards():
    seen = []

    @function_tool
    def tag(names: Annotated[list[str], AfterValidator(sorted)]) -> None:
        names.clear()

    agent = Agent('a', model=FakeModel(call('tag', names=['b', 'a']), 'done'), tools=[tag])
    await runner(tool_result=[lambda info: not seen.append(info.args)]).run(agent, 'Go')
    assert seen == [{'names': ['a', 'b']}]


@pytest.mark.parametrize('arguments', ['{"query": ', '[1]'])
async def test_malformed_arguments_meet_the_tools_own_error_policy(host, arguments):
    tool, ran = recording_tool(failure_error_function=None)
    with pytest.raises(ModelBehaviorError, match='Invalid JSON input'):
        await host.run(Agent('a', model=FakeModel(Reply(call=Call('lookup', arguments, 'c1'))), tools=[tool]), 'Go')
    assert ran == []


async def test_a_number_that_no_guard_could_compare_does_not_reach_the_tool():
    @function_tool
    def refund(amount: float) -> None:
        ran.append(amount)

    ran, reply = [], Reply(call=Call('refund', '{"amount": NaN}', 'c1'))
    result = await everywhere(allow).run(Agent('a', model=FakeModel(reply, 'done'), tools=[refund]), 'Go')
    assert (result.final_output, ran) == ('done', [])


async def test_a_policy_that_cannot_read_the_arguments_pauses(host):
    tool, _ = recording_tool(needs_approval=lambda *_: False)
    result = await host.run(Agent('a', model=FakeModel(Reply(call=Call('lookup', '', 'c1'))), tools=[tool]), 'Go')
    assert len(result.interruptions) == 1


async def test_the_runs_own_error_outlives_a_failure_to_close(host, stream, monkeypatch):
    class Falsy(Exception):
        __bool__ = lambda self: False  # noqa: E731

    async def aclose(self):
        closed.append(self)
        raise RuntimeError('close failed')

    closed = []
    monkeypatch.setattr(MultiProvider, 'aclose', aclose)
    with pytest.raises(Falsy):
        await play(host, stream, Agent('a', model=ScriptedModel([ModelStep.raise_error(Falsy())])), 'Go')
    assert len(closed) == 1


async def test_usage_survives_a_disconnect_after_the_last_event(host):
    async def events(call):
        yield typed_event(events_of(output_of('Hi'))[-1])
        raise ConnectionError

    result = await host.run_streamed(Agent('a', model=ScriptedModel([ModelStep.stream(events)])), 'Go')
    with pytest.raises(ConnectionError):
        async for _ in result.stream_events():
            pass
    assert result.context_wrapper.usage.total_tokens == 15


async def test_a_hook_can_set_a_context_variable(host):
    language = ContextVar('language', default='en')

    class Hooks(RunHooks):
        def on_agent_start(self, context, agent):
            language.set('ja')
            return super().on_agent_start(context, agent)

    model = ScriptedModel([output_of('Hi')])
    await host.run(Agent('a', model=model, instructions=lambda context, agent: language.get()), 'Go', hooks=Hooks())
    assert model.calls[0].system_instructions == 'ja'


def variables_in(error):
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return repr([frame.f_locals for frame in frames if not frame.f_globals['__name__'].startswith('tests.')])


async def test_a_redacted_error_has_no_prompt_in_its_frames(host, stream, monkeypatch):
    monkeypatch.setattr('agents._debug.DONT_LOG_MODEL_DATA', True)
    with pytest.raises(ModelBehaviorError) as caught:
        await play(host, stream, Agent('a', model=FakeModel('no JSON'), output_type=int), CANARY)
    assert CANARY not in variables_in(caught.value)


async def test_a_refusal_has_no_prompt_in_its_frames(stream):
    with pytest.raises(InputBlocked) as caught:
        await play(runner(input=[no_canary]), stream, Agent('a', model=FakeModel('Hi')), CANARY)
    assert CANARY not in variables_in(caught.value)


async def test_an_agent_that_has_run_can_be_copied_and_is_freed(host):
    agent = Agent('a', tools=[])
    await host.run(agent, 'Go', run_config=RunConfig(model=FakeModel('Hi')))
    for other in pickle.loads(pickle.dumps(agent)), deepcopy(agent):
        assert (await host.run(other, 'Go', run_config=RunConfig(model=FakeModel('Hi')))).last_agent is other
    reference = weakref.ref(agent)
    del agent
    gc.collect()
    assert reference() is None
