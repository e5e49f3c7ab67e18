"""A file's name reaches the model, the history and the spans, so it is screened. Its extension stays."""

import pytest
from pydantic_ai import BinaryContent, DeferredToolResults, DocumentUrl, ToolReturn, UploadedFile
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import (
    FilePart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)

from guardrails_core import GuardSet
from guardrails_core.detectors import redact_personal_data
from guardrails_pydantic_ai import Guardrails
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import call

pytestmark = pytest.mark.anyio

NAME, CLEANED = 'cv mira@example.org.pdf', 'cv [redacted:email].pdf'
FILES = [
    lambda name: BinaryContent(b'%PDF', media_type='application/pdf', identifier=name),
    lambda name: BinaryContent(b'Plain words', media_type='text/plain', identifier=name),
    lambda name: DocumentUrl('https://example.invalid/a.pdf', identifier=name),
    lambda name: UploadedFile('file-1', 'openai', media_type='application/pdf', identifier=name),
]


async def sent(stage, prompt='Read it.', *, result=None, capabilities=(), **options):
    """The last request, as JSON. The stored conversation must not have the name either."""
    requests = []

    def reply(messages, info):
        requests.append(ModelMessagesTypeAdapter.dump_json(messages).decode())
        return [call('fetch')] if result and len(requests) == 1 else [TextPart('Done.')]

    def fetch():
        return result

    guards = Guardrails(GuardSet(**{stage: [redact_personal_data]}))
    rig = helpers.rig_of([guards], tools=[fetch], capabilities=capabilities)
    done = await rig.run(prompt, model=helpers.model_of(reply), **options)
    assert 'mira@' not in requests[-1] + done.all_messages_json().decode() + str(helpers.finished(rig.exporter))
    return requests[-1]


@pytest.mark.parametrize('make', FILES)
async def test_prompts_and_history(make):
    file = make(NAME)
    asked = ModelRequest([UserPromptPart(['Read it.', file])])
    assert CLEANED in await sent('input', ['Read it.', file])
    assert CLEANED in await sent('input', None, message_history=[asked])
    assert CLEANED in await sent('input', message_history=[asked, ModelResponse([TextPart('Done.')])])
    assert file.identifier == NAME


@pytest.mark.parametrize('make', FILES)
async def test_tool_results(make):
    file, called = make(NAME), [ModelRequest.user_text_prompt('Fetch it.'), ModelResponse([call('fetch')])]
    for result in (file, ['Here.', file], {'files': [file]}, ToolReturn(file), ToolReturn('Here.', content=[file])):
        assert CLEANED in await sent('tool_result', result=result)
    external = DeferredToolResults(calls={'call_1': [file]})
    assert CLEANED in await sent('tool_result', None, message_history=called, deferred_tool_results=external)
    answered = [*called, ModelRequest([ToolReturnPart('fetch', file, 'call_1')]), ModelResponse([TextPart('Done.')])]
    assert CLEANED in await sent('tool_result', message_history=answered)


async def test_a_file_in_an_old_answer():
    history = [ModelRequest.user_text_prompt('Make it.'), ModelResponse([FilePart(FILES[0](NAME))])]
    assert CLEANED in await sent('output', message_history=history)


async def test_a_file_that_a_processor_renames():
    rename = ProcessHistory(lambda messages: [ModelRequest([UserPromptPart([FILES[0](NAME)])])])
    assert CLEANED in await sent('input', [FILES[0]('cv.pdf')], capabilities=[rename])
