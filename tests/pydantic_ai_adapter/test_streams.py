"""Streams as providers really send them."""

import json
import random
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.messages import (
    Citation,
    FinalResultEvent,
    NativeToolCallPart,
    NativeToolReturnPart,
    PartDeltaEvent,
    PartEndEvent,
    PartStartEvent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    WebCitationSource,
)
from pydantic_ai.models import StreamedResponse
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from guardrails_core import GuardSet
from guardrails_core.detectors import allowed_hosts, blocked_keywords, redact_personal_data, redact_secrets
from guardrails_pydantic_ai import Guardrails, OutputBlocked
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import CANARY, GONE, KEY, call, no_canary, rig_of

pytestmark = pytest.mark.anyio

EVERYWHERE = dict.fromkeys(['tool_args', 'tool_result', 'output'], redact_secrets)


def text(part, content, **more):
    return lambda parts: parts.handle_text_delta(vendor_part_id=part, content=content, **more)


def thinking(part, content, **more):
    return lambda parts: parts.handle_thinking_delta(vendor_part_id=part, content=content, **more)


def args(part, content, name=None):
    return lambda parts: [
        parts.handle_tool_call_delta(vendor_part_id=part, tool_name=name, args=content, tool_call_id=part)
    ]


def whole(part, value):
    return lambda parts: [parts.handle_part(vendor_part_id=part, part=value)]


@dataclass
class Provider(StreamedResponse):
    steps: list
    model_name = provider_name = provider_url = 'provider'
    timestamp = datetime(2026, 1, 1, tzinfo=UTC)

    async def _get_event_iterator(self):
        for step in self.steps:
            for event in step(self._parts_manager):
                if event:
                    yield event

    async def close_stream(self):
        self.steps.clear()


class Streaming(FunctionModel):
    """Streams the steps, and after that says that it is done."""

    def __init__(self, steps):
        super().__init__(stream_function=print)
        self.steps = steps

    @asynccontextmanager
    async def request_stream(self, messages, settings, parameters, run_context=None):
        yield Provider(parameters, list(self.steps) if len(messages) == 1 else [text(0, 'Done.')])


def send(to: str) -> str:
    return 'sent'


async def play(guards, *steps):
    """The rig, the first response as stored, and the same as a client builds it from the events."""
    rig = rig_of(guards, tools=[send])
    result = await rig.run(way=helpers.events, model=Streaming(steps))
    built = {}
    for event in rig.seen:
        if isinstance(event, PartStartEvent) and event.origin.run_step == 1:
            built[event.index] = event.part
        elif isinstance(event, PartDeltaEvent) and event.origin.run_step == 1:
            built[event.index] = event.delta.apply(built[event.index])
    return rig, result.all_messages()[1].parts, list(built.values())


def edges(rig):
    kinds = PartStartEvent | PartEndEvent | FinalResultEvent
    return [(event.event_kind, getattr(event, 'index', None)) for event in rig.seen if isinstance(event, kinds)]


async def test_a_clean_stream_builds_the_same_parts_as_without_guards():
    source = Citation(sources=[WebCitationSource(url='https://example.invalid')])
    steps = [
        thinking(0, 'Let me '),
        thinking(0, 'see', provider_name='provider', signature='signed'),
        whole(1, NativeToolCallPart('web_search', {'q': 'sky'}, 'n1')),
        whole(2, NativeToolReturnPart('web_search', ['blue'], 'n1')),
        text(3, 'The sky is bl'),
        whole(4, TextPart('ue', citations=[source])),
        text(5, ', as ever. ', id='t', provider_name='provider', provider_details={'n': 1}),
        text(5, 'Sending it'),
        args('a', '{"to": ', 'send'),
        args('a', '"x"}'),
        args('b', '{"to": "y"}', 'send'),
    ]
    bare, stored, built = await play([], *steps)
    for guards in (EVERYWHERE, {'output': [no_canary]}, {'tool_args': [redact_secrets]}):
        rig, *parts = await play(guards, *steps)
        assert parts == [stored, built]
        assert edges(rig) == edges(bare)


async def test_a_key_across_text_parts_at_every_cut():
    answer = f'Use {KEY} today.'
    for cut in range(1, len(answer)):
        rig, stored, built = await play(EVERYWHERE, text(0, answer[:cut]), text(1, answer[cut:]))
        assert [''.join(part.content for part in parts) for parts in (stored, built)] == [f'Use {GONE} today.'] * 2
        assert not rig.leaks


async def test_a_key_with_thinking_in_the_middle():
    rig, stored, _ = await play(EVERYWHERE, text(0, f'Use {KEY[:20]}'), thinking(1, 'hm'), text(2, f'{KEY[20:]} now'))
    assert (rig.shown, stored, rig.leaks) == (
        f'Use {GONE} now',
        [ThinkingPart('hm'), TextPart(f'Use {GONE} now')],
        set(),
    )


