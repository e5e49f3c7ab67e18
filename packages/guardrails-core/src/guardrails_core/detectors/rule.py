"""A rule is data: adding one is adding an entry to a table."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from guardrails_core.detector import Field

Span = tuple[int, int]
Answer = bool | Span | list[Span]
"""No, all of it, or these parts of it, in order."""


class Rule(NamedTuple):
    """One way to recognise something in running text. Several rules may share a name."""

    name: str
    pattern: str
    """A Python regex, compiled with `re.ASCII` on first need. Its group `value`, or else all of it, is the finding.

    It must cover everything that the rule reads, context words included, because streams work out from it alone
    what to hold back. Lookbehinds and lookaheads are allowed; backreferences and conditionals are not. Streams do not
    hold back what comes before a top-level group `value`, so no finding may begin there.
    """
    trigger: str | None = None
    """A short regex without lookarounds that every match contains. By default, the opening of `pattern`.

    An open-ended repeat may stand only in its middle, and what it takes beyond its minimum counts toward `before`.
    """
    before: int = 0
    """The most characters of a match that can come before its trigger."""
    confirm: Callable[[re.Match[str]], Answer] | None = None
    """Accepts a match, rejects it, or narrows it to spans. It reads nothing outside the match.

    The rule goes on from the end of the last finding, or from the second character of a rejected match.
    """
    default: bool = True
    """Whether the rule runs without being named in `only`."""
    about: str = ''
    """One line for the table of rules, given on the first rule of each name."""
    gate: str | None = None
    """A regex, cheap to look for and rare, that every match contains within 120 characters of its trigger.

    Triggers that share a gate are compiled when it is first seen, and looked for only near it. That suits those with
    no literal in them, which are ten times slower to find, and common words that matter only beside a number.
    """
    backwards: str | None = None
    """For a match that may begin any distance before its trigger, in place of `before`.

    This regex reads the text in reverse, from the end of the trigger to where `pattern` is to be tried.
    """


class FieldRule(NamedTuple):
    """Recognises a whole string or number in a structured value by the name that it is held under."""

    name: str
    hint: str
    """A short regex that the lower case of every name which it `applies` to contains. Many names are sifted by it."""
    applies: Callable[[str], bool]
    """Whether a field of this name concerns the rule."""
    confirm: Callable[[str, Field], Answer]
    numbers: Callable[[str], bool] | None = None
    """Whether a number under this name is read too."""


class Match(NamedTuple):
    """A span that a rule accepted. It may overlap others."""

    start: int
    end: int
    rule: int
    """An index into the scanner's rules, which is also the priority."""
    origin: int
    """Where the pattern's match began, context included."""
