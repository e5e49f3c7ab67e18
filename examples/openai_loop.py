"""An adapter for a plain tool-calling loop over the `openai` client. docs/writing-an-adapter.md explains it."""

import json
from inspect import signature

from pydantic import ValidationError, create_model
from pydantic_core import to_json

from guardrails_core import ToolCallInfo
from guardrails_core.adapter import GuardRun

STAGES = {'user': 'input', 'assistant': 'output', 'tool': 'tool_result'}


class GuardedChat:
    """One conversation. Only what the guards let through is added to `messages`."""

    def __init__(self, guards, client, model, tools=(), *, messages=(), approver=lambda call, reason: False):
        self.guards, self.client, self.model, self.approver = guards, client, model, approver
        self.tools = {tool.__name__: (tool, parameters_of(tool)) for tool in tools}
        self.messages = list(messages)

    async def send(self, prompt, *, deps=None, show=lambda text: None, retries=2, max_steps=20):
        """Run one turn and return the answer. `show` is given text as soon as it is safe."""
        run = GuardRun(self.guards).at(deps=deps, messages=lambda: [(m['role'], m['content']) for m in turn])
        turn, calls = [], {}
        answered = max((place for place, m in enumerate(self.messages) if m['role'] == 'assistant'), default=-1)
        for place, message in enumerate(self.messages):
            turn.append(await screened(run, message, calls, unseen=place > answered))
        outcome = await run.input(prompt)
        if outcome.refused:
            raise outcome.error()
        turn.append({'role': 'user', 'content': outcome.value})

        drafts = []  # Refused answers and the feedback on them, which only the model sees.
        for _ in range(max_steps):
            reply, text = await ask_model(self, run, turn + drafts, show)
            if reply.tool_calls:
                calls = [await recorded(run, call.id, **dict(call.function)) for call in reply.tool_calls]
                turn.append({'role': 'assistant', 'content': text, 'tool_calls': calls})
                for call in calls:
                    result = await call_tool(self, run, call['id'], **call['function'])
                    turn.append({'role': 'tool', 'tool_call_id': call['id'], 'content': result})
                continue
            outcome = await run.output(reply.content or '')
            if outcome.action == 'retry' and len(drafts) < 2 * retries:
                drafts += [{'role': 'assistant', 'content': text}, {'role': 'user', 'content': outcome.message}]
                continue
            if outcome.refused:
                raise outcome.error()
            if run.holds_output:
                show(outcome.value)
            self.messages = [*turn, {'role': 'assistant', 'content': outcome.value}]
            run.finish()
            return outcome.value
        raise RuntimeError(f'The model gave no answer in {max_steps} steps.')


async def ask_model(chat, run, messages, show):
    """The model's reply, and its text as the detectors left it."""
    schemas = {name: chat.tools[name][1].model_json_schema() for name in run.visible(chat.tools)}
    tools = [{'type': 'function', 'function': {'name': name, 'parameters': s}} for name, s in schemas.items()]
    request = {'model': chat.model, 'messages': messages} | ({'tools': tools} if tools else {})
    screen, pieces = run.stream(), []
    async with run.overlap() as passed, chat.client.chat.completions.stream(**request) as events:
        await passed()
        async for event in events:
            if event.type == 'content.delta' and not run.holds_output:
                pieces.append(screen.feed(event.delta))
                show(pieces[-1])
        reply = events.current_completion_snapshot.choices[0].message
    if run.holds_output and reply.tool_calls:
        return reply, await run.aside(screen.feed(reply.content or '') + await screen.aclose())
    if run.holds_output:  # The whole chain judges an answer. This copy is only a draft for a retry.
        return reply, await run.preview().scrub('output', reply.content or '')
    pieces.append(await screen.aclose())
    show(pieces[-1])
    return reply, ''.join(pieces)


async def call_tool(chat, run, call_id, name, arguments):
    """What the model reads as the call's result."""
    try:
        tool, parameters = chat.tools[name]
        call = ToolCallInfo(name, dict(parameters.model_validate_json(arguments)), call_id)
    except (KeyError, ValidationError):
        return 'No tool takes this call. Check its name and arguments.'
    outcome = run.written_back(as_written(call_id, name, arguments)) or await run.tool_call(call)
    if outcome.action == 'approve':
        if not chat.approver(call, outcome.message):
            return 'The call was not approved.'
        outcome = await run.tool_call(call, approved=True)
    if outcome.refused:
        return outcome.message
    try:
        args = dict(parameters.model_validate(outcome.value)) if outcome.changed else call.args
    except ValidationError as error:
        return run.broken_schema('tool_args', error, call).message
    try:
        with run.running_tool():
            result = tool(**args)
    except Exception as error:
        result = f'The tool failed: {error}'
    outcome = await run.tool_result(call, result)
    result = outcome.message if outcome.refused else outcome.value
    return result if isinstance(result, str) else to_json(result).decode()


def as_written(call_id, name, arguments, **_):
    try:
        return ToolCallInfo(name, dict(json.loads(arguments)), call_id)
    except (ValueError, TypeError):
        return ToolCallInfo(name, {}, call_id)


async def recorded(run, call_id, name, arguments, **_):
    """A tool call as it may be kept."""
    function = {'name': name, 'arguments': await run.model_call(name, arguments, call_id)}
    return {'id': call_id, 'type': 'function', 'function': function}


async def screened(run, message, calls, unseen):
    """An earlier message as the model may see it. `calls` collects the calls that later messages answer."""
    message = dict(message)
    if asked := message.get('tool_calls'):
        calls.update({c['id']: as_written(c['id'], **c['function']) for c in asked})
        message['tool_calls'] = [await recorded(run, c['id'], **c['function']) for c in asked]
    if (stage := STAGES.get(message['role'])) and message.get('content'):
        call = calls.get(message.get('tool_call_id'))
        message['content'] = await run.history(stage, message['content'], call, unseen=unseen)
    return message


def parameters_of(tool):
    parameters = signature(tool, eval_str=True).parameters.values()
    fields = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters}
    return create_model(tool.__name__, __doc__=tool.__doc__, **fields)