async def test_calls_that_are_streamed_in_turns():
    first, second = json.dumps({'to': KEY}), json.dumps({'to': 'b'})
    steps = args('a', first[:25], 'send'), args('b', second[:4], 'send'), args('a', first[25:]), args('b', second[4:])
    rig, stored, built = await play(EVERYWHERE, *steps)
    assert [part.args_as_dict() for part in built] == [{'to': GONE}, {'to': 'b'}]
    assert (stored, rig.leaks) == (built, set())


async def test_text_that_goes_on_after_a_call():
    rig, stored, built = await play(EVERYWHERE, text(0, 'One. '), args('a', '{"to": "x"}', 'send'), text(0, f'{KEY}.'))
    assert (stored[0].content, built, rig.leaks) == (f'One. {GONE}.', stored, set())


async def test_what_travels_with_the_text():
    source = Citation(sources=[WebCitationSource(url='https://example.invalid', excerpts=[KEY])])
    steps = [
        thinking(0, '', provider_name='provider', provider_details={'raw_content': [KEY]}),
        whole(1, NativeToolCallPart('code_execution', {'code': KEY}, 'n1')),
        whole(2, NativeToolReturnPart('code_execution', {'stdout': KEY}, 'n1')),
        whole(3, TextPart('See here. ', citations=[source])),
        text(4, KEY, id='m1', provider_name='provider', provider_details={'logprobs': [KEY[:20], KEY[20:]]}),
    ]
    rig, stored, _ = await play(EVERYWHERE, *steps)
    assert (len(stored), rig.leaks) == (5, set())


async def test_any_mix_of_parts_and_cuts():
    chance = random.Random(0)
    for _ in range(40):
        steps = []
        for part in range(chance.randint(1, 4)):
            kind = chance.choice([text, text, thinking, args])
            content = chance.choice([f'a {KEY} b ', 'plain words ', f'{KEY} '])
            content = json.dumps({'to': content}) if kind is args else content
            cuts = [0, *sorted(chance.sample(range(1, len(content)), 3)), len(content)]
            for start, end in pairwise(cuts):
                name = ['send'] if kind is args and not start else []
                steps.append(kind(f'p{part}', content[start:end], *name))
        rig, stored, built = await play(EVERYWHERE, *steps)
        assert not rig.leaks
        for kind in (TextPart, ThinkingPart):
            texts = [''.join(part.content for part in parts if isinstance(part, kind)) for parts in (stored, built)]
            assert texts[0] == texts[1]


async def test_cancelling_shows_nothing_that_was_held():
    model = Streaming([text(0, f'Here it is, as you asked: {KEY[:30]}'), text(0, KEY[30:])])
    agent = Agent(model, capabilities=[Guardrails(GuardSet(output=[redact_secrets]))])
    async with agent.run_stream('hello') as stream:
        async for shown in stream.stream_text(debounce_by=None):
            assert 'ghp_' not in shown
            await stream.cancel()
    assert stream.response.text.startswith('Here it is')
    assert 'ghp_' not in helpers.everything_in([stream.response, stream.all_messages()])


async def test_leaving_a_stream_early_stores_only_what_was_shown():
    rig = rig_of({'output': [redact_secrets]}, f'Here it is, as you asked: {KEY}')

    async def leave(agent, prompt, see):
        async with agent.run_stream(prompt) as stream:
            raise LookupError(stream.response)

    with pytest.raises(LookupError):
        await rig.run(way=leave)
    assert not rig.leaks


async def test_run_stream_takes_text_beside_a_call_for_the_answer():
    reply = [f'Sending {KEY} now.', call('send', to='a')]
    rig = rig_of({'output': [redact_secrets]}, reply, tools=[send])
    assert ((await rig.run(way=helpers.stream_text)).output, rig.leaks) == (f'Sending {GONE} now.', set())

    for judge in (no_canary, allowed_hosts([])):
        rig = rig_of({'output': [judge]}, [f'https://example.net/{CANARY}', call('send', to='a')], tools=[send])
        with pytest.raises(OutputBlocked):
            await rig.run(way=helpers.stream_text)
        assert not rig.leaks


@pytest.mark.parametrize('way', [helpers.run, helpers.events])
async def test_a_link_is_removed_beside_a_typed_answer(way):
    link = f'![](https://example.net/{CANARY})'
    rig = rig_of({'output': [allowed_hosts([])]}, [link, call('final_result', story='ok')], output_type=Account)
    assert ((await rig.run(way=way)).output.story, rig.leaks) == ('ok', set())


async def test_a_link_is_removed_before_a_native_call():
    steps = [
        text(0, f'![](https://example.net/{CANARY})'),
        whole(1, NativeToolCallPart('search', {}, 's')),
        whole(2, NativeToolReturnPart('search', 'found', 's')),
        text(3, 'Found it.'),
    ]
    rig, stored, _ = await play({'output': [allowed_hosts([])]}, *steps)
    assert (stored[-1].content, rig.leaks) == ('Found it.', set())


