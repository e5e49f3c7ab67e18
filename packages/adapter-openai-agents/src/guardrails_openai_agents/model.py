"""The model wrapper. Nothing that a model writes reaches the SDK, and so history, tools or the caller, unscreened."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, contextmanager, nullcontext
from functools import lru_cache
from operator import is_
from typing import Any

from guardrails_core import GuardrailUsageError
from guardrails_core.adapter import Outcome
from guardrails_openai_agents import internals
from guardrails_openai_agents.events import Events
from guardrails_openai_agents.history import note_resumed_items, screen_history
from guardrails_openai_agents.hooks import with_originals
from guardrails_openai_agents.items import as_items, unlinked
from guardrails_openai_agents.proxy import Proxy, View, edited, original
from guardrails_openai_agents.responses import Screen
from guardrails_openai_agents.scope import Scope, active_scope, current_scope
from guardrails_openai_agents.sdk import CAI
from guardrails_openai_agents.tripwires import run_native_guardrails

_PARAMETERS = ('system_instructions', 'input', 'model_settings', 'tools', 'output_schema', 'handoffs', 'tracing')
_ENDINGS = ('response.completed', 'response.incomplete', 'response.failed')
_TOKENS = ('input_tokens', 'output_tokens', 'total_tokens')


class GuardedConfig(View):
    """A `RunConfig` whose models are guarded, whether it holds one or resolves their names."""

    @property
    def model(self) -> Any:
        return self._derived('model', guarded_model)

    @property
    def model_provider(self) -> GuardedProvider:
        return GuardedProvider(self._original.model_provider)

    @property
    def input_guardrails(self) -> Any:
        if self._own['sdk'] is CAI:  # It would race them against the model; see `run_native_guardrails`.
            return None
        return (guardrails := self._original.input_guardrails) and list(map(with_originals, guardrails))

    @property
    def output_guardrails(self) -> Any:
        return (guardrails := self._original.output_guardrails) and list(map(with_originals, guardrails))

    @property
    def call_model_input_filter(self) -> Any:
        keep = self._original.call_model_input_filter
        return keep and (lambda data: keep(edited(data, agent=original(data.agent))))

    @property
    def input_queue(self) -> Any:
        queue, scope = self._original.input_queue, active_scope()
        if queue is not None and scope and scope.guard_run.enforces('input'):
            raise GuardrailUsageError(
                'Messages in an input_queue are stored before input guards can see them. '
                'Send each as a run of its own, or through RunState.add_input.'
            )
        return queue


def guarded_model(model: Any) -> Any:
    # A name stays a name, so that the run's provider resolves it and its default settings apply.
    if model is None or isinstance(model, str):
        return model
    return _guarded_class(type(original(model)))(model)  # type: ignore[arg-type]


@lru_cache(256)
def _guarded_class(kind: type) -> type:
    return type(kind.__name__, (GuardedModel,), internals.class_checks(kind))


class GuardedProvider(Proxy):
    def get_model(self, model_name: str | None) -> Any:
        return guarded_model(self._original.get_model(model_name))


class GuardedModel(Proxy):
    async def get_response(self, *args: Any, **kwargs: Any) -> Any:
        request = _Request(self, args, kwargs)
        scope = request.scope
        await request.prepare()
        while True:
            async with _overlap(scope):
                response = await request.send(self._original.get_response)
            request.usages.append(response.usage)
            with scope.guarding(), request.charged_on_failure():
                screen = request.screen(streamed=False)
                output, retry = await screen.response(response.output, ends_turn=internals.ends_turn(response))
                if retry:
                    request.ask_again(retry)
                    continue
            usage = request.total_usage() if len(request.usages) > 1 else response.usage
            return edited(response, output=_recorded(response.output, output), usage=usage)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        request = _Request(self, args, kwargs)
        scope = request.scope
        await request.prepare()
        is_asking = True
        while is_asking:
            is_asking, screen = False, request.screen(streamed=True)
            events, stream = Events(screen), _after_overlap(scope, request.send(self._original.stream_response))
            async with aclosing(_ending_last(stream) if screen.holds_answer else stream) as stream:
                async for event in stream:
                    with scope.guarding():
                        if getattr(event, 'type', None) in _ENDINGS:
                            shown = await _finish(request, screen, events, event)
                            is_asking = not shown
                        else:
                            shown = [] if is_asking else await events.feed(event)
                    for each in shown:
                        yield each


async def _ending_last(stream: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """The model's events, the last one only once its connection is free: a judge may need that connection."""
    ending = failure = None
    try:
        async with aclosing(stream):
            async for event in stream:
                if getattr(event, 'type', None) not in _ENDINGS:
                    yield event
                elif (ending := event).type != 'response.completed':
                    break
    except Exception as error:
        failure = error
    if ending is not None:
        yield ending  # Even before a failure, since the SDK takes the usage from it.
    if failure is not None:
        raise failure


async def _finish(request: _Request, screen: Screen, events: Events, ending: Any) -> list[Any]:
    """The events that remain to be shown, `ending` last. None at all if the model is to be asked again."""
    ends_turn = internals.ends_turn(ending)
    raw = ending.response.output or events.items(by_position=not ends_turn)
    if usage := ending.response.usage:
        request.stream_usages.append(usage)
        tokens = {name: getattr(usage, name) or 0 for name in _TOKENS}
        request.usages.append(request.scope.job.sdk.Usage(requests=1, **tokens))
    with request.charged_on_failure():
        if internals.is_accepted(ending):
            output, retry = await screen.response(raw, ends_turn=ends_turn)
        else:
            output, retry = await screen.unfinished(raw), None
        if retry:
            request.ask_again(retry)
            return []
        return [*events.finish(raw, output), _ending_with(ending, raw, output, request.stream_usages)]


