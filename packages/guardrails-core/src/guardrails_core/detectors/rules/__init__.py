"""The built-in rules, in priority order: where findings overlap, the earlier rule names them."""

from guardrails_core.detectors.rules.credentials import CREDENTIAL_RULES, CREDENTIAL_VOCABULARY
from guardrails_core.detectors.rules.personal import PERSONAL_ALIASES, PERSONAL_RULES, PERSONAL_VOCABULARY
from guardrails_core.detectors.rules.vendors import VENDOR_RULES

__all__ = ['CREDENTIAL_VOCABULARY', 'PERSONAL_ALIASES', 'PERSONAL_RULES', 'PERSONAL_VOCABULARY', 'SECRET_RULES']

SECRET_RULES = (*VENDOR_RULES, *CREDENTIAL_RULES)
