"""Prompts, history, and what joins them during a run."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import replace

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    CachePoint,
    DeferredToolRequests,
    DeferredToolResults,
    ImageUrl,
    ModelRetry,
    NativeOutput,
    PromptedOutput,
    RunContext,
    TextOutput,
    ToolOutput,
)
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    StructuredContent,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel

from guardrails_core import GuardrailResult, GuardSet, guard
from guardrails_core.adapter import MASK
from guardrails_core.detectors import blocked_keywords, redact_secrets
from guardrails_pydantic_ai import Guardrails, InputBlocked, InputGuardrail, OutputBlocked, OutputGuardrail, refusal
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import CANARY, GONE, KEY, WAYS, call, no_canary, rig_of

pytestmark = pytest.mark.anyio

REDACT = {'input': [redact_secrets]}


class Ticket(BaseModel):
    title: str


def sent(result):
    return [part.content for m in result.all_messages() for part in m.parts if isinstance(part, UserPromptPart)]


async def slowly(prompt):
    await asyncio.sleep(0.02)
    return no_canary(prompt)


@pytest.mark.parametrize('way', WAYS)
@pytest.mark.parametrize('parallel', [False, True])
async def test_the_refusal_is_the_answer(way, parallel):
    rig = rig_of({'input': [guard(slowly, parallel=parallel)]}, 'Right away, here it is.')
    result = await rig.run(f'say {CANARY}', way)
    assert (result.output, refusal(result).guard, sent(result)) == ('No.', 'slowly', [MASK])
    assert rig.leaks <= ({'model', 'spans'} if parallel else set())
    assert 'Right' not in helpers.everything_in([rig.seen, rig.stored])


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_output])
@pytest.mark.parametrize('parallel', [False, True])
@pytest.mark.parametrize('output_type', [Ticket, ToolOutput(Ticket), NativeOutput(Ticket), PromptedOutput(Ticket)])
async def test_a_typed_agent_raises(way, parallel, output_type):
    rig = rig_of({'input': [guard(slowly, parallel=parallel)]}, '{"title": "x"}', output_type=output_type)
    with pytest.raises(InputBlocked, match='No'):
        await rig.run(CANARY, way)
    assert rig.leaks <= ({'model', 'spans'} if parallel else set())


async def test_no_output_function_gets_the_refusal():
    def shout(text: str) -> int:
        pytest.fail('The output function ran.')

    with pytest.raises(InputBlocked):
        await rig_of({'input': [no_canary]}, output_type=TextOutput(shout)).run(CANARY)


async def test_an_agent_that_can_also_answer_in_text_gives_the_refusal():
    rig = rig_of({'input': [no_canary]}, output_type=[Ticket, str])
    assert (await rig.run(CANARY)).output == 'No.'


@pytest.mark.parametrize('order', [list, reversed])
async def test_output_guards_and_validators_skip_the_refusal(order):
    rig = rig_of(list(order([InputGuardrail(no_canary), OutputGuardrail(lambda _: GuardrailResult.retry('Cite.'))])))

    @rig.agent.output_validator
    def never(text):
        raise ModelRetry('Again.')

    assert (await rig.run(CANARY)).output == 'No.'
    assert not rig.requests


async def test_refusal_gives_the_verdict_and_survives_storage():
    verdict = GuardrailResult.block('No.', info=object())
    rig = rig_of({'input': [helpers.on_canary(verdict)]}, 'No.')
    blocked = await rig.run(CANARY)
    assert refusal(blocked).info is verdict.info
    stored = ModelMessagesTypeAdapter.validate_json(blocked.all_messages_json())
    assert refusal(await rig.run(message_history=stored)) is None
    async with rig.agent.run_stream(CANARY) as stream:
        assert refusal(stream).message == 'No.'


async def test_a_prompt_of_many_parts():
    image, note = BinaryContent(b'\x89PNG\0\xff', media_type='image/png'), TextContent(f'a\n{KEY}', metadata={'n': 1})
    url = ImageUrl('https://example.invalid/a.png')
    rig = rig_of(REDACT)
    result = await rig.run([note, image, KEY[:12], CachePoint(), KEY[12:], url, StructuredContent({'k': KEY})])
    cleaned = [TextContent(f'a\n{GONE}', metadata={'n': 1}), image, CachePoint(), GONE, url]
    assert sent(result)[0][:5] == cleaned
    assert GONE in sent(result)[0][5].content
    assert not rig.leaks


@pytest.mark.parametrize(
    'media_type', ['text/plain', 'text/csv; charset=latin-1', 'application/json', 'application/x-yaml']
)
async def test_a_text_attachment(media_type):
    attached = BinaryContent(b'caf\xe9 ' + KEY.encode(), media_type=media_type, identifier='notes')
    rig = rig_of(REDACT)
    [(_, kept)] = sent(await rig.run(['see this', attached]))
    assert (kept.data, kept.media_type, kept.identifier) == (b'caf\xe9 ' + GONE.encode(), media_type, 'notes')
    assert KEY.encode() in attached.data
    assert not rig.leaks


async def test_a_users_replacement_keeps_attachments():
    image, seen = BinaryContent(b'\0\xff', media_type='image/png'), []
    rig = rig_of({'input': [lambda text: seen.append(text) or GuardrailResult.replace('new')]})
    assert sent(await rig.run(['one ', 'two', image])) == [['new', image]]
    assert seen == ['one two']


async def test_instructions_and_tools_that_quote_the_prompt():
    def echo(ctx: RunContext) -> str:
        return ctx.prompt

    rig = rig_of(REDACT, call('echo'), 'ok', tools=[echo], instructions=lambda ctx: f'Asked: {ctx.prompt[:30]}')
    rig.agent.system_prompt(echo)
    await rig.run(KEY)
    assert f'Asked: {GONE}' in rig.requests[0]
    assert not rig.leaks


async def test_failing_instructions_leave_no_prompt_behind():
    rig = rig_of(REDACT, instructions=lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await rig.run(KEY)
    assert not rig.leaks


async def test_each_old_part_is_screened_by_its_own_stage():
    history = [
        ModelRequest([UserPromptPart([f'a {KEY}'])]),
        ModelResponse([ThinkingPart(KEY, signature='s'), TextPart(KEY[:9]), TextPart(KEY[9:]), call('f', q=KEY)]),
        ModelRequest([ToolReturnPart('f', {'k': KEY}, 'call_1', metadata=[KEY])]),
        ModelResponse([call('final_result', 'call_2', title=KEY)]),
        ModelRequest([ToolReturnPart('final_result', 'Done.', 'call_2')]),
    ]
    before = ModelMessagesTypeAdapter.dump_json(history)
    rig = rig_of(dict.fromkeys(['input', 'tool_args', 'tool_result', 'output'], redact_secrets))
    result = await rig.run(message_history=history)
    assert not rig.leaks
    assert ModelMessagesTypeAdapter.dump_json(history) == before
    assert [message.kind for message in result.new_messages()] == ['request', 'response']
    assert result.all_messages()[1].parts[:2] == [ThinkingPart(GONE), TextPart(GONE)]

    rig = rig_of({'tool_result': [blocked_keywords([CANARY])]})
    result = await rig.run(message_history=history)
    assert [part.content for part in result.all_messages()[2].parts] == [MASK]
    assert KEY in result.all_messages()[0].parts[0].content[0]


async def test_a_prompt_at_the_end_of_the_history_is_the_new_turn():
    def history():
        return [ModelRequest([UserPromptPart('hi')]), ModelRequest([UserPromptPart(CANARY)])]

    for parallel in (False, True):
        rig, supplied = rig_of({'input': [guard(slowly, parallel=parallel)]}), history()
        result = await rig.run(None, message_history=supplied)
        assert (result.output, sent(result)) == ('No.', ['hi', MASK])
        assert supplied[1].parts[0].content == CANARY
        assert rig.leaks <= ({'model', 'spans'} if parallel else set())

    rig = rig_of({'input': [lambda text: text == 'hi' or 1 / 0]})
    with pytest.raises(ZeroDivisionError):
        await rig.run(None, message_history=history())
    assert not rig.leaks


async def test_an_unanswered_prompt_is_judged_and_does_not_stop_the_new_one():
    rig = rig_of({'input': [no_canary]})
    history = [ModelRequest([UserPromptPart(CANARY)])]
    result = await rig.run(message_history=history)
    await rig.run(message_history=[*history, *result.new_messages()])
    assert (result.output, rig.leaks) == ('All done.', set())


def enqueuing(guards, *content, **options):
    async def note(ctx: RunContext) -> str:
        ctx.enqueue(*content, **options)
        return 'noted'

    return rig_of(guards, call('note'), 'First.', 'Second.', tools=[note])


@pytest.mark.parametrize('way', [helpers.run, helpers.events])
@pytest.mark.parametrize('priority', ['asap', 'when_idle'])
async def test_enqueued_messages(way, priority):
    whole = [ModelRequest([UserPromptPart(KEY)]), ModelResponse([TextPart(KEY)]), ModelRequest([UserPromptPart('go')])]
    for content in ([KEY], whole):
        rig = enqueuing({'input': [redact_secrets], 'output': [redact_secrets]}, *content, priority=priority)
        await rig.run(way=way)
        assert GONE in rig.requests[-1]
        assert not rig.leaks

    for parallel in (False, True):
        rig = enqueuing({'input': [guard(no_canary, parallel=parallel)]}, CANARY, priority=priority)
        result = await rig.run(way=way)
        assert (result.output, len(rig.requests), rig.leaks) == ('No.', 1, set())


async def test_a_message_that_a_hook_enqueues():
    class Late(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            ctx.enqueue(KEY)
            return request_context

    rig = rig_of(REDACT, capabilities=[Late()])
    await rig.run(way=helpers.events)
    assert (GONE in rig.requests[0], rig.leaks) == (True, set())


def _adding(messages):
    last = messages[-1]
    return [*messages[:-1], replace(last, parts=[UserPromptPart(f'{last.parts[0].content} {KEY}')])]


@pytest.mark.parametrize('way', [helpers.run, helpers.stream_text])
async def test_text_that_a_processor_adds(way):
    rig = rig_of(REDACT, capabilities=[ProcessHistory(_adding)])
    assert sent(await rig.run(way=way)) == [f'hello {GONE}']
    assert not rig.leaks

    for parallel in (False, True):
        rig = rig_of({'input': [guard(no_canary, parallel=parallel)]}, capabilities=[ProcessHistory(_adding)])
        assert (await rig.run(way=way)).output == 'No.'
        assert (rig.requests, rig.leaks) == ([], set())


@pytest.mark.parametrize('way', [helpers.run, helpers.stream_text])
async def test_a_parallel_block_takes_a_processors_version_of_the_prompt_too(way):
    rig = rig_of({'input': [guard(slowly, parallel=True)]}, capabilities=[ProcessHistory(_adding)])
    assert (sent(await rig.run(CANARY, way)), rig.leaks) == ([MASK], set())


async def test_a_guard_is_asked_once_though_a_processor_copies_the_history():
    def copied(messages):
        return ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))

    def ping() -> dict:
        return {'up': True}

    seen = []
    guards = {'input': [lambda text: seen.append(text) or True], 'tool_result': [lambda _: seen.append(1) or True]}
    rig = rig_of(guards, call('ping'), 'ok', tools=[ping], capabilities=[ProcessHistory(copied)])
    await rig.run(['hello', BinaryContent(b'abc', media_type='text/plain')])
    assert seen == ['hello', 1]


@pytest.mark.parametrize('parallel', [False, True])
async def test_a_blocked_prompt_stops_the_approved_calls_beside_it(parallel):
    def pay() -> str:
        pytest.fail('The tool ran.')

    rig = rig_of({'input': [guard(slowly, parallel=parallel)]}, call('pay'), output_type=[str, DeferredToolRequests])
    rig.agent.tool_plain(requires_approval=True)(pay)
    paused = await rig.run()
    approved = DeferredToolResults(approvals={'call_1': True})
    result = await rig.run(CANARY, message_history=paused.all_messages(), deferred_tool_results=approved)
    assert (result.output, rig.leaks) == ('No.', set())


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_text])
async def test_a_sync_parallel_guard_runs_beside_the_model_and_cancels_it(way):
    states, started = [], threading.Event()

    def wait_for_the_model(prompt):
        started.wait(60)
        return False

    async def hang(messages, info):
        states.append('started')
        started.set()
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            states.append('cancelled')
            raise

    async def hang_streaming(messages, info):
        yield await hang(messages, info)

    guards = GuardSet(input=[guard(wait_for_the_model, parallel=True)])
    agent = Agent(FunctionModel(hang, stream_function=hang_streaming), capabilities=[Guardrails(guards)])
    assert refusal(await way(agent, 'hello', lambda _: None))
    assert states == ['started', 'cancelled']


async def test_a_guard_may_fail_the_run():
    def stop(prompt):
        raise InputBlocked('Stop.')

    for parallel in (False, True):
        rig = rig_of({'input': [guard(stop, parallel=parallel)]})
        with pytest.raises(InputBlocked, match='Stop'):
            await rig.run(CANARY)
        assert rig.leaks <= ({'model', 'spans'} if parallel else set())


@pytest.mark.parametrize('stage', ['input', 'output'])
@pytest.mark.parametrize('kind', ['redactor', 'keyword', 'remembered', 'every message'])
async def test_one_bad_message_in_a_long_history(stage, kind):
    chain = {
        'redactor': redact_secrets,
        'keyword': blocked_keywords([KEY]),
        'remembered': no_canary,
        'every message': guard(no_canary, history=True),
    }[kind]
    guards = [Guardrails(GuardSet(**{stage: chain}))]
    if kind == 'remembered':
        with suppress(OutputBlocked):
            await rig_of(guards, KEY).run(KEY)
    texts, bad = [f'Message {number}.' for number in range(60)], 30 if stage == 'input' else 31
    texts[bad] = KEY
    history = [
        ModelResponse([TextPart(text)]) if number % 2 else ModelRequest.user_text_prompt(text)
        for number, text in enumerate(texts)
    ]
    rig = rig_of(guards)
    kept = [message.parts[0].content for message in (await rig.run(message_history=history)).all_messages()[:60]]
    texts[bad] = GONE if kind == 'redactor' else MASK
    assert (kept, rig.leaks) == (texts, set())


@pytest.mark.parametrize('way', [helpers.run, helpers.stream_text])
async def test_detectors_clean_the_history_though_a_guard_fails_on_it(way):
    def unreachable(text):
        raise ConnectionError

    history = [
        ModelRequest([UserPromptPart(f'first {KEY}')]),
        ModelResponse([TextPart(f'second {KEY}')]),
        ModelRequest([UserPromptPart([f'third {KEY}'])]),
        ModelResponse([call('lookup')]),
        ModelRequest([ToolReturnPart('lookup', f'fourth {KEY}', 'call_1')]),
    ]
    chain = [redact_secrets, guard(unreachable, history=True)]
    rig = rig_of({'input': chain, 'tool_result': chain, 'output': chain})
    with pytest.raises(ConnectionError):
        await rig.run(way=way, message_history=history)
    assert not rig.leaks
    assert [GONE in repr(message) for message in rig.stored[-1].messages] == [True, True, True, False, True]


@pytest.mark.parametrize('source', ['client', 'processor'])
async def test_a_prompt_on_which_a_guard_crashes_is_not_recorded(source):
    prompts = [ModelRequest.user_text_prompt(CANARY), ModelRequest.user_text_prompt('hello')]
    adding = [ProcessHistory(lambda messages: prompts)] if source == 'processor' else []
    rig = rig_of({'input': [lambda text: CANARY not in text or 1 / 0]}, capabilities=adding)
    with pytest.raises(ZeroDivisionError):
        await rig.run(None, message_history=prompts[1:] if adding else prompts)
    assert not rig.leaks
