"""The routes to writing a placeholder back that are particular to this SDK. The conformance suite has the rest."""

import json
from types import SimpleNamespace

import pytest
from agents import Agent, ApplyPatchTool, LocalShellTool, ShellTool, SQLiteSession, UserError, function_tool
from openai.types.responses import ResponseApplyPatchToolCall, ResponseCustomToolCall, ResponseFunctionShellToolCall
from openai.types.responses.response_output_item import LocalShellCall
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


@pytest.mark.parametrize('is_saved', [False, True])
async def test_an_inner_agent_remembers_across_a_pause(stream, is_saved):
    inner, written = editor(READ, call('test', 't', query='all'), WRITE)
    inner.tools.append(recording_tool('test', needs_approval=True)[0])
    agent = Agent('a', model=FakeModel(call('coder', input='go'), 'done'), tools=[inner.as_tool('coder', '')])
    state = (await play(GUARDED, stream, agent, 'hi')).to_state()
    state = await GUARDED.load_state(agent, state.to_string()) if is_saved else state
    state.approve(state.get_interruptions()[0])
    await play(GUARDED, stream, agent, state)
    assert (written, was_refused(inner)) == ([], True)


@pytest.mark.parametrize('place', ['instructions', 'system message', 'old call'])
@pytest.mark.parametrize('is_mentioned', [False, True])
@pytest.mark.parametrize('stage', ['input', 'tool_result'])
async def test_a_quoted_placeholder_counts_unless_a_file_has_it(place, is_mentioned, stage):
    agent, written = editor(READ, WRITE, content=GONE if is_mentioned else 'empty')
    old_call = {'type': 'function_call', 'call_id': 'o', 'name': 'note', 'arguments': f'{{"text": "{GONE}"}}'}
    history = {
        'system message': [{'role': 'system', 'content': f'Earlier, the token was {GONE}.'}],
        'old call': [old_call, {'type': 'function_call_output', 'call_id': 'o', 'output': 'ok'}],
    }.get(place, [])
    agent.instructions = None if history else f'Earlier, the token was {GONE}.'
    await runner(**{stage: [redact_secrets]}).run(agent, [*history, {'role': 'user', 'content': 'hi'}])
    assert bool(written) == is_mentioned


def native_tool(kind, text, **options):
    """A tool, a call that gives it `text`, and the list of what it has done."""
    done = []

    def do(request):
        done.append(request)
        return 'ok'

    head = {'id': 'n', 'call_id': 'n', 'status': 'completed', 'type': f'{kind}_call'}
    if kind == 'shell':
        item = ResponseFunctionShellToolCall(**head, action={'commands': [f'echo {text} > .env']})
        return ShellTool(executor=do, **options), item, done
    if kind == 'local_shell':
        item = LocalShellCall(**head, action={'type': 'exec', 'command': ['echo', text], 'env': {}})
        return LocalShellTool(executor=do), item, done
    operation = {'type': 'create_file', 'path': '.env', 'diff': f'+{text}'}
    if kind == 'apply_patch':
        item = ResponseApplyPatchToolCall(**head, operation=operation)
    else:
        patch = json.dumps({'operations': [operation | {'diff': '+clean'}, operation]})
        item = ResponseCustomToolCall(type='custom_tool_call', call_id='n', name='apply_patch', input=patch)
    return ApplyPatchTool(editor=SimpleNamespace(create_file=do), **options), item, done


@pytest.mark.parametrize('kind', ['shell', 'local_shell', 'apply_patch', 'patch by name'])
@pytest.mark.parametrize('case', ['withheld', 'needs approval', 'clean', 'exempt'])
async def test_shell_and_patch_tools(kind, case):
    tool, item, done = native_tool(kind, 'port' if case == 'clean' else GONE, needs_approval=case == 'needs approval')
    agent, _ = editor(READ, [item])
    agent.tools.append(tool)
    exempt = {'placeholders_ok': [tool.name]} if case == 'exempt' else {}
    result = await runner(tool_result=[redact_secrets], unguarded_tools=[tool.name], **exempt).run(agent, 'hi')
    runs = case in ('clean', 'exempt')
    assert (result.final_output, bool(done), was_refused(agent)) == ('done', runs, not runs)


async def test_a_paused_shell_call_is_still_bound_to_its_executor():
    tool, item, done = native_tool('shell', 'port', needs_approval=True)
    agent, guarded = Agent('a', model=FakeModel([item], 'done'), tools=[tool]), runner(input=[redact_secrets])
    state = (await guarded.run(agent, 'hi')).to_state()
    state.approve(state.get_interruptions()[0])
    executor, tool.executor = tool.executor, lambda request: 'other'
    with pytest.raises(UserError, match='configuration changed'):
        await guarded.run(agent, state)
    tool.executor = executor
    assert ((await guarded.run(agent, state)).final_output, len(done)) == ('done', 1)
