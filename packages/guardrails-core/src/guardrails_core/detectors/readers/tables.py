"""Reads CSV, Markdown and aligned tables a row at a time. The landmark is in the header."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from guardrails_core.detectors.folding import fold
from guardrails_core.detectors.readers.cursor import LINE, Cursor, Reading
from guardrails_core.detectors.readers.nested import prefix_of
from guardrails_core.detectors.readers.scope import Labeller, Scalar, Scope, role_of
from guardrails_core.detectors.rule import Link
from guardrails_core.detectors.rules.landmarks import SEPARATORS

_BARS = '|│┃║'
_SPACES, _SPACE, _NONE = '  ', ' ', '\n'  # What parts the cells of aligned tables, and of a table of one column.
_MOST_STRAYS = 3  # Lines in a row that are no rows, such as a note or a subheading, before the table counts as ended.

_RULER = re.compile(r'[-+|:= \t\u2500-\u257f]*[-=\u2500-\u257f]{2}[-+|:= \t\u2500-\u257f]*|[-|: ]*-[-|: ]*\|')
_PLAIN_HEADING = re.compile(r"(?:[\w.#/%'()-]++ ?){0,4}+")
_CODE = re.compile(r'。|^\s*(?:[\[{(<*]|//|# |--)|[{}]\s*$|\w\([^()]*\);(?: |$)|=>|[!=]=|\)\s?\{|":|\w\(["\']')
# A line that says only "secret" or "token" is as often prose.
_LONE_HEADING = re.compile(r'(?i)(?!(?:secret|token|key|address)s?$)[^\W\d]+(?:[ -][^\W\d]+){0,2}')
_LABEL = re.compile(r"(?:[\w.#/'()\[\]*?&-]++ ?){1,10}+:?")

Cell = tuple[int, str]
"""Where its text starts in the row, and that text."""


class _Header(NamedTuple):
    separator: str
    cells: list[Cell]
    names: list[str]
    is_tight: bool
    """Whether no space follows its separators, unlike in prose and code."""


@cache
def _row(separator: str, has_ended: bool) -> re.Pattern[str]:
    """A quoted cell may hold line breaks. Spreadsheets limit it to 32,767 characters."""
    if separator not in SEPARATORS or separator in _BARS[1:]:
        return LINE
    own = re.escape(separator)
    closer = rf'"(?= *+(?:[{own}\r\n]|\Z))' + ('' if has_ended else r'|\Z')
    cell = rf'(?:[ \ufeff]?"(?:[^"]|""){{0,32767}}+(?:{closer}))?[^{own}\r\n]*+'
    return re.compile(rf'(?P<text>{cell}(?:{own}{cell})*+)(?:\r\n?|\n)?')


@cache
def _cell(separator: str) -> re.Pattern[str]:
    if separator in (_SPACES, _SPACE, _NONE):
        return re.compile(r'(\S+)' if separator == _SPACE else r'(\S+(?: \S+)*)')
    own = re.escape(separator)
    quoted = rf"""(?:=?"((?:[^"]|"")*+)"|'([^']*+)'|`([^`]*+)`) *+(?![^{own}])"""
    return re.compile(rf'(?:^\ufeff?|{own}) *+(?:{quoted}|((?:\\\||[^{own}])*+))')


def _cells(row: str, separator: str) -> list[Cell]:
    cells = _cell(separator).finditer(row)
    return [(cell.start(group), cell[group].rstrip()) for cell in cells for group in [cell.lastindex or 0]]


def _name(heading: str) -> str:
    return ' '.join(fold(heading).strip('*`_ ').split())


def _header(line: str, labeller: Labeller) -> _Header | None:
    """The way to split the line that gives the most labels, if any gives one."""
    if _CODE.search(re.sub(r'"[^"]*"(?=[,;\t|]|$)|\*\*', '', line)):
        return None
    best, most = None, -1
    separators = [each for each in SEPARATORS if each in line.lstrip(' \t')]
    # A prefix is no part of the first heading. The line is read again without it.
    prefix = prefix_of(line)
    for separator in separators or ([_SPACES, _SPACE] if _SPACES in line else [_NONE]):
        if prefix and separator not in prefix:
            continue
        cells = _cells(line, separator)
        names = [name if _LABEL.fullmatch(name := _name(text)) else '' for _, text in cells]
        is_indented = line[0] == ' ' or (line[0] == '\t' and (separator != '\t' or line[1] == '\t'))
        is_tight = separator in SEPARATORS and not is_indented and line.count(f'{separator} ') < len(cells) / 2
        is_plain = separator in _BARS or all(_PLAIN_HEADING.fullmatch(_name(text)) for _, text in cells)
        count = sum(1 for name in names if labeller.label_of(name)) * 100 + (len(cells) if separators else 0)
        if (is_tight or (is_plain and line.rstrip()[-1] not in ',;')) and count > most and labeller.is_header(names):
            best, most = _Header(separator, cells, names, is_tight), count
    if best and best.separator == _NONE:
        return best if _LONE_HEADING.fullmatch(best.names[0]) and len(best.cells) == 1 else None
    return best if best and len(best.cells) > 1 else None


