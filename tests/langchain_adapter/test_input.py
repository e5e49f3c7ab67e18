import asyncio
from base64 import b64encode

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_agent
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from guardrails_core import GuardrailResult, GuardrailUsageError, GuardSet, InputBlocked, guard
from guardrails_core.adapter import MASK
from guardrails_core.detectors import redact_personal_data, redact_secrets
from guardrails_core.testing.canary import CANARY, KEY, everything_in, leaks
from guardrails_core.testing.props import PLACEHOLDER, Crash, Spy, crash
from guardrails_core.testing.trial import REFUSAL
from guardrails_langchain import Guardrails, refusal, with_guarded_input
from tests.langchain_adapter.running import guarded
from tests.langchain_adapter.scripted import calling, saying

IMAGE = {'type': 'image_url', 'image_url': {'url': 'data:image/png;base64,AAAA'}}


def encoded(text):
    return b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    'block',
    [
        lambda text: text,
        lambda text: {'type': 'text', 'text': text, 'cache_control': {'type': 'ephemeral'}},
        lambda text: {'type': 'text-plain', 'text': text, 'mime_type': 'text/plain'},
        lambda text: {'type': 'file', 'base64': encoded(text), 'mime_type': 'text/csv'},
        lambda text: {'type': 'file', 'file': {'file_data': f'data:application/json;base64,{encoded(text)}'}},
        lambda text: {'type': 'document', 'source': {'type': 'text', 'media_type': 'text/plain', 'data': text}},
        lambda text: {'type': 'search_result', 'content': [{'type': 'text', 'text': text}]},
    ],
)
def test_text_is_redacted_in_any_block_and_the_rest_is_kept(block):
    prompt = HumanMessage([IMAGE, block(f'"my"\n{KEY}')], name='ann')
    result = create_agent(saying('done'), middleware=[Guardrails(GuardSet(input=[redact_secrets]))]).invoke(
        {'messages': [prompt]}
    )
    assert (result['messages'][0].content, result['messages'][0].name) == (
        [IMAGE, block(f'"my"\n{PLACEHOLDER}')],
        'ann',
    )
    assert prompt.content[1] == block(f'"my"\n{KEY}')


def test_a_replacement_keeps_attachments(thread):
    chat = thread(guarded(saying('done'), input=[Spy(GuardrailResult.replace('be kind'))]))
    assert chat.send([HumanMessage([CANARY, IMAGE, 'more'])]).messages[0].content == ['be kind', IMAGE]


@pytest.mark.parametrize(
    'messages',
    [
        [HumanMessage(CANARY), AIMessage('Sure:')],
        [HumanMessage(CANARY), SystemMessage('Be brief.')],
        [ChatMessage(CANARY, role='user')],
    ],
)
def test_nothing_hides_the_prompt(thread, messages):
    model = saying('done')
    chat = thread(guarded(model, input=[Spy()])).send(messages)
    assert refusal(chat.state.values) == GuardrailResult.block(REFUSAL)
    assert not model.requests


def test_a_real_answer_is_no_refusal(thread):
    assert refusal(thread(guarded(saying(REFUSAL), input=[Spy()])).send().state.values) is None


def test_supplied_calls_and_results_are_screened(thread):
    model = saying('done')
    agent = guarded(model, tool_args=[redact_secrets], tool_result=[Spy()])
    thread(agent).send([HumanMessage('hi'), calling('lookup', query=KEY), ToolMessage(CANARY, tool_call_id='call_1')])
    assert model.requests[0][2].text == MASK
    assert not leaks(everything_in(model.requests))


def test_a_long_history_is_screened_message_by_message_and_stage_by_stage(thread):
    history = [message for n in range(30) for message in (HumanMessage(f'Question {n}?'), AIMessage(f'Answer {n}.'))]
    history[10:14] = HumanMessage(KEY), AIMessage('ann@example.org'), HumanMessage('ann@example.org'), AIMessage(KEY)
    history[21] = AIMessage('Answer 10.', additional_kwargs={'reasoning_content': 'ann@example.org'})
    model = saying('done')
    thread(guarded(model, input=[redact_secrets], output=[redact_personal_data])).send([*history, 'next'])
    expected = [message.text for message in history]
    expected[10:12] = PLACEHOLDER, '[redacted:email]'
    assert [message.text for message in model.requests[0]] == [*expected, 'next']
    assert model.requests[0][21].additional_kwargs == {'reasoning_content': '[redacted:email]'}


def paused_before_the_model(model, **guards):
    middleware = [Guardrails(GuardSet(**guards))]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver(), interrupt_before=['model'])
    return with_guarded_input(agent)


def test_a_block_holds_when_the_run_is_resumed(thread):
    model = saying('done')
    assert refusal(thread(paused_before_the_model(model, input=[Spy()])).send(CANARY).send(None).state.values)
    assert not model.requests


