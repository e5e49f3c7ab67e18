import agents

from guardrails_core import GuardrailResult, GuardSet
from guardrails_core.detectors import redact_secrets
from guardrails_core.testing.canary import CANARY, KEY, everything_in, leaks
from guardrails_openai_agents import GuardedRunner
from tests.openai_agents_adapter.fakes import fake_model

__all__ = ['CANARY', 'KEY']

GONE = '[redacted:github_token]'
FakeModel = fake_model(agents)


def runner(*, retries=2, unguarded_tools=(), **stages):
    return GuardedRunner(GuardSet(**stages), retries=retries, unguarded_tools=unguarded_tools)


def everywhere(*guards):
    guards = guards or [redact_secrets]
    return runner(input=guards, tool_args=guards, tool_result=guards, output=guards)


def allow(value):
    return True


def no_canary(value):
    return CANARY not in everything_in(value)


def ask(call):
    return GuardrailResult.approve('Check it.')


def is_clean(*things):
    return not leaks(everything_in(things))


def recording_tool(name='lookup', result='found', **options):
    """A tool, and the list of the queries that it has run."""
    ran = []

    def tool(query: str, limit: int = 3):
        ran.append(query)
        return result

    return agents.function_tool(tool, name_override=name, **options), ran


class Plain:
    """The SDK's own `Runner`, with the methods of `GuardedRunner`."""

    run = agents.Runner.run
    load_state = agents.RunState.from_string

    @staticmethod
    async def run_streamed(*args, **options):
        return agents.Runner.run_streamed(*args, **options)
