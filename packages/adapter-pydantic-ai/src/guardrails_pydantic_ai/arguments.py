"""Validating a tool's arguments after a guard has changed them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ModelRetry, RunContext
from pydantic_ai.messages import ToolCallPart

Args = dict[str, Any]


async def check_args(validator: Callable[..., Any], ctx: RunContext[Any], args: Args) -> None:
    if inspect.isawaitable(check := validator(ctx, **args)):
        await check


def revalidated(
    ctx: RunContext[Any], tool: Any, call: ToolCallPart | None, old: Mapping[str, Any], new: Mapping[str, Any]
) -> Args:
    """A guard's arguments, validated. Those that it left alone stay: validators may not take their own results."""
    validate: Callable[[Args], Args] = partial(
        tool.args_validator.validate_python, context=ctx.validation_context, by_name=True
    )
    kept = {name: value for name, value in old.items() if name in new and _is_same(new[name], value)}
    if len(kept) == len(old) == len(new):
        return kept
    changed = {name: value for name, value in new.items() if name not in kept}
    written = {name: value for name, value in (call.args_as_dict() if call else {}).items() if name in kept}
    try:
        validated = validate(written | changed)
    except ValidationError:  # An alias or a strict type does not fit as the model wrote it.
        validated = validate(dict(new))
    # A key that is no parameter's name is an alias, or a field of the only parameter, so it may change a kept one.
    return validated | kept if changed.keys() <= validated.keys() else validate(dict(new))


def _is_same(new: object, old: object) -> bool:
    return new is old or (type(new) is type(old) and new == old)


def fits(ctx: RunContext[Any], tool: Any, args: Any) -> bool:
    validator = tool.args_validator
    validate = validator.validate_json if isinstance(args, str) else validator.validate_python
    try:
        validate(args, context=ctx.validation_context)
    except (ValidationError, ModelRetry):
        return False
    return True
