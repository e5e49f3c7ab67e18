"""A person's approval or denial is final, also in a run that was saved and is resumed by another process."""

import json

import pytest
from pydantic import TypeAdapter
from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool, ToolApproved, ToolDenied
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

from guardrails_core import GuardrailResult
from guardrails_core.detectors import redact_secrets
from tests.pydantic_ai_adapter import helpers
from tests.pydantic_ai_adapter.helpers import GONE, KEY, call, rig_of

pytestmark = pytest.mark.anyio

CALLS = [call('pay', 'a', to='ann'), call('pay', 'b', to=f'bob {KEY}')]
DECISIONS = [
    ({'a': True, 'b': False}, ['ann']),
    ({'a': ToolDenied('Not today.'), 'b': ToolApproved()}, [f'bob {GONE}']),
    ({'a': ToolApproved(override_args={'to': 'cy'}), 'b': ToolDenied()}, ['cy']),
]


def payer(paid, asker, *replies, **options):
    """A new agent with new guards, as another process would build."""

    def pay(to: str) -> str:
        paid.append(to)
        return 'paid'

    asks = [] if asker == 'tool' else [lambda call: GuardrailResult.approve('Payments need a person.')]
    guards = {'input': [redact_secrets], 'tool_args': [redact_secrets, *asks], 'tool_result': [redact_secrets]}
    tools = [Tool(pay, requires_approval=asker != 'guard')]
    return rig_of(guards, *replies, tools=tools, output_type=[str, DeferredToolRequests], **options)


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_output])
@pytest.mark.parametrize(
    ('asked_by', 'resumed_by'), [('guard', 'guard'), ('tool', 'tool'), ('both', 'both'), ('guard', 'tool')]
)
@pytest.mark.parametrize(('approvals', 'expected'), DECISIONS)
async def test_a_saved_run(way, asked_by, resumed_by, approvals, expected):
    paid = []
    paused = await payer(paid, asked_by, CALLS).run(way=way)
    assert ([each.tool_call_id for each in paused.output.approvals], paid) == (['a', 'b'], [])

    stored = TypeAdapter(DeferredToolResults)
    results = stored.validate_json(stored.dump_json(DeferredToolResults(approvals=approvals)))
    history = ModelMessagesTypeAdapter.validate_json(paused.all_messages_json())
    rig = payer(paid, resumed_by, 'Done.')
    done = await rig.run(None, way, message_history=history, deferred_tool_results=results)
    assert (done.output, paid) == ('Done.', expected)

    await rig.run('Thanks.', way, message_history=ModelMessagesTypeAdapter.validate_json(done.all_messages_json()))
    assert paid == expected


@pytest.mark.parametrize('way', [helpers.run, helpers.events, helpers.stream_output])
@pytest.mark.parametrize('asker', ['guard', 'tool', 'both'])
@pytest.mark.parametrize(('approvals', 'expected'), DECISIONS)
async def test_a_handler_in_the_run(way, asker, approvals, expected):
    paid, asked = [], []
    handler = HandleDeferredToolCalls(
        lambda ctx, calls: asked.append(calls) or DeferredToolResults(approvals=approvals)
    )
    done = await payer(paid, asker, CALLS, 'Done.', capabilities=[handler]).run(way=way)
    assert (done.output, paid, len(asked)) == ('Done.', expected, 1)


async def test_an_approval_does_not_cover_a_later_call_with_the_same_id():
    paid = []
    rig = payer(paid, 'guard', call('pay', 'a', to='ann'), call('pay', 'a', to='eve'))
    paused = await rig.run()
    decision = paused.output.build_results(approve_all=True)
    again = await rig.run(None, message_history=paused.all_messages(), deferred_tool_results=decision)
    assert ([each.args_as_dict() for each in again.output.approvals], paid) == ([{'to': 'eve'}], ['ann'])


@pytest.mark.parametrize('approved', [True, False])
async def test_a_decision_from_a_browser(approved):
    paid = []
    part = {'type': 'tool-pay', 'toolCallId': 'a', 'state': 'approval-responded', 'input': {'to': 'ann'}}
    messages = [
        {'id': '1', 'role': 'user', 'parts': [{'type': 'text', 'text': f'Pay with {KEY}'}]},
        {'id': '2', 'role': 'assistant', 'parts': [part | {'approval': {'id': 'a', 'approved': approved}}]},
    ]
    body = json.dumps({'trigger': 'submit-message', 'id': 'chat', 'messages': messages}).encode()
    rig, results = payer(paid, 'guard', 'Done.'), []
    adapter = VercelAIAdapter(rig.agent, VercelAIAdapter.build_run_input(body), sdk_version=6)
    async for _ in adapter.run_stream(on_complete=results.append):
        pass
    assert ([result.output for result in results], paid) == (['Done.'], ['ann'] * approved)
