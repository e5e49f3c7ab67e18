"""No placeholder is written back, on the paths that are particular to pydantic-ai."""

import pytest
from pydantic import SecretStr
from pydantic_ai import DeferredToolRequests, ExternalToolset, Tool, ToolDefinition

from guardrails_core.detectors import redact_secrets
from guardrails_pydantic_ai import InputGuardrail, OutputGuardrail, ToolBlocked, ToolGuardrail
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import GONE, KEY, call, rig_of

pytestmark = pytest.mark.anyio

RESULTS = {'tool_result': [redact_secrets]}
SAVING = call('save', 'call_2', text=f'token = {GONE}')


def read() -> str:
    return f'token = {KEY}'


@pytest.fixture
def saved():
    return []


@pytest.fixture
def save(saved):
    def save(text: str) -> str:
        saved.append(text)
        return 'saved'

    return save


def deferring(kind, save):
    toolset = ExternalToolset([ToolDefinition(name='save')])
    options = {'tools': [read], 'toolsets': [toolset]}
    if kind == 'approval':
        options = {'tools': [read, Tool(save, requires_approval=True)]}
    return options | {'output_type': [str, DeferredToolRequests]}


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_output])
@pytest.mark.parametrize('kind', ['approval', 'external'])
@pytest.mark.parametrize('stage', ['input', 'tool_result'])
async def test_a_call_that_would_leave_the_run(way, kind, stage, save):
    rig = rig_of({stage: [redact_secrets]}, call('read'), SAVING, 'I cannot.', **deferring(kind, save))
    assert (await rig.run(f'Use {KEY}', way)).output == 'I cannot.'
    assert "the argument 'text'" in rig.requests[-1]

    clean = call('save', 'call_2', text='debug = true')
    rig = rig_of({stage: [redact_secrets]}, call('read'), clean, **deferring(kind, save))
    requests = (await rig.run(f'Use {KEY}', way)).output
    assert [each.args for each in (*requests.calls, *requests.approvals)] == [clean.args]


async def test_run_stream_raises_once_it_has_begun_an_answer(save):
    rig = rig_of({'input': [redact_secrets]}, ['Saving it. ', SAVING], **deferring('external', save))
    with pytest.raises(ToolBlocked):
        await rig.run(KEY, helpers.stream_output)


async def test_a_value_that_an_inner_agent_withheld(save, saved):
    inner = rig_of({'output': [redact_secrets]}, f'token = {KEY}')

    async def ask() -> str:
        return (await inner.agent.run('Read it.')).output

    rig = rig_of(RESULTS, call('ask'), SAVING, 'I cannot.', tools=[ask, save])
    assert ((await rig.run()).output, saved) == ('I cannot.', [])


@pytest.mark.parametrize(('previous', 'runs'), [('resp_1', 0), ('auto', 1)])
async def test_earlier_turns_that_only_the_provider_has(previous, runs, save, saved):
    await rig_of(RESULTS, SAVING, 'Done.', tools=[save]).run(model_settings={'openai_previous_response_id': previous})
    assert len(saved) == runs


async def test_a_parameter_that_hides_its_text(saved):
    def save(text: SecretStr) -> str:
        saved.append(text)
        return 'saved'

    rig = rig_of(RESULTS, call('read'), SAVING, 'I cannot.', tools=[read, save])
    assert ((await rig.run()).output, saved) == ('I cannot.', [])


@pytest.mark.parametrize('order', [list, reversed])
async def test_several_capabilities(order, save, saved):
    guards = [InputGuardrail(redact_secrets), ToolGuardrail(lambda _: True), OutputGuardrail(lambda _: True)]
    rig = rig_of(list(order(guards)), SAVING, 'I cannot.', tools=[save])
    assert ((await rig.run(KEY)).output, saved) == ('I cannot.', [])