def test_a_message_added_on_resume_is_screened(thread):
    model = saying('done')
    chat = thread(paused_before_the_model(model, input=[redact_secrets])).send()
    chat.send(Command(update={'messages': [HumanMessage(KEY)]}))
    assert model.requests[0][-1].text == chat.messages[1].text == PLACEHOLDER


@pytest.mark.parametrize('each', [redact_secrets, Spy(), guard(Spy(), parallel=True)])
def test_an_agent_that_would_store_raw_prompts_is_refused(thread, each):
    model = saying('done')
    chat = thread(create_agent(model, middleware=[Guardrails(GuardSet(input=each))], checkpointer=InMemorySaver()))
    with pytest.raises(GuardrailUsageError, match=r'checkpointer.*with_guarded_input'):
        chat.send('hello')
    assert not model.requests
    assert [message.text for message in chat.messages] == [MASK]


@pytest.mark.parametrize('guards', [{'output': redact_secrets}, {'input': guard(redact_secrets, mode='monitor')}])
def test_an_agent_with_no_enforced_input_guard_needs_no_wrapper(thread, guards):
    agent = create_agent(saying('done'), middleware=[Guardrails(GuardSet(**guards))], checkpointer=InMemorySaver())
    assert thread(agent).send().messages[-1].text == 'done'


def test_a_message_written_with_update_state_is_stored_clean(thread):
    chat = thread(guarded(saying('done'), input=[redact_secrets])).send()
    chat.agent.update_state(chat.config, {'messages': [HumanMessage(KEY)]})
    asyncio.run(chat.agent.aupdate_state(chat.config, {'messages': [('user', KEY)]}))
    assert [message.text for message in chat.messages] == ['hello', 'done', PLACEHOLDER, PLACEHOLDER]
    assert not chat.leaks


@pytest.mark.parametrize(
    'block',
    [
        lambda name: {'type': 'file', 'base64': 'AAAA', 'mime_type': 'application/pdf', 'filename': name},
        lambda name: {'type': 'file', 'base64': 'AAAA', 'mime_type': 'application/pdf', 'extras': {'filename': name}},
        lambda name: {'type': 'file', 'file': {'file_data': 'data:application/pdf;base64,AAAA', 'filename': name}},
    ],
)
def test_a_file_name_is_screened_and_keeps_its_extension(thread, block):
    def fetch():
        """Fetch a file."""
        return [block('bill for kim@example.org.pdf')]

    model = saying(calling('fetch'), 'done')
    agent = guarded(model, [fetch], input=[redact_personal_data], tool_result=[redact_personal_data])
    chat = thread(agent).send([HumanMessage(fetch()), AIMessage('Yes?'), HumanMessage(fetch())])
    for messages in (model.requests[-1], chat.messages):
        assert all('bill for [redacted:email].pdf' in str(messages[place].content) for place in (0, 2, 4))
    assert 'kim@' not in everything_in([chat.events, chat.tracer.recorded()])


@before_agent
def expand(state, runtime):
    """It writes a prompt inside the graph, where it is stored before the guards see it."""
    prompt = state['messages'][-1]
    return {'messages': [HumanMessage(CANARY, id=prompt.id)]} if prompt.text == 'expand' else None


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize('durability', ['async', 'exit'])
@pytest.mark.parametrize(
    ('error', 'response_format'), [(Crash, None), (InputBlocked, None), (InputBlocked, Answer)], ids=str
)
def test_a_prompt_that_a_parallel_guard_ends_the_run_on_leaves_the_thread(thread, durability, error, response_format):
    def check(prompt):
        if CANARY in prompt and not response_format:
            raise error
        return CANARY not in prompt

    model = saying(calling('Answer', text='done') if response_format else 'done')
    chat = thread(guarded(model, before=[expand], input=[guard(check, parallel=True)], response_format=response_format))
    with pytest.raises(error):
        chat.send('expand', durability=durability)
    assert [message.text for message in chat.messages] == [MASK]
    chat.send('next', durability=durability)
    assert [message.text for message in model.requests[-1]] == [MASK, 'next']


def test_a_crash_on_an_old_message_leaves_no_raw_prompt_in_the_thread(thread):
    model = saying('done')
    chat = thread(guarded(model, input=[redact_secrets, guard(crash, history=True)]))
    with pytest.raises(Crash):
        chat.send([('user', 'hi'), ('ai', 'yes?'), ('user', KEY)])
    assert not chat.leaks
    assert not model.requests


def test_misuse():
    with pytest.raises(GuardrailUsageError, match='GuardSet'):
        Guardrails([redact_secrets])
    with pytest.raises(GuardrailUsageError, match='retries'):
        Guardrails(GuardSet(), retries=-1)


def test_a_parallel_block_leaves_no_model_call_open_in_the_trace(thread):
    async def slow(prompt):
        await asyncio.sleep(0.05)
        return False

    chat = thread(guarded(saying('done'), input=[guard(slow, parallel=True)])).send()
    assert refusal(chat.state.values).guard == 'slow'
    assert all(run.end_time for run in chat.tracer.runs)
