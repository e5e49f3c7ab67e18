"""Guards that find nothing change nothing: the user's own code runs as often, and the reader gets the same chunks."""

import asyncio
import json
import random
from itertools import pairwise
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel
from pydantic_ai import Agent, DeferredToolRequests, NativeOutput, PromptedOutput, Tool, ToolOutput, UserError
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, Hooks, ResolveModelId, SelectModel
from pydantic_ai.messages import ModelResponse, PartDeltaEvent, PartStartEvent, TextPart
from pydantic_ai.models import Model
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel

from guardrails_core import GuardrailResult, GuardSet
from guardrails_core.detectors import redact_secrets
from guardrails_pydantic_ai import Guardrails
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import CANARY, GONE, KEY, call, no_canary, rig_of

pytestmark = pytest.mark.anyio

STAGES = ['input', 'tool_args', 'tool_result', 'output']
DETECTORS, OWN = dict.fromkeys(STAGES, redact_secrets), dict.fromkeys(STAGES, no_canary)


def send(to: str) -> str:
    return 'sent'


@pytest.mark.parametrize('way', [helpers.run, helpers.stream_text])
@pytest.mark.parametrize('selector_is_for_one_run', [False, True])
@pytest.mark.parametrize('guards_are_for_one_run', [False, True])
async def test_a_model_is_selected_and_resolved_as_often(way, selector_is_for_one_run, guards_are_for_one_run):
    async def asked(guards):
        log = []
        choosing = [
            SelectModel(lambda ctx: log.append(ctx.run_step) or 'alias'),
            ResolveModelId(lambda ctx, name: log.append(name) or TestModel()),
        ]
        agents, runs = [Hooks()], []
        (runs if selector_is_for_one_run else agents).extend(choosing)
        (runs if guards_are_for_one_run else agents).extend(guards)
        await way(Agent(tools=[send], capabilities=agents), 'Hi', lambda _: None, capabilities=runs)
        return log

    # Any capability that is given to one run makes pydantic-ai resolve a name again, so the yardstick has one too.
    assert await asked([Guardrails(GuardSet(**DETECTORS))]) == await asked([AbstractCapability()]) != []


async def test_runs_of_one_agent_share_nothing_even_under_one_id():
    rig = rig_of({'input': [no_canary], 'output': [redact_secrets]}, KEY)
    results = await asyncio.gather(*(rig.agent.run(prompt, run_id='same') for prompt in (CANARY, 'Hi') * 3))
    assert [result.output for result in results] == ['No.', GONE] * 3


async def test_one_capability_listed_twice_is_two_links_of_the_chain():
    twice = Guardrails(GuardSet(output=[lambda text: GuardrailResult.replace(text + '!')]))
    assert (await rig_of([twice], 'Hi').run(capabilities=[twice])).output == 'Hi!!'


class Other(BaseModel):
    name: str


