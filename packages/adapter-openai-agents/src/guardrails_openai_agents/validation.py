"""A function tool's validation. Guards need its result before the tool runs, yet a user's validator must run once."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator

from guardrails_openai_agents import internals
from guardrails_openai_agents.arguments import parsed
from guardrails_openai_agents.proxy import edited

_DESCRIPTIVE = frozenset({'cls', 'generic_origin', 'default', 'metadata', 'serialization', 'computed_fields'})
_HOOKS = ('post_init', 'custom_init', 'pattern')  # The SDK, too, runs no pattern before approval: it may backtrack.


class Validation:
    """The validation of one call's arguments."""

    def __init__(self, parameters: Any) -> None:
        self._parameters = parameters
        self._outcomes: dict[str, tuple[Any, Exception | None]] = {}
        self.runs_user_code = _runs_user_code(parameters)

    @classmethod
    def of(cls, tool: Any) -> Validation | None:
        """`None` if the tool takes plain JSON."""
        parameters = internals.parameters_of(tool)
        return None if parameters is None else cls(parameters)

    def __call__(self, arguments: str) -> Any:
        """The validated arguments. For the same text again, it gives the same value or raises the same error."""
        if arguments not in self._outcomes:
            kind, data = self._parameters, parsed(arguments)
            try:
                value = kind.validate_python(data) if isinstance(kind, TypeAdapter) else kind(**data or {})
                self._outcomes[arguments] = value, None
            except Exception as error:
                self.fail(arguments, error)
        value, failure = self._outcomes[arguments]
        if failure is not None:
            raise failure
        return value

    def fail(self, arguments: str, error: Exception) -> None:
        self._outcomes[arguments] = None, error

    def applied_to(self, tool: Any, arguments: str) -> Any:
        """A tool that takes this outcome in place of validating again, wherever the two could be told apart."""
        if not self.runs_user_code and self._outcomes[arguments][1] is None:
            return tool
        return edited(tool, on_invoke_tool=internals.invoker_with_validator(tool, lambda *_, **__: self(arguments)))


@lru_cache(256)
def _runs_user_code(parameters: Any) -> bool:
    if isinstance(parameters, TypeAdapter):
        validator, schema = parameters.validator, parameters.core_schema
    else:
        validator, schema = parameters.__pydantic_validator__, parameters.__pydantic_core_schema__
    return type(validator) is not SchemaValidator or _has_code(schema)  # Another class is a pydantic plugin's.


def _has_code(node: Any) -> bool:
    """Whether a part of a pydantic core schema names any function that validation would call."""
    if isinstance(node, list | tuple):
        return any(map(_has_code, node))
    if not isinstance(node, dict):
        return callable(node) and node not in (list, dict, set) and not internals.is_sdks(node)
    if not isinstance(node.get('type'), str):  # A table of fields or of choices.
        return any(map(_has_code, node.values()))
    return any(map(node.get, _HOOKS)) or any(_has_code(each) for key, each in node.items() if key not in _DESCRIPTIVE)
