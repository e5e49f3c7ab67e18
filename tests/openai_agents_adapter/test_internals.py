"""If the SDK moves a private part that a guard depends on, the run is refused."""

import subprocess
import sys

import pytest
from agents import Agent, handoff

from guardrails_core import GuardrailUsageError
from guardrails_openai_agents import internals
from tests.openai_agents_adapter.common import FakeModel, allow, ask, recording_tool, runner
from tests.openai_agents_adapter.fakes import call

pytestmark = pytest.mark.anyio


def rename_captured(function, name):
    code = function.__code__
    function.__code__ = code.replace(
        co_freevars=tuple(f'{each}_' if each == name else each for each in code.co_freevars)
    )


async def test_a_validator_that_has_moved():
    tool, ran = recording_tool()
    rename_captured(tool.on_invoke_tool._invoke_tool_impl, 'schema')
    rename_captured(tool.on_invoke_tool._invoke_tool_impl, '_prepare_arguments')
    with pytest.raises(GuardrailUsageError, match='version of the SDK'):
        await runner(tool_args=[allow]).run(Agent('a', model=FakeModel(call('lookup', query='x')), tools=[tool]), 'hi')
    assert ran == []


@pytest.mark.parametrize('name', ['self', 'resolve_run_config', 'session'])
async def test_an_agent_tool_that_has_changed(name):
    tool = Agent('child').as_tool('helper', '')
    rename_captured(tool.on_invoke_tool._invoke_tool_impl, name)
    agent = Agent('a', model=FakeModel('done'), tools=[tool])
    with pytest.raises(GuardrailUsageError):
        await runner(tool_args=[allow]).run(agent, 'hi')
    assert not agent.model.requests


def test_a_state_that_has_changed():
    with pytest.raises(GuardrailUsageError, match='version of the SDK'):
        internals.resumed_agent(object())


async def test_a_saved_handoff_that_leads_to_an_unguarded_agent():
    tool, ran = recording_tool()
    billing = Agent('billing', model=FakeModel(call('lookup', 'c2', query='x')), tools=[tool])
    agent = Agent('a', model=FakeModel(call('transfer_to_billing')), handoffs=[handoff(billing)])
    link = agent.handoffs[0]
    link.agent, link._agent_ref = billing, None  # The SDK's older way to find the target.
    guarded = runner(tool_args=[ask])
    saved = (await guarded.run(agent, 'hi')).to_state().to_string()
    with pytest.raises(GuardrailUsageError):
        await guarded.run(agent, await guarded.load_state(agent, saved))
    assert ran == []


def test_importing_loads_neither_sdk():
    code = 'import sys, guardrails_openai_agents.cai; assert not {"agents", "cai", "openai"} & sys.modules.keys()'
    subprocess.run([sys.executable, '-c', code], check=True)
