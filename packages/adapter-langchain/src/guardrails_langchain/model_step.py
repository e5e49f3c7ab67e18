"""One model step: what goes in is screened, and nothing comes out before its verdict."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.exceptions import ModelError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from guardrails_core import GuardrailResult, InputBlocked
from guardrails_core.adapter import MASK, Outcome
from guardrails_langchain.assembly import Assembly
from guardrails_langchain.checkpoint import amend_thread
from guardrails_langchain.content import last_index
from guardrails_langchain.errors import blocked, unretried
from guardrails_langchain.handed_out import judge_calls
from guardrails_langchain.history import screen_history
from guardrails_langchain.placeholders import note_request
from guardrails_langchain.prompts import masked, refusal_message
from guardrails_langchain.relay import Relay
from guardrails_langchain.responses import judge_response, screen_error
from guardrails_langchain.run_state import Hook
from guardrails_langchain.schemas import tool_name
from guardrails_langchain.sendable import sendable


@dataclass
class ModelStep:
    hook: Hook
    handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    retries: int
    assembly: Assembly

    async def run(self, request: ModelRequest[Any]) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        state = self.hook.state
        try:
            return await self._run(request)
        except Exception as error:
            if error is state.failure and not isinstance(error, ModelError):
                state.failure = unretried(error)
            raise

    async def _run(self, request: ModelRequest[Any]) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        hook, state, stored = self.hook, self.hook.state, self.hook.messages
        state.raise_failure()
        state.has_called_model = True

        with hook.judging():
            messages: list[Any] = await screen_history(hook, request.messages, new=('user',))
        hook.messages = messages
        note_request(hook.run, request)
        if not state.has_judged_prompt and messages and (messages[-1].type, messages[-1].content) == ('human', MASK):
            # The run was resumed on a blocked prompt.
            state.refused_prompt = Outcome('input', GuardrailResult.block(), None)
        edits = _edits(stored, request.messages, messages)

        if not state.refused_prompt:
            visible = set(hook.run.visible(map(tool_name, request.tools)))
            tools = [tool for tool in request.tools if tool_name(tool) in visible]
            self.assembly.check_runnable(tools)
            try:
                response = await self._answer(request.override(messages=sendable(messages), tools=tools))
            except Exception as error:
                if error is not state.failure or not hook.run.needs_overlap:
                    raise
                # A parallel guard has not passed the prompt.
                if (place := last_index(stored, 'user')) is not None:
                    edits.append(masked(stored[place]))
                if not (isinstance(error, InputBlocked) and error.verdict):
                    await amend_thread(hook, edits)
                    raise
                state.failure, state.refused_prompt = None, Outcome('input', error.verdict, None)
        if state.refused_prompt:
            if request.response_format is not None:  # This agent cannot answer in text.
                await amend_thread(hook, edits)
                raise blocked(state.refused_prompt)
            response = ModelResponse([refusal_message(state.refused_prompt)])
        state.clear(*response.result)
        return ExtendedModelResponse(response, Command(update={'messages': edits})) if edits else response

    async def _answer(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        """A response that the guards let through, asking again while they say `retry`."""
        state = self.hook.state
        while True:
            relay = Relay(self.hook, request)
            try:
                response, outcome = await self._attempt(request, relay)
            finally:
                await relay.release()
            if outcome is None:
                return response
            if not outcome.refused:
                self.hook.run.finish()
                return response
            # A refused call is answered, and the model goes on, as it would after a tool node.
            is_final = outcome.action == 'block' and outcome.stage != 'tool_args'
            if is_final or len(state.retries) >= self.retries:
                state.failure = blocked(outcome)
                raise state.failure
            state.retries.append((request.messages[-1].id if request.messages else None, _feedback(response, outcome)))

    async def _attempt(self, request: ModelRequest[Any], relay: Relay) -> tuple[ModelResponse[Any], Outcome | None]:
        hook = self.hook
        raw: ModelResponse[Any] | Exception
        with hook.judging():
            async with hook.run.overlap() as passed:
                try:
                    with relay.installed(passed):
                        raw = await self.handler(self._with_feedback(request))
                except Exception as error:
                    raw = error  # Not a guard's, so it is raised outside `judging`, and may be retried.
            if isinstance(raw, StructuredOutputError):
                raw = await screen_error(hook.run, request, raw)
            elif not isinstance(raw, Exception):
                response, outcome = await judge_response(hook.run, request, raw)
                if self.assembly.hands_calls_out and not (outcome and outcome.refused):
                    response, refused_call = await judge_calls(hook.run, response)
                    outcome = refused_call or outcome
                relay.note(raw.result, None if outcome and outcome.refused else response.result)
                return response, outcome
        raise raw

    def _with_feedback(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Refused answers are never stored, so they are put back for the model each time."""
        messages: list[Any] = request.messages
        for after, feedback in reversed(self.hook.state.retries):
            place = next((index + 1 for index, message in enumerate(messages) if message.id == after), len(messages))
            messages = [*messages[:place], *feedback, *messages[place:]]
        return request if messages is request.messages else request.override(messages=messages)


def _edits(stored: Sequence[BaseMessage], old: Sequence[BaseMessage], new: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The changed messages that came from the state. Others were made by middleware for this request alone."""
    changes = [(before, after) for before, after in zip(old, new, strict=True) if after is not before]
    identities = set(map(id, stored)) if changes else ()
    return [after for before, after in changes if id(before) in identities]


def _feedback(response: ModelResponse[Any], outcome: Outcome) -> list[BaseMessage]:
    draft = next(message for message in response.result if isinstance(message, AIMessage))
    calls = [call['id'] for call in (*draft.tool_calls, *draft.invalid_tool_calls) if call['id']]
    if not calls:
        return [draft, HumanMessage(outcome.message)]
    # LangChain's own answer to an invalid output says what is wrong with it.
    errors = {each.tool_call_id: each.text for each in response.result if isinstance(each, ToolMessage)}
    if response.structured_response is not None:
        errors = {}
    return [
        draft,
        *(ToolMessage(str(errors.get(call, outcome.message)), tool_call_id=call, status='error') for call in calls),
    ]
