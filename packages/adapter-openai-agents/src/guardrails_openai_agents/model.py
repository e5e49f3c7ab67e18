"""The model wrapper. Nothing that a model writes reaches the SDK, and so history, tools or the caller, unscreened."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, contextmanager, nullcontext
from typing import Any

from guardrails_core.adapter import Outcome
from guardrails_openai_agents import internals
from guardrails_openai_agents.events import Events
from guardrails_openai_agents.history import screen_history
from guardrails_openai_agents.hooks import with_originals
from guardrails_openai_agents.items import as_items, unlinked
from guardrails_openai_agents.proxy import Proxy, edited, original
from guardrails_openai_agents.responses import Screen
from guardrails_openai_agents.scope import Scope, current_scope
from guardrails_openai_agents.tripwires import run_native_guardrails

_PARAMETERS = ('system_instructions', 'input', 'model_settings', 'tools', 'output_schema', 'handoffs', 'tracing')
_ENDINGS = ('response.completed', 'response.incomplete', 'response.failed')
_TOKENS = ('input_tokens', 'output_tokens', 'total_tokens')


def guarded_config(config: Any) -> Any:
    """A copy of a `RunConfig` whose models are guarded, whether it holds one or resolves their names."""
    changes = {'model': guarded_model(config.model), 'model_provider': GuardedProvider(config.model_provider)}
    for name in ('input_guardrails', 'output_guardrails'):
        if guardrails := getattr(config, name):
            changes[name] = list(map(with_originals, guardrails))
    if keep := getattr(config, 'call_model_input_filter', None):
        changes['call_model_input_filter'] = lambda data: keep(edited(data, agent=original(data.agent)))
    return edited(config, **changes)


def guarded_model(model: Any) -> Any:
    # A name stays a name, so that the run's provider resolves it and its default settings apply.
    return model if model is None or isinstance(model, str) else GuardedModel(model)


class GuardedProvider(Proxy):
    def get_model(self, model_name: str | None) -> GuardedModel:
        return GuardedModel(self._original.get_model(model_name))


class GuardedModel(Proxy):
    def _reports_dispatch(self, *, stream: bool) -> bool:
        return False  # The inner model reports only to a caller that holds it directly.

    async def get_response(self, *args: Any, **kwargs: Any) -> Any:
        request = _Request(current_scope(), args, kwargs)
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
        request = _Request(current_scope(), args, kwargs)
        scope, usages = request.scope, []
        await request.prepare()
        while True:
            screen, ending = request.screen(streamed=True), None
            events = Events(screen)
            async with aclosing(_after_overlap(scope, request.send(self._original.stream_response))) as stream:
                async for event in stream:
                    if event.type in _ENDINGS:
                        ending = event
                        if event.type != 'response.completed':
                            break
                        continue
                    with scope.guarding():
                        shown = await events.feed(event)
                    for each in shown:
                        yield each
            if ending is None:
                return
            raw = ending.response.output or [item for _, item in sorted(events.items.items())]
            if usage := ending.response.usage:
                usages.append(usage)
                tokens = {name: getattr(usage, name) or 0 for name in _TOKENS}
                request.usages.append(scope.job.sdk.Usage(requests=1, **tokens))
            with scope.guarding(), request.charged_on_failure():
                if ending.type == 'response.completed' or internals.is_checkpoint(ending):
                    output, retry = await screen.response(raw, ends_turn=internals.ends_turn(ending))
                else:
                    output, retry = await screen.unfinished(raw), None
                if retry:
                    request.ask_again(retry)
                    continue
                shown = events.finish(raw, output)
            for each in shown:
                yield each
            yield _ending_with(ending, _recorded(raw, output), usages)
            return


def _recorded(raw: Sequence[Any], cleaned: list[Any]) -> list[Any]:
    """A cleaned response, in a form that the provider will take back."""
    pairs = zip(raw, cleaned, strict=True)
    is_rethought = any(new is not old and new.type == 'reasoning' for old, new in pairs)
    return unlinked(cleaned) if is_rethought else cleaned


def _ending_with(ending: Any, output: list[Any], usages: list[Any]) -> Any:
    changes: dict[str, Any] = {'output': output}
    if len(usages) > 1:
        totals = {name: sum(getattr(usage, name) or 0 for usage in usages) for name in _TOKENS}
        changes['usage'] = usages[-1].model_copy(update=totals)
        internals.count_requests(changes['usage'], usages)
    return ending.model_copy(update={'response': ending.response.model_copy(update=changes)})


class _Request:
    """One turn's request, which is sent again for each retry."""

    def __init__(self, scope: Scope, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        scope.check()
        self.scope = scope
        self.usages: list[Any] = []
        self._positional = len(args)
        self._arguments = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        if not scope.has_called_model and any(map(self._arguments.get, ('previous_response_id', 'conversation_id'))):
            scope.guard_run.note_hidden_history()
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
    if failure:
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
