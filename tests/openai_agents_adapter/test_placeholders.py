"""The routes to writing a placeholder back that are particular to this SDK. The conformance suite has the rest."""

import pytest
from agents import Agent, SQLiteSession, function_tool
from pydantic import SecretStr

from guardrails_core.detectors import redact_secrets
from tests.openai_agents_adapter.common import GONE, KEY, FakeModel, recording_tool, runner
from tests.openai_agents_adapter.fakes import call, play
from tests.openai_agents_adapter.test_tools import Server

pytestmark = pytest.mark.anyio

GUARDED = runner(tool_result=[redact_secrets])
READ, WRITE = call('read', 'r', query='.env'), call('write', 'w', query=f'TOKEN={GONE}')


def editor(*replies, content=KEY, **options):
    write, written = recording_tool('write', **options)
    return Agent(
        'editor', model=FakeModel(*replies, 'done'), tools=[recording_tool('read', content)[0], write]
    ), written


def was_refused(agent):
    return 'There is a placeholder in' in agent.model.requests[-1]


async def test_a_value_that_an_inner_agent_was_not_shown(stream):
    inner = Agent('inner', model=FakeModel(READ, f'It is {GONE}'), tools=[recording_tool('read', KEY)[0]])
    agent, written = editor(call('helper', input='go'), WRITE)
    agent.tools.append(inner.as_tool('helper', ''))
    await play(GUARDED, stream, agent, 'hi')
    assert (written, was_refused(agent)) == ([], True)


async def test_a_value_that_was_withheld_in_a_sessions_earlier_turn(stream):
    (agent, written), session = editor(READ, 'Read it.', WRITE), SQLiteSession('s')
    for prompt in ('Read', 'Write'):
        await play(GUARDED, stream, agent, prompt, session=session)
    assert (written, was_refused(agent)) == ([], True)
    session.close()


async def test_a_turn_that_only_the_provider_holds(stream):
    agent, written = editor(WRITE)
    await play(GUARDED, stream, agent, 'Write', previous_response_id='resp_1')
    assert (written, was_refused(agent)) == ([], True)


async def test_nobody_is_asked_about_such_a_call():
    agent, written = editor(READ, WRITE, needs_approval=True)
    assert ((await GUARDED.run(agent, 'hi')).interruptions, written, was_refused(agent)) == ([], [], True)


async def test_a_standing_approval_does_not_cover_it(stream):
    agent, written = editor(call('write', 'first', query='ok'), READ, WRITE, needs_approval=True)
    state = (await play(GUARDED, stream, agent, 'hi')).to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    await play(GUARDED, stream, agent, state)
    assert (written, was_refused(agent)) == (['ok'], True)


async def test_a_mere_mention_can_be_approved_in_another_process(stream):
    agent, written = editor(READ, WRITE, content=f'Logs show {GONE}.', needs_approval=True)
    state = await GUARDED.load_state(agent, (await play(GUARDED, stream, agent, 'hi')).to_state().to_string())
    state.approve(state.get_interruptions()[0])
    await play(GUARDED, stream, agent, state)
    assert written == [f'TOKEN={GONE}']


async def test_a_parameter_that_hides_its_value():
    @function_tool
    def write(query: SecretStr) -> None:
        written.append(query)

    agent, written = editor(READ, WRITE)
    agent.tools[1] = write
    await GUARDED.run(agent, 'hi')
    assert (written, was_refused(agent)) == ([], True)


async def test_an_mcp_tool():
    server = Server()
    agent = Agent('a', model=FakeModel(call('read'), call('erase', 'c2', text=GONE), 'done'), mcp_servers=[server])
    await GUARDED.run(agent, 'hi')
    assert (server.ran, was_refused(agent)) == ([{}], True)
