"""The factories for secrets and personal data, and the checks on their options."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from guardrails_core.detector import Detector
from guardrails_core.detectors import rules
from guardrails_core.detectors.encoded import ENCODED_PERSONAL_DATA, ENCODED_SECRETS
from guardrails_core.detectors.redactor import PLACEHOLDER, Redactor
from guardrails_core.detectors.rule import Rule, Vocabulary
from guardrails_core.detectors.rules.prefixes import PREFIXES
from guardrails_core.errors import GuardrailUsageError


class _Family(NamedTuple):
    factory: str
    rules: Sequence[Rule]
    encoded: Rule
    vocabulary: Vocabulary
    aliases: Mapping[str, Sequence[str]]
    refusal: str


_SECRETS = _Family(
    'secret_data', rules.SECRET_RULES, ENCODED_SECRETS, rules.CREDENTIAL_VOCABULARY, {}, 'Blocked: it contains a secret'
)
_PERSONAL = _Family(
    'personal_data',
    rules.PERSONAL_RULES,
    ENCODED_PERSONAL_DATA,
    rules.PERSONAL_VOCABULARY,
    rules.PERSONAL_ALIASES,
    'Blocked: it contains personal data',
)


def secret_data(
    *,
    only: Iterable[str] | None = None,
    also: Iterable[str] = (),
    extra: Mapping[str, str | re.Pattern[str]] | None = None,
    allow: Iterable[str | re.Pattern[str]] = (),
    placeholder: str = PLACEHOLDER,
    action: Literal['redact', 'block'] = 'redact',
) -> Detector:
    """A detector for API keys, tokens, passwords and private keys.

    Args:
        only: The names of the built-in rules to run, instead of the default ones.
        also: The names of built-in rules to run besides those.
        extra: New rule names and their Python regexes. They run whatever `only` says.
        allow: Values to leave alone: exact strings, or compiled patterns that match the whole value.
        placeholder: What stands for a finding, taken literally but for `{name}`.
        action: `'block'` refuses the value instead of redacting it.
    """
    return _build(_SECRETS, only, also, extra, allow, placeholder, action)


def personal_data(
    *,
    only: Iterable[str] | None = None,
    also: Iterable[str] = (),
    extra: Mapping[str, str | re.Pattern[str]] | None = None,
    allow: Iterable[str | re.Pattern[str]] = (),
    placeholder: str = PLACEHOLDER,
    action: Literal['redact', 'block'] = 'redact',
) -> Detector:
    """A detector for emails, phones, cards, IBANs and SSNs, and for labelled names, addresses and birth dates.

    The options are those of `secret_data`. Through `also` it finds IP addresses and national IDs too.
    """
    return _build(_PERSONAL, only, also, extra, allow, placeholder, action)


def _build(family: _Family, only: Any, also: Any, extra: Any, allow: Any, placeholder: Any, action: Any) -> Detector:
    if action not in ('redact', 'block'):
        raise GuardrailUsageError(f"{family.factory}(action=) must be 'redact' or 'block'.")
    if not isinstance(placeholder, str):
        raise GuardrailUsageError(f'{family.factory}(placeholder=) must be a string, such as {PLACEHOLDER!r}.')
    allowed = _listed(allow or (), f'{family.factory}(allow=)')
    if not all(isinstance(getattr(entry, 'pattern', entry), str) for entry in allowed):
        raise GuardrailUsageError(f'{family.factory}(allow=) takes exact strings, and patterns made with re.compile.')
    names = _defaults(family) if only is None else _selected(family, only, 'only')
    names |= _selected(family, () if also is None else also, 'also')
    patterns = _compiled(family, {} if extra is None else extra, names)
    if not names and not patterns:
        raise GuardrailUsageError(f'{family.factory}(only=[]) would find nothing. Name some rules, or add extra=.')
    factory = secret_data if family is _SECRETS else personal_data
    field_rules = tuple(rule for rule in family.vocabulary.field_rules if rule.name in names)
    landmarks = family.vocabulary.landmarks if field_rules else PREFIXES
    return Redactor(
        partial(factory, only=sorted(names), extra=patterns, allow=allowed, placeholder=placeholder, action=action),
        rules=[rule for rule in family.rules if rule.name in names],
        encoded=family.encoded,
        vocabulary=Vocabulary(field_rules, landmarks, family.vocabulary.context),
        extra=patterns,
        allow=allowed,
        placeholder=placeholder,
        refusal=family.refusal if action == 'block' else None,
    )


def _listed(values: Any, option: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise GuardrailUsageError(f'{option} takes a list, not a single value or string. Put it in square brackets.')
    return list(values)


def _known(family: _Family) -> set[str]:
    return {rule.name for rule in family.rules}


def _defaults(family: _Family) -> set[str]:
    return {rule.name for rule in family.rules if rule.default}


def _selected(family: _Family, given: Any, option: str) -> set[str]:
    known = _known(family)
    names: set[str] = set()
    for name in map(str, _listed(given, f'{family.factory}({option}=)')):
        if name not in known and name not in family.aliases:
            raise GuardrailUsageError(f'Unknown rule {name!r} in {family.factory}({option}=). {_advice(family, name)}')
        names.update(family.aliases.get(name, (name,)))
    return names


def _advice(family: _Family, name: str) -> str:
    from difflib import get_close_matches

    other = _PERSONAL if family is _SECRETS else _SECRETS
    if name in _known(other):
        return f'It belongs to {other.factory}().'
    known = sorted({*_known(family), *family.aliases})
    nearest = ''.join(f'Did you mean {close!r}? ' for close in get_close_matches(name, known, n=1))
    return f'{nearest}Available: {", ".join(known)}.'


def _compiled(family: _Family, extra: Any, selected: set[str]) -> dict[str, re.Pattern[str]]:
    option = f'{family.factory}(extra=)'
    if not isinstance(extra, Mapping):
        raise GuardrailUsageError(f"{option} maps names to regexes, such as {{'badge': r'EMP-\\d{{6}}'}}.")
    patterns = {}
    for name, pattern in extra.items():
        if not (isinstance(name, str) and name and isinstance(getattr(pattern, 'pattern', pattern), str)):
            raise GuardrailUsageError(f'{option} needs a name and a regex, both strings, for each rule.')
        if name in selected:
            raise GuardrailUsageError(
                f'{name!r} in {option} clashes with a built-in rule. Rename it, or drop the built-in one with only=.'
            )
        try:
            patterns[name] = re.compile(pattern)
        except re.error as error:
            raise GuardrailUsageError(f'The regex for {name!r} in {option} is not valid: {error}.') from None
    return patterns


def _named(name: str, detector: Detector) -> Detector:
    detector.__name__ = name
    return detector


redact_secrets = _named('redact_secrets', secret_data())
redact_personal_data = _named('redact_personal_data', personal_data())