def read_table(cursor: Cursor) -> Reading[None]:
    lead = cursor.line_behind()
    if lead is None or _CODE.search(lead.replace('"', '').replace('**', '')):
        return
    above, start = list(islice(cursor.lines_above(len(lead)), 5)), cursor.landmark - len(lead)
    cursor.at, cursor.held = start, None
    line = yield from cursor.line()
    text = line['text']
    separator = max(SEPARATORS, key=lambda each: text.count(each) + text.count(f'{each}"') + text.count(f'"{each}'))
    if '"' in text and separator in text:
        # A heading may hold a line break, before the label or after it.
        if re.match(rf'[^"]*[^"{re.escape(separator)}]"{re.escape(separator)}', text):
            count = next((count for count, each in enumerate(above[:4], 1) if each.count('"') % 2), 0)
            start, above = start - sum(map(len, above[:count])), above[count:]
        cursor.at = start
        text = (yield from cursor.line(partial(_row, separator)))['text']
    labeller = cursor.labeller()
    if header := _header(text, labeller):
        yield from _read_rows(cursor, labeller, header, above[0].rstrip('\r\n') if above else '')


def _read_rows(cursor: Cursor, labeller: Labeller, header: _Header, above: str) -> Reading[None]:
    separator, names, width = header.separator, header.names, len(header.names)
    columns = [(at, name) for at, name in enumerate(names) if labeller.label_of(name) or any(role_of(name))]
    # Below a line like itself, or as `password,…` is in a list of settings, the "header" may be a row.
    is_below_row = (
        not _RULER.fullmatch(above) and sum(bool(text) for _, text in _cells(above, separator)) >= width - 1 > 0
    )
    is_sure = header.is_tight and not is_below_row and not (width == 2 and labeller.label_of(names[0]))
    is_proven, rows, strays, is_after_gap = ': ' not in header.cells[0][1], 0, 0, False
    while strays < (_MOST_STRAYS if header.is_tight else 1):
        start = cursor.held = cursor.at
        row = yield from cursor.line(partial(_row, separator))
        text = row['text']
        if not text.strip():
            strays, is_after_gap = (
                strays
                + (not row[0] or separator in _BARS or not (header.is_tight or is_sure or (rows and width == 1))),
                True,
            )
            continue
        if _RULER.fullmatch(text):
            is_sure = is_sure or (not rows and width > 1)
            continue
        cells = _cells(text, separator)
        if separator in (_SPACES, _SPACE):
            cells = _aligned(text, cells, header)
        fits = len(cells) == width
        may_be_header = is_after_gap and not re.search(r'\d', text)
        if (may_be_header or not (fits or re.search(r'\d', text))) and _header(text, labeller):
            cursor.at = start  # Another table begins.
            return
        is_spaced = header.is_tight and separator in ',;' and all(text[at - 1] == ' ' for at, _ in cells[1:])
        if not _is_row(header, cells, is_sure=is_sure) or (is_spaced and not fits):
            strays += 1
            continue
        is_proven, rows, strays, is_after_gap = fits or (is_proven and not is_after_gap), rows + 1, 0, False
        link: Link = 'cell' if is_sure and not is_spaced and is_proven else 'guess'
        # A separator too many, in a cell that was not quoted, moves the cells after it.
        extra = len(cells) - width
        tries: list[tuple[int, Link]] = [(0, 'guess'), (extra, 'guess'), (0, link)] if extra > 0 else [(0, link)]
        if may_be_header and extra > 0 and all(_LONE_HEADING.fullmatch(text) for _, text in cells):
            tries, strays = [(0, 'guess')], _MOST_STRAYS  # Another table begins, unless this row has a finding.
        if any(_read_row(cursor, labeller, columns, cells[shift:], start, link) for shift, link in tries):
            strays = 0


def _read_row(
    cursor: Cursor, labeller: Labeller, columns: list[tuple[int, str]], cells: list[Cell], start: int, link: Link
) -> bool:
    """Whether it has a finding."""
    scope, found = Scope(labeller), len(cursor.source.found)
    for index, name in columns:
        if index < len(cells) and cells[index][1]:
            scope.add_cell(name, Scalar(cells[index][1], start + cells[index][0]), link)
    return len(cursor.source.found) > found


def _is_row(header: _Header, cells: list[Cell], *, is_sure: bool) -> bool:
    width = len(header.cells)
    if header.separator == _NONE:
        return len(cells) == 1 and cells[0][1].count(' ') < 5
    if header.separator in _BARS and not (is_sure or header.is_tight or width > 4):
        return False  # Without a ruler, a row in the middle of a table.
    return len(cells) > 1 if header.is_tight or is_sure else len(cells) == width


def _aligned(row: str, cells: list[Cell], header: _Header) -> list[Cell]:
    """The cells by their places, if counting them does not tell. An indented header has an index under its gap."""
    width, is_indented = len(header.cells), header.cells[0][0] > 0
    has_index = is_indented and cells[0][0] + len(cells[0][1]) < header.cells[0][0] + (len(cells) > width)
    if header.separator == _SPACE and not (has_index and cells[0][1].isdigit()):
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
