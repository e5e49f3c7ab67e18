"""Personal data, in priority order: where findings overlap, the earlier rule names them."""

from __future__ import annotations

from guardrails_core.detectors.rule import FieldRule, Rule
from guardrails_core.detectors.rules.personal.card import CARD_FIELD_RULE, CARD_RULES
from guardrails_core.detectors.rules.personal.doi import outside_doi
from guardrails_core.detectors.rules.personal.email import EMAIL_RULES
from guardrails_core.detectors.rules.personal.iban import IBAN_RULES
from guardrails_core.detectors.rules.personal.national_ids import NATIONAL_ID_FIELD_RULES, NATIONAL_ID_RULES
from guardrails_core.detectors.rules.personal.network import NETWORK_RULES
from guardrails_core.detectors.rules.personal.phone import PHONE_FIELD_RULE, PHONE_RULES
from guardrails_core.detectors.rules.personal.ssn import SSN_FIELD_RULE, SSN_RULES
from guardrails_core.detectors.rules.tables import column_rule

# Six digits, or an IBAN's check digits and bank code, after which an account may be all letters.
_LONG_NUMBER = r'\d(?:[\s()./_-]{0,3}\d){5}|\d\d[ -]?[A-Z]{4}'


def _only_near_digits(*rules: Rule) -> list[Rule]:
    """Most text has no long number, and then these rules cost nothing, not even their compile time."""
    return [outside_doi(rule)._replace(gate=_LONG_NUMBER) for rule in rules]


PERSONAL_RULES: tuple[Rule, ...] = (
    *EMAIL_RULES,
    *_only_near_digits(*IBAN_RULES),
    *NATIONAL_ID_RULES,
    *NETWORK_RULES,
    *_only_near_digits(*CARD_RULES, *SSN_RULES, *PHONE_RULES),
    # A header may be far from any digits, so these have no gate and only the commonest words.
    column_rule('ssn|social security|social_security', SSN_FIELD_RULE),
    column_rule('phone|telefon|telephone|mobile', PHONE_FIELD_RULE),
)
PERSONAL_FIELD_RULES: tuple[FieldRule, ...] = (
    *NATIONAL_ID_FIELD_RULES,
    CARD_FIELD_RULE,
    SSN_FIELD_RULE,
    PHONE_FIELD_RULE,
)
PERSONAL_ALIASES = {'ip_address': ('ipv4', 'ipv6')}
