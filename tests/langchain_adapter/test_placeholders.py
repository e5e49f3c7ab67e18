"""What the conformance suite cannot script: other middleware's pauses, and agents inside tools."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.types import Command
from pydantic import SecretStr

from guardrails_core import GuardSet
from guardrails_core.detectors import redact_secrets, secret_data
from guardrails_core.testing.canary import KEY
from guardrails_core.testing.props import PLACEHOLDER
from guardrails_langchain import Guardrails
from tests.langchain_adapter.running import guarded
from tests.langchain_adapter.scripted import calling, saying

EDIT = {'type': 'edit', 'edited_action': {'name': 'write', 'args': {'text': 'by hand'}}}


def editor(read_file, written, text=PLACEHOLDER, **options):
    def read() -> str:
        """Read the file."""
        return read_file()

    def write(text: SecretStr) -> str:
        """Write the file."""
        written.append(text.get_secret_value())
        return 'saved'

    writing = calling('write', text=text)
    writing.tool_calls[0]['id'] = 'writing'
    return guarded(saying(calling('read'), writing, 'done'), [read, write], tool_result=[redact_secrets], **options)


@pytest.mark.parametrize(
    ('file', 'decision', 'expected'),
    [(KEY, {'type': 'approve'}, []), (PLACEHOLDER, {'type': 'approve'}, [PLACEHOLDER]), (KEY, EDIT, ['by hand'])],
    ids=['withheld', 'mentioned', 'edited'],
)
def test_after_a_pause_by_other_middleware(thread, file, decision, expected):
    written = []
    chat = thread(editor(lambda: file, written, before=[HumanInTheLoopMiddleware({'write': True})])).send()
    assert chat.resume({'decisions': [decision]}).messages[-1].text == 'done'
    assert written == expected


def test_what_an_inner_agent_withheld_is_not_written(thread):
    inner = create_agent(saying(KEY), middleware=[Guardrails(GuardSet(output=[secret_data(placeholder='<gone>')]))])
    written = []
    agent = editor(lambda: inner.invoke({'messages': ['Read it']})['messages'][-1].text, written, '<gone>')
    assert "the argument 'text'" in thread(agent).send().messages[-2].text
    assert not written


def test_a_resume_that_adds_a_message_is_checked_too(thread):
    written = []
    chat = thread(editor(lambda: KEY, written, before=[HumanInTheLoopMiddleware({'write': True})])).send()
    chat.send(Command(resume={'decisions': [{'type': 'approve'}]}, update={'messages': [HumanMessage('Go on')]}))
    assert chat.messages[-1].text == 'done'
    assert not written


def saver(written, **options):
    def write(text: str) -> str:
        """Write the file."""
        written.append(text)
        return 'saved'

    model = saying(calling('write', text=PLACEHOLDER), 'done')
    middleware = [Guardrails(GuardSet(tool_result=[redact_secrets]))]
    return create_agent(model, [write], middleware=middleware, **options)


def test_it_counts_when_only_an_old_call_or_the_instructions_still_hold_it():
    written = []
    trimmed = [calling('write', text=PLACEHOLDER), ToolMessage('Not run.', tool_call_id='call_1'), 'Try again']
    saver(written).invoke({'messages': trimmed})
    saver(written, system_prompt=f'So far: the token is {PLACEHOLDER}.').invoke({'messages': ['Save it']})
    assert not written
    saver(written).invoke({'messages': ['Make one up']})
    assert written == [PLACEHOLDER]


def test_a_mention_can_be_saved_from_a_tool_with_defaults_and_an_artifact(thread):
    @tool(response_format='content_and_artifact')
    def read(limit: int = 2000):
        """Read the file."""
        return PLACEHOLDER, {'raw': PLACEHOLDER}

    @tool
    def write(text: str):
        """Write the file."""
        return 'saved'

    agent = guarded(
        saying(calling('read'), calling('write', text=PLACEHOLDER), 'done'), [read, write], tool_result=[redact_secrets]
    )
    assert thread(agent).send().messages[-2].text == 'saved'
