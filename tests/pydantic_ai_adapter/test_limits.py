"""pydantic-ai's own limits, timeouts and cancellation work while the guards hold a stream back."""

import asyncio
import json
from contextlib import suppress

import httpx2
import pytest
from pydantic_ai import Agent, ModelAPIError, RunUsage, UsageLimitExceeded, UsageLimits
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.exceptions import ModelRequestTimeout
from pydantic_ai.models.concurrency import ConcurrencyLimitedModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.openai import OpenAIProvider

from guardrails_core import GuardSet, guard
from guardrails_core.detectors import blocked_keywords, redact_secrets
from guardrails_pydantic_ai import Guardrails, OutputBlocked, judge
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import CANARY, no_canary

pytestmark = pytest.mark.anyio

# Guards that hold every chunk back, the model's first chunk, and its later ones.
HELD = {
    'call': (
        {'tool_args': [redact_secrets]},
        {0: DeltaToolCall('write', '{"text": "')},
        {0: DeltaToolCall(json_args='and so on ')},
    ),
    'text': ({'output': [no_canary]}, 'Well, ', 'and so on '),
}
held = pytest.mark.parametrize(('guards', 'first', 'more'), HELD.values(), ids=HELD)


def write(text: str) -> str:
    return 'ok'


def ignore(_):
    pass


def agent_of(stream, guards, *others):
    capabilities = [Guardrails(GuardSet(**guards))] if guards else []
    return Agent(FunctionModel(stream_function=stream), tools=[write], capabilities=[*others, *capabilities])


@held
@pytest.mark.parametrize('way', [helpers.events, helpers.stream_text])
@pytest.mark.parametrize('others', [[], [ModelFallback(TestModel(), fallback_on=Exception)]], ids=['alone', 'fallback'])
@pytest.mark.parametrize(
    'limit', [{'output_tokens_limit': 50}, {'total_tokens_limit': 120}, {'per_request_input_tokens_limit': 1}]
)
async def test_a_token_limit_stops_the_model_at_the_same_chunk(guards, first, more, way, others, limit):
    async def stopped_at(guards):
        pulled = []

        async def runaway(messages, info):
            for chunk in [first, *[more] * 500]:
                pulled.append(chunk)
                yield chunk

        with pytest.raises(UsageLimitExceeded):
            await way(agent_of(runaway, guards, *others), 'Go', ignore, usage_limits=UsageLimits(**limit))
        return len(pulled)

    assert await stopped_at(guards) == await stopped_at(None) < 100


@held
async def test_a_model_that_never_waits_can_be_cancelled(guards, first, more):
    pulled = []

    async def runaway(messages, info):
        yield first
        running.cancel()
        while len(pulled) < 5000:
            pulled.append(more)
            yield more

    running = asyncio.create_task(helpers.handler(agent_of(runaway, guards), 'Go', ignore))
    with pytest.raises(asyncio.CancelledError):
        await running
    assert len(pulled) < 1000


@pytest.mark.parametrize('others', [[], [ModelFallback(TestModel(call_tools=[]))]], ids=['alone', 'fallback'])
async def test_the_first_event_timeout_is_about_the_providers_first_event(others):
    async def slow_guard(value):
        await asyncio.sleep(0.4)
        return True

    async def prompt_start(messages, info):
        yield 'On time.'

    guards, settings = (
        {'input': [guard(slow_guard, parallel=True)], 'output': [slow_guard]},
        {'first_event_timeout': 0.3},
    )
    result = await helpers.events(agent_of(prompt_start, guards, *others), 'Go', ignore, model_settings=settings)
    assert result.output == 'On time.'


@pytest.mark.parametrize(('setting', 'chunks'), [('first_event_timeout', []), ('request_timeout', ['Well, '])])
async def test_a_silent_provider_still_times_out(setting, chunks):
    async def silent(messages, info):
        for chunk in chunks:
            yield chunk
        await asyncio.sleep(30)

    with pytest.raises(ModelRequestTimeout):
        await helpers.events(agent_of(silent, {'output': [no_canary]}), 'Go', ignore, model_settings={setting: 0.05})


@held
@pytest.mark.parametrize('error', [ModelAPIError('model', 'The connection was lost.'), asyncio.CancelledError()])
async def test_usage_is_kept_when_the_connection_ends(guards, first, more, error):
    async def used(guards):
        async def cut_off(messages, info):
            yield first
            yield more
            if isinstance(error, Exception):
                raise error
            running.cancel()
            await asyncio.sleep(30)

        usage = RunUsage()
        running = asyncio.create_task(helpers.handler(agent_of(cut_off, guards), 'Go', ignore, usage=usage))
        with pytest.raises(type(error)):
            await running
        return usage

    bare = await used(None)
    assert bare.requests and bare.output_tokens
    assert await used(guards) == bare