@pytest.mark.parametrize('way', [helpers.run, helpers.events])
@pytest.mark.parametrize('guards', [DETECTORS, OWN, {'output': [no_canary, redact_secrets]}])
@pytest.mark.parametrize('mode', ['tool', 'native', 'prompted', 'union'])
async def test_an_answers_validators_and_hooks_run_as_often(way, guards, mode):
    async def asked(guards):
        log = []

        def positive(number):
            log.append(number)
            assert number > 0
            return number + 1

        class Answer(BaseModel):
            number: Annotated[int, AfterValidator(positive)]

        class Watching(AbstractCapability):
            async def after_output_validate(self, ctx, *, output_context, output):
                log.append(repr(output))
                return output

        output_type, reply = {
            'tool': (ToolOutput(Answer), lambda data: call('final_result', **data)),
            'native': (NativeOutput(Answer), json.dumps),
            'prompted': (PromptedOutput(Answer), json.dumps),
            'union': (
                NativeOutput([Other, Answer]),
                lambda data: json.dumps({'result': {'kind': 'Answer', 'data': data}}),
            ),
        }[mode]
        replies = reply({'number': 0}), reply({'number': 1})
        rig = rig_of(guards, *replies, output_type=output_type, capabilities=[Watching()])
        return (await rig.run(way=way)).output.number, log

    assert await asked(guards) == await asked([]) == (2, [0, 1, 'Answer(number=2)'])


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_output])
@pytest.mark.parametrize('guards', [DETECTORS, OWN, {'input': [redact_secrets]}])
@pytest.mark.parametrize('requires_approval', [False, True])
async def test_a_tools_validators_run_as_often(way, guards, requires_approval):
    async def asked(guards):
        log = []

        def pay(amount: Annotated[int, AfterValidator(lambda amount: log.append('field') or amount)]) -> str:
            return 'paid'

        tool = Tool(pay, requires_approval=requires_approval, args_validator=lambda ctx, amount: log.append('args'))
        rig = rig_of(guards, call('pay', amount=1), 'Done.', tools=[tool], output_type=[str, DeferredToolRequests])
        await rig.run(way=way)
        return log

    # `run_stream` hands a call out unvalidated, but the guards of its arguments need them validated.
    is_validated_for_guards = requires_approval and way is helpers.stream_output and 'tool_args' in guards
    assert await asked(guards) == (['field', 'args'] if is_validated_for_guards else await asked([]))


async def chunks_of(guards, texts, args=()):
    async def stream(messages, info):
        for chunk in texts if len(messages) == 1 else ['Done']:
            yield chunk
        for number, chunk in enumerate(args if len(messages) == 1 else ()):
            yield {1: DeltaToolCall(None if number else 'send', chunk, tool_call_id='call_1')}

    rig = rig_of(guards, tools=[send])
    await rig.run(way=helpers.events, model=FunctionModel(stream_function=stream))
    pieces = [
        e.part if isinstance(e, PartStartEvent) else e.delta
        for e in rig.seen
        if isinstance(e, PartStartEvent | PartDeltaEvent)
    ]
    names = 'content', 'content_delta', 'args', 'args_delta'
    return [chunk for piece in pieces for name in names if (chunk := getattr(piece, name, None))]


def cut(chance, text, longest):
    ends = [0]
    while ends[-1] < len(text):
        ends.append(ends[-1] + chance.randint(1, longest))
    return [text[start:end] for start, end in pairwise(ends)]


async def test_a_clean_stream_keeps_its_chunks():
    chance, words = random.Random(0), 'The quick brown fox, aged 7, jumps over the lazy dog. ' * 4
    for _ in range(15):
        texts, args = cut(chance, words, 12), cut(chance, json.dumps({'to': words}), 40)
        assert await chunks_of(DETECTORS, texts, args) == [*texts, *args, 'Done']


async def test_long_chunks_do_not_multiply():
    texts = cut(random.Random(0), 'The quick brown fox jumps over the lazy dog. ' * 40, 200)
    chunks = await chunks_of(DETECTORS, texts)
    assert ''.join(chunks) == ''.join(texts)
    assert len(chunks) <= len(texts) + 1


async def test_a_model_that_cannot_stream_gets_the_frameworks_error():
    class Plain(Model):
        model_name = system = 'plain'

        async def request(self, *args):
            return ModelResponse([TextPart('Hi')])

    with pytest.raises(UserError, match='Plain does not support streamed requests'):
        await rig_of(DETECTORS).run(way=helpers.events, model=Plain())


@pytest.mark.parametrize('way', [helpers.events, helpers.stream_output])
async def test_a_call_that_is_judged_while_it_streams_is_validated_once(way):
    log = []
    tool = Tool(send, requires_approval=True, args_validator=lambda ctx, to: log.append(to))
    handler = HandleDeferredToolCalls(lambda ctx, calls: calls.build_results(approvals={'call_1': False}))
    await rig_of(OWN, call('send', to='ann'), 'Done.', tools=[tool], capabilities=[handler]).run(way=way)
    assert log == ['ann']
