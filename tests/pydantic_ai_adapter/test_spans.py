"""An `InstrumentedModel` that is inside another model."""

import anyio
import pytest
from pydantic_ai import Agent, ModelAPIError
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models.concurrency import ConcurrencyLimitedModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.instrumented import InstrumentedModel
from pydantic_ai.models.wrapper import WrapperModel

from guardrails_core import guard
from guardrails_core.detectors import redact_secrets
from guardrails_pydantic_ai import GuardrailUsageError, judge
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import CANARY, GONE, KEY, rig_of

pytestmark = pytest.mark.anyio

REDACT = {'output': [redact_secrets]}


def fail(messages, info):
    raise ModelAPIError('first', 'It is down.')


def traced(reply=KEY):
    instrumentation, exporter = helpers.tracing()
    return InstrumentedModel(helpers.scripted(helpers.Rig(), reply), instrumentation.settings), exporter


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_text])
@pytest.mark.parametrize(
    'wrap',
    [
        WrapperModel,
        lambda model: FallbackModel(helpers.model_of(fail), model),
        lambda model: ConcurrencyLimitedModel(FallbackModel(WrapperModel(model)), 1),
    ],
)
async def test_its_span_has_usage_and_no_content(way, wrap):
    model, exporter = traced()
    model = wrap(model)
    assert (await rig_of(REDACT).run(way=way, model=model)).output == GONE
    [span] = helpers.finished(exporter)
    assert ('output_tokens' in span, CANARY in span) == (True, False)

    # With no guard that can change a response, the same model traces as it was set up to.
    await rig_of({'output': [guard(redact_secrets, mode='monitor')]}).run(way=way, model=model)
    assert CANARY in helpers.finished(exporter)[-1]


async def test_the_candidate_of_a_fallback_capability():
    model, exporter = traced()
    rig = rig_of(REDACT, capabilities=[ModelFallback(WrapperModel(model))])
    assert (await rig.run(model=helpers.model_of(fail))).output == GONE
    assert [CANARY in span for span in helpers.finished(exporter)] == [False]


async def test_a_judges_model():
    model, exporter = traced('Unsafe.')
    await rig_of({'input': [judge(Agent(FallbackModel(model)), blocks=bool)]}).run(CANARY)
    assert [CANARY in span for span in helpers.finished(exporter)] == [False]


async def test_a_model_of_the_users_own_is_refused_until_the_content_is_off():
    class Router(WrapperModel):
        def __init__(self, default, **others):
            super().__init__(default)
            self.others = others

    model, exporter = traced()
    for router in (Router(model), Router(helpers.model_of(fail), large=model)):
        with pytest.raises(GuardrailUsageError, match='include_content=False'):
            await rig_of(REDACT).run(model=router)
    assert not helpers.finished(exporter)

    model.instrumentation_settings.include_content = False
    assert (await rig_of(REDACT).run(model=Router(model))).output == GONE


async def test_a_prompt_that_a_parallel_guard_blocks_is_not_in_its_span():
    async def slow_refusal(prompt):
        await anyio.sleep(0.05)
        return False

    model, exporter = traced()
    await rig_of({'input': [guard(slow_refusal, parallel=True)]}).run(CANARY, model=FallbackModel(model))
    [span] = helpers.finished(exporter)
    assert CANARY not in span