@pytest.mark.parametrize('way', [helpers.run, helpers.handler, helpers.stream_text])
async def test_usage_is_kept_when_the_caller_leaves_while_a_guard_is_at_work(way):
    async def slow(answer):
        running.cancel()
        await asyncio.sleep(30)

    usage, agent = RunUsage(), Agent(TestModel(), capabilities=[Guardrails(GuardSet(output=[slow]))])
    running = asyncio.create_task(way(agent, 'Go', ignore, usage=usage))
    with pytest.raises(asyncio.CancelledError):
        await running
    assert usage == (await way(Agent(TestModel()), 'Go', ignore)).usage


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_text])
@pytest.mark.parametrize('stage', ['input', 'output'])
async def test_a_judge_can_share_a_concurrency_limit_with_the_agent(way, stage):
    model = ConcurrencyLimitedModel(TestModel(custom_output_text='Fine.'), 1)
    asking = guard(judge(Agent(model), blocks=lambda output: False), parallel=stage == 'input')
    agent = Agent(model, capabilities=[Guardrails(GuardSet(**{stage: [asking]}))])
    assert (await asyncio.wait_for(way(agent, 'Go', ignore), 30)).output == 'Fine.'


JOB = {'id': 'resp_1', 'object': 'response', 'created_at': 1, 'model': 'local', 'output': [], 'background': True}
JOB |= {'status': 'in_progress', 'parallel_tool_calls': True, 'tool_choice': 'auto', 'tools': []}
MESSAGE = {'type': 'message', 'id': 'msg_1', 'role': 'assistant', 'status': 'in_progress', 'phase': 'commentary'}


class Background(httpx2.AsyncByteStream):
    """OpenAI's background mode, with a job that says a little and never ends."""

    def __init__(self, said='Some plain words. '):
        self.said, self.cancels, self.has_begun = said, 0, asyncio.Event()

    async def __aiter__(self):
        delta = {'type': 'response.output_text.delta', 'item_id': 'msg_1', 'content_index': 0, 'logprobs': []}
        events = [
            {'type': 'response.created', 'response': JOB},
            {'type': 'response.output_item.added', 'item': MESSAGE | {'content': []}},
            *[delta | {'delta': self.said}] * 3,
        ]
        for number, event in enumerate(events):
            yield f'data: {json.dumps(event | {"sequence_number": number, "output_index": 0})}\n\n'.encode()
        await asyncio.sleep(30)

    def answer(self, request):
        if request.url.path.endswith('/cancel'):
            self.cancels += 1
            return httpx2.Response(200, json=JOB | {'status': 'cancelled'})
        self.has_begun.set()
        if json.loads(request.content).get('stream'):
            return httpx2.Response(200, stream=self, headers={'content-type': 'text/event-stream'})
        content = [{'type': 'output_text', 'text': self.said, 'annotations': []}]
        return httpx2.Response(200, json=JOB | {'output': [MESSAGE | {'content': content}]})

    def agent(self, **guards):
        client = httpx2.AsyncClient(transport=httpx2.MockTransport(self.answer))
        provider = OpenAIProvider(api_key='none', base_url='http://127.0.0.1', http_client=client)
        model = OpenAIResponsesModel('local', provider=provider, settings={'openai_background': True})
        return Agent(model, capabilities=[Guardrails(GuardSet(**guards))])


async def test_cancelling_a_stream_cancels_the_providers_job():
    job = Background()
    async with job.agent(output=[redact_secrets]).run_stream('Go') as result:
        assert result.response.parts[0].provider_details == {'phase': 'commentary'}
        await result.cancel()
    assert job.cancels == 1


async def test_cancelling_a_run_whose_stream_is_held_cancels_the_job():
    job = Background()
    running = asyncio.create_task(helpers.handler(job.agent(output=[no_canary]), 'Go', ignore))
    await job.has_begun.wait()
    await asyncio.sleep(0.2)
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running
    assert job.cancels == 1


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_text])
async def test_a_blocked_answer_cancels_the_job(way):
    job = Background(f'It is {CANARY} indeed. ')
    with pytest.raises(OutputBlocked):
        await way(job.agent(output=[blocked_keywords([CANARY])]), 'Go', ignore)
    assert job.cancels == 1


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_text])
async def test_a_parallel_block_cancels_the_job(way):
    async def late_block(prompt):
        await job.has_begun.wait()
        await asyncio.sleep(0.2)
        return no_canary(prompt)

    job = Background()
    assert (await way(job.agent(input=[guard(late_block, parallel=True)]), CANARY, ignore)).output == 'No.'
    assert job.cancels == 1
