import langsmith
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware

from guardrails_core import GuardrailResult, GuardrailUsageError, GuardSet
from guardrails_core.detectors import redact_secrets
from guardrails_core.testing.canary import CANARY, KEY, leaks
from guardrails_core.testing.props import PLACEHOLDER
from guardrails_langchain import Guardrails, with_guarded_input
from tests.langchain_adapter.running import guarded
from tests.langchain_adapter.scripted import saying


@pytest.fixture
def sent():
    """The name and the whole text of each finished run that LangSmith is given."""
    runs = []

    class Client(langsmith.Client):
        def create_run(self, *args, **run):
            runs.append(('start', repr(run)))

        def update_run(self, *args, **run):
            runs.append((run.get('name'), repr(run)))

    client = Client(api_url='http://127.0.0.1', api_key='unused', auto_batch_tracing=False, info={})
    with langsmith.tracing_context(enabled=True, client=client):
        yield runs


@pytest.mark.parametrize('after', [[], [ModelRetryMiddleware()]])
def test_each_model_call_is_sent_once_and_clean(thread, sent, after):
    guards = [redact_secrets, lambda text: text == PLACEHOLDER or GuardrailResult.retry('Say more.')]
    thread(guarded(saying(CANARY, KEY), output=guards, after=after)).send()
    assert [PLACEHOLDER in run for name, run in sent if name == 'Model'] == [False, True]
    assert not leaks(str(sent))


def test_an_agent_that_would_send_raw_prompts_is_refused(sent):
    agent = create_agent(saying('done'), middleware=[Guardrails(GuardSet(input=[redact_secrets]))])
    with pytest.raises(GuardrailUsageError, match=r'LangSmith.*with_guarded_input'):
        agent.invoke({'messages': ['hello']})
    assert with_guarded_input(agent).invoke({'messages': [KEY]})['messages'][-1].text == 'done'
    assert not leaks(str(sent))
