"""How a line of a table splits into cells, and whether it is a header with a label in it."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from functools import cache
from typing import NamedTuple

from guardrails_core.detectors.folding import fold
from guardrails_core.detectors.readers.cursor import LINE
from guardrails_core.detectors.readers.nested import prefix_of
from guardrails_core.detectors.readers.scope import Labeller
from guardrails_core.detectors.rules.landmarks import SEPARATORS

BARS = '|│'
_AS_ONE_BAR = str.maketrans('┃║┆', '│││')
SPACES, SPACE, ONE_COLUMN = '  ', ' ', '\n'  # What parts the cells of aligned tables, and of a table of one column.

RULER = re.compile(r'[-+|:= \t\u2500-\u257f]*[-=\u2500-\u257f]{2}[-+|:= \t\u2500-\u257f]*|[-|: ]*-[-|: ]*\|')
_PLAIN_HEADING = re.compile(r"(?:[\w.#/%'()-]++ ?){0,4}+")
_STATEMENT_OR_LOG = r'^(?:SELECT|select|import|from) |^[^,;\t|]*\b(?:INFO|DEBUG|WARN|WARNING|ERROR)\b[^,;\t|]'
CODE = re.compile(
    _STATEMENT_OR_LOG
    + r'|。|^\s*(?:[{(<*]|\[\W|//|# .*, |--)|[{}]\s*$|\w\([^()]*\);(?: |$)|=>|[!=]=|\)\s?\{|":|\w\(["\']'
)
# A line that says only "secret" or "token" is as often prose.
LONE_HEADING = re.compile(r'(?i)(?!(?:secret|token|key|address)s?$)[^\W\d]+(?:[ -][^\W\d]+){0,2}')
_COPY = re.compile(r'COPY \S+ \((.*)\) FROM stdin;')  # As pg_dump writes a table.
_LABEL = re.compile(r"(?:(?:[\w.#/'\[\]*?&-]++|\([\w ./-]*+\)) ?){1,10}+:?")

Cell = tuple[int, str]
"""Where its text starts in the row, and that text."""


class Header(NamedTuple):
    separator: str
    cells: list[Cell]
    names: list[str]
    is_tight: bool
    """Whether no space follows its separators, unlike in prose and code."""


@cache
def row_pattern(separator: str, has_ended: bool) -> re.Pattern[str]:
    """A quoted cell may hold line breaks. Spreadsheets limit it to 32,767 characters."""
    if separator not in SEPARATORS or separator in BARS[1:]:
        return LINE
    own = re.escape(separator)
    closer = rf'"(?= *+(?:[{own}\r\n]|\Z))' + ('' if has_ended else r'|\Z')
    cell = rf'(?:[ \ufeff]?"(?:[^"]|""){{0,32767}}+(?:{closer}))?[^{own}\r\n]*+'
    return re.compile(rf'(?P<text>{cell}(?:{own}{cell})*+)(?:\r\n?|\n)?')


@cache
def _cell(separator: str) -> re.Pattern[str]:
    if separator in (SPACES, SPACE, ONE_COLUMN):
        return re.compile(r'(\S+)' if separator == SPACE else r'(\S+(?: \S+)*)')
    own = re.escape(separator)
    quoted = rf"""(?:=?"((?:[^"]|"")*+)"|'([^']*+)'|`([^`]*+)`) *+(?![^{own}])"""
    return re.compile(rf'(?:^\ufeff?|{own}) *+(?:{quoted}|((?:\\\||[^{own}])*+))')


def cells_of(row: str, separator: str) -> list[Cell]:
    cells = _cell(separator).finditer(row.translate(_AS_ONE_BAR) if separator == '│' else row)
    return [(cell.start(group), cell[group].rstrip()) for cell in cells for group in [cell.lastindex or 0]]


def _name(heading: str) -> str:
    return ' '.join(fold(heading).strip('*`_ ').split())


def header_in(line: str, labeller: Labeller) -> Header | None:
    """The way to split the line that gives the most labels, if any gives one."""
    line = line.translate(_AS_ONE_BAR)
    if copy := _COPY.fullmatch(line):
        names = [name.strip('" ') for name in copy[1].split(',')]
        return Header('\t', [(0, name) for name in names], names, True) if labeller.is_header(names) else None
    if not line.strip() or CODE.search(re.sub(r'"[^"]*"(?=[,;\t|]|$)|\*\*', '', line)):
        return None
    best, most = None, (-1, 0)
    separators = [each for each in SEPARATORS if each in line.lstrip(' \t')]
    # A prefix is no part of the first heading. The line is read again without it.
    prefix = prefix_of(line)
    for separator in separators or ([SPACES, SPACE] if SPACES in line else [ONE_COLUMN]):
        if prefix and separator not in prefix:
            continue
        cells = cells_of(line, separator)
        names = [name if _LABEL.fullmatch(name := _name(text)) else '' for _, text in cells]
        is_indented = (line[0] == ' ' and separator != '\t') or (
            line[0] == '\t' and (separator != '\t' or line[1] == '\t' or len(cells) < 3)
        )
        is_tight = separator in SEPARATORS and not is_indented and line.count(f'{separator} ') < len(cells) / 2
        is_plain = separator in BARS or all(_PLAIN_HEADING.fullmatch(_name(text)) for _, text in cells)
        count = sum(1 for name in names if labeller.label_of(name)), len(cells) if separators else 0
        if (is_tight or (is_plain and line.rstrip()[-1] not in ',;')) and count > most and labeller.is_header(names):
            best, most = Header(separator, cells, names, is_tight), count
    if best and best.separator == ONE_COLUMN:
        return best if LONE_HEADING.fullmatch(best.names[0]) and len(best.cells) == 1 else None
    return best if best and len(best.cells) > 1 else None


def aligned_cells(row: str, cells: list[Cell], header: Header) -> list[Cell]:
    """The cells by their places, if counting them does not tell. An indented header has an index under its gap."""
    width, is_indented = len(header.cells), header.cells[0][0] > 0
    has_index = is_indented and cells[0][0] + len(cells[0][1]) < header.cells[0][0] + (len(cells) > width)
    if header.separator == SPACE and not (has_index and cells[0][1].isdigit()):
        return []
    if len(cells) - has_index == width:
        return cells[has_index:]
    if len(cells) < 2:
        return []
    starts, ends = [at for at, _ in header.cells], [at + len(text) for at, text in header.cells]
    spans: dict[int, tuple[int, int]] = {}
    for word in list(re.finditer(r'\S+', row))[has_index:]:
        # Tables with an index are aligned to the right.
        column = bisect_right(ends, word.start()) if has_index else bisect_left(starts, word.end()) - 1
        spans[column] = spans.get(column, word.span())[0], word.end()
    return [(start, row[start:end]) for start, end in (spans.get(column, (0, 0)) for column in range(width))]