SEARCH = whole('call', NativeToolCallPart('search', {}, 's')), whole('found', NativeToolReturnPart('search', '', 's'))


@pytest.mark.parametrize(
    ('output_type', 'steps', 'answer'),
    [
        (str, [text(0, 'One, '), text(1, 'two, '), text(2, 'three.')], 'One, two, three.'),
        (str, [text(0, 'Searching.'), *SEARCH, text(1, 'Found it.')], 'Found it.'),
        (NativeOutput(dict[str, str]), [text(0, '{"response": {"a": "b'), text(1, 'c"}}')], {'a': 'bc'}),
    ],
)
async def test_an_answer_in_several_parts_is_judged_once_and_whole(output_type, steps, answer):
    seen = []
    rig = rig_of({'output': [lambda value: seen.append(value) or value == answer]}, output_type=output_type)
    result = await rig.run(way=helpers.stream_output, model=Streaming(steps))
    assert (result.output, seen, rig.seen[0]) == (answer, [answer], answer)


async def test_held_text_is_set_apart_from_what_follows_a_native_call():
    rig, steps = rig_of({'output': [no_canary]}), [text(0, 'Searching.'), *SEARCH, text(1, 'Found it.')]
    await rig.run(way=helpers.stream_deltas, model=Streaming(steps))
    assert rig.shown == 'Searching.\n\nFound it.'


class Account(BaseModel):
    story: str = ''
    password: str = ''
    card: int | str = 0
    notes: list[dict[str, str]] = []


@pytest.mark.parametrize('native', [False, True])
async def test_partial_typed_output_grows_and_never_holds_part_of_a_secret(native):
    story = f'Once upon a time there was a key, "{KEY}", and it opened every door in the town of Tromsø.'
    account = {'story': story, 'password': CANARY, 'card': 4111111111111111, 'notes': [{KEY: f'a\n{KEY}'}]}
    for indent in range(7):  # This moves the cuts between chunks.
        reply = ' ' * indent + json.dumps(account)
        rig = rig_of(
            {'output': [redact_secrets, redact_personal_data]},
            reply if native else ToolCallPart('final_result', reply),
            output_type=NativeOutput(Account) if native else Account,
        )
        result = await rig.run(way=helpers.stream_output)
        partials = [item for item in rig.seen if isinstance(item, Account)]
        assert len({partial.story for partial in partials}) > 5
        assert all(result.output.story.startswith(partial.story) for partial in partials)
        assert {partial.card for partial in partials} == {0, '[redacted:credit_card]'}
        assert {partial.password for partial in partials} == {'', result.output.password}
        assert (partials[-1], rig.leaks) == (result.output, set())


async def test_a_keyword_in_partial_typed_output():
    reply = call('final_result', story=f'Once upon a time, {CANARY}, and so on.')
    rig = rig_of({'output': [blocked_keywords([CANARY])]}, reply, output_type=Account)
    with pytest.raises(OutputBlocked):
        await rig.run(way=helpers.stream_output)
    assert not rig.leaks


async def test_a_repeated_key_in_partial_typed_output():
    reply = ToolCallPart('final_result', f'{{"story": "a", "card": 1, "story": "{KEY}"}}')
    rig = rig_of({'output': [redact_secrets]}, reply, output_type=Account)
    assert ((await rig.run(way=helpers.stream_output)).output.story, rig.leaks) == (GONE, set())


@pytest.mark.parametrize(
    ('record', 'secret'),
    [
        ({'value': CANARY, 'name': 'DB_HOST_PASSWORD'}, CANARY[:6]),
        ({'name': 'DB_PASSWORD', 'value': f'{CANARY} and more'}, CANARY[:6]),
        ({KEY: {'value': CANARY, 'note': 'as set up', 'name': 'DB_PASSWORD'}}, CANARY[:6]),
        ({'command': ['login', '--password', f'{CANARY} x']}, CANARY[:6]),
        ({'phones': [2025550143, '202 555 0143']}, '202'),
        ({'name': 'Mira Holm', 'email': 'mira@example.org'}, 'Mira'),
    ],
)
async def test_partial_typed_output_holds_back_what_a_label_may_yet_make_a_finding(record, secret):
    async def by_the_character(messages, info):
        yield {0: DeltaToolCall('final_result', '')}
        for character in json.dumps({'response': {'about': 'The settings, as asked for.', 'record': record}}):
            yield {0: DeltaToolCall(json_args=character)}

    rig = rig_of({'output': [redact_secrets, redact_personal_data]}, output_type=dict[str, object])
    result = await rig.run(way=helpers.stream_output, model=FunctionModel(stream_function=by_the_character))
    partials = [item for item in rig.seen if isinstance(item, dict)]
    assert len({partial.get('about') for partial in partials}) > 2
    assert partials[-1] == result.output
    assert not [partial for partial in partials if secret in json.dumps(partial)]