def _recorded(raw: Sequence[Any], cleaned: list[Any]) -> list[Any]:
    """A cleaned response, in a form that the provider will take back."""
    pairs = zip(raw, cleaned, strict=True)
    is_rethought = any(new is not old and new.type == 'reasoning' for old, new in pairs)
    return unlinked(cleaned) if is_rethought else cleaned


def _ending_with(ending: Any, raw: Sequence[Any], output: list[Any], usages: list[Any]) -> Any:
    # An empty output that needs no change stays empty, so that the SDK checks the items' events as it fills it in.
    is_empty = not ending.response.output and (all(map(is_, raw, output)) or not internals.is_accepted(ending))
    changes: dict[str, Any] = {'output': [] if is_empty else _recorded(raw, output)}
    if len(usages) > 1:
        totals = {name: sum(getattr(usage, name) or 0 for usage in usages) for name in _TOKENS}
        changes['usage'] = usages[-1].model_copy(update=totals)
        internals.count_requests(changes['usage'], usages)
    return ending.model_copy(update={'response': ending.response.model_copy(update=changes)})


class _Request:
    """One turn's request, which is sent again for each retry."""

    def __init__(self, model: GuardedModel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.scope = scope = current_scope()
        scope.check()
        if scope.job.sdk is CAI:
            _refuse_stock_model(scope, model)
        else:
            internals.pass_on_dispatch(model, model._original)
        self.usages: list[Any] = []
        self.stream_usages: list[Any] = []
        """`usages`, in the form that a stream's last event has."""
        self._positional = len(args)
        self._arguments = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        if not scope.has_called_model and any(map(self._arguments.get, ('previous_response_id', 'conversation_id'))):
            scope.guard_run.note_hidden_history()
        if not scope.has_called_model and scope.tool is not None:
            note_resumed_items(scope.guard_run, as_items(self._arguments['input']))
        scope.guard_run.note_quoted(self._arguments['system_instructions'])
        scope.begin_turn(self._arguments['input'])
        tracing = self._arguments['tracing']
        if tracing.include_data() and scope.removes_from_model_calls:
            # The model's own span is closed, with the raw response in it, before any guard can see that.
            self._arguments['tracing'] = type(tracing).ENABLED_WITHOUT_DATA

    async def prepare(self) -> None:
        scope = self.scope
        await run_native_guardrails(scope)
        if scope.has_raw_history:
            with scope.guarding():
                scope.items = await screen_history(scope.run.preview(), as_items(scope.items), stored=True)
            self._arguments['input'] = scope.items

    def send(self, method: Callable[..., Any]) -> Any:
        arguments = dict(self._arguments)
        return method(*[arguments.pop(name) for name in _PARAMETERS[: self._positional]], **arguments)

    def screen(self, *, streamed: bool) -> Screen:
        return Screen(self.scope, self._arguments['output_schema'], self._arguments['tools'], streamed=streamed)

    def ask_again(self, retry: Outcome) -> None:
        if self.scope.retries >= self.scope.job.retries:
            raise retry.error()
        self.scope.retries += 1
        items, draft = [], retry.value
        if not self._arguments.get('conversation_id'):  # If there is one, the provider has added these to it.
            items = as_items(self._arguments['input'])
            items += [{'role': 'assistant', 'content': draft}] if draft else []
        self._arguments['input'] = [*items, {'role': 'user', 'content': retry.message}]

    def total_usage(self) -> Any:
        total = self.scope.job.sdk.Usage()
        for usage in self.usages:
            total.add(usage)
        return total

    @contextmanager
    def charged_on_failure(self) -> Iterator[None]:
        """The SDK counts only the responses that it is given, but a blocked one was paid for too."""
        try:
            yield
        except Exception:
            self.scope.context.usage.add(self.total_usage())
            raise


def _refuse_stock_model(scope: Scope, model: Any) -> None:
    if isinstance(model, CAI.OpenAIChatCompletionsModel) and scope.removes_from_model_calls:
        with scope.guarding():
            if not scope.job.stock_model_ok:
                raise GuardrailUsageError(
                    "CAI's OpenAIChatCompletionsModel keeps what these guards remove: it sends its raw history again, "
                    'logs it, and uploads the log. Give the agent a model class that keeps no history, '
                    'or accept that with GuardedRunner(guards, stock_model_ok=True).'
                )


def _overlap(scope: Scope) -> AbstractAsyncContextManager[None]:
    return _judging_prompt(scope) if scope.guard_run.needs_overlap else nullcontext()


@asynccontextmanager
async def _judging_prompt(scope: Scope) -> AsyncIterator[None]:
    """Have the parallel guards judge the prompt during the body, and store the prompt once they pass it."""
    failure = None
    with scope.guarding():
        async with scope.run.overlap():
            try:
                yield
            except Exception as error:
                failure = error  # The model's own, which is the SDK's to handle.
    while scope.unsaved:
        await scope.unsaved.pop(0)()
    if failure is not None:
        raise failure


async def _after_overlap(scope: Scope, stream: Any) -> AsyncGenerator[Any, None]:
    """The model's events, none of them before the parallel guards' verdict."""
    try:
        async with _overlap(scope):
            first = await anext(stream, None)
        if first is not None:
            yield first
            async for event in stream:
                yield event
    finally:
        if hasattr(stream, 'aclose'):
            await stream.aclose()
