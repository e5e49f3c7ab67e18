"""A pytest plugin that guards every agent in a framework's own tests, and records how each test ends."""

import gc
import json
from functools import wraps
from pathlib import Path

import pytest

from guardrails_core import GuardSet
from guardrails_core.adapter import complete
from guardrails_core.detectors import redact_secrets

GUARDS = GuardSet(input=redact_secrets, tool_args=redact_secrets, tool_result=redact_secrets, output=redact_secrets)
# Tool guards cannot reach these, so a run that has one is refused unless it is exempt.
UNGUARDED_TOOLS = """
    apply_patch code_interpreter computer computer_use_preview file_search hosted_mcp image_generation local_shell
    patcher safe_shell shell terminal web_search
""".split()  # noqa: SIM905 (a list would take a line for each)


class Recorder:
    """Under guards, only the tests that ran a guarded agent are recorded."""

    def __init__(self, path, is_guarded):
        self.path, self.is_guarded = Path(path), is_guarded
        self.errors, self.reached_guards = {}, False

    def pytest_collection_finish(self):
        gc.freeze()  # Many tests collect garbage, which is slow with all the test modules on the heap.

    def pytest_runtest_logstart(self):
        self.reached_guards = False

    def pytest_runtest_logreport(self, report):
        if report.skipped or (self.is_guarded and not self.reached_guards):
            self.errors.pop(report.nodeid, None)
        elif not self.errors.get(report.nodeid):
            message = getattr(getattr(report.longrepr, 'reprcrash', None), 'message', 'failed')
            self.errors[report.nodeid] = ' '.join(message.split())[:200] if report.failed else None

    def pytest_sessionfinish(self):
        self.path.write_text(json.dumps(self.errors), 'utf-8')


def guard_langchain(recorder):
    import langchain.agents

    from guardrails_langchain import Guardrails, with_guarded_input

    class Noting(Guardrails):
        def _hook(self, *args, **options):
            recorder.reached_guards = True
            return super()._hook(*args, **options)

    create_agent = langchain.agents.create_agent

    @wraps(create_agent)
    def create_guarded(*args, middleware=(), **options):
        return with_guarded_input(create_agent(*args, middleware=[*middleware, Noting(GUARDS)], **options))

    langchain.agents.create_agent = langchain.agents.factory.create_agent = create_guarded


def guard_openai_agents(recorder):
    from agents import Agent, Runner, RunState

    from guardrails_openai_agents import GuardedRunner
    from guardrails_openai_agents.twins import Twin

    runner = GuardedRunner(GUARDS, unguarded_tools=UNGUARDED_TOOLS)

    def divert(owner, name, guarded):
        plain = getattr(owner, name)

        def either(*args, **options):
            agent = args[0] if args else options.get('starting_agent', options.get('initial_agent'))
            # The adapter itself calls the SDK with a twin, and refuses a sandbox agent.
            if type(agent) is Twin or not isinstance(agent, Agent) or hasattr(agent, 'default_manifest'):
                return plain(*args, **options)
            recorder.reached_guards = True
            rest = [options.pop(key) for key in ('input', 'state_json') if key in options]
            options.pop('starting_agent', None), options.pop('initial_agent', None)
            return guarded(agent, *args[1:], *rest, **options)

        setattr(owner, name, staticmethod(either))

    divert(Runner, 'run', runner.run)
    divert(Runner, 'run_sync', runner.run_sync)
    # Ours is awaited, but with these guards it never suspends.
    divert(Runner, 'run_streamed', lambda *args, **options: complete(runner.run_streamed(*args, **options)))
    divert(RunState, 'from_json', runner.load_state)


ADAPTERS = {'langchain': guard_langchain, 'openai-agents': guard_openai_agents}


def pytest_addoption(parser):
    parser.addoption('--guard', choices=ADAPTERS)
    parser.addoption('--outcomes')


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    recorder = Recorder(config.option.outcomes, bool(config.option.guard))
    config.pluginmanager.register(recorder)
    if config.option.guard:
        GUARDS.check_sync('input', 'Compile the rules now, and not within the time limit of some test.')
        ADAPTERS[config.option.guard](recorder)
