"""How each kind of value is taken apart and put together again."""

from __future__ import annotations

import copy
import dataclasses
import sys
from array import array
from collections import ChainMap, UserList, UserString, deque
from collections.abc import Callable, Iterator, Mapping, MappingView, MutableMapping, Sequence, Set
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any, Literal, NamedTuple

from guardrails_core.errors import GuardrailUsageError

# Packages whose reprs show only the fields. Reading one again would scan an image's escaped bytes as text.
_PLAIN_RENDERERS = ('pydantic', 'pydantic_ai', 'collections', 'pandas', 'polars')


class Shape(NamedTuple):
    """A container, taken apart."""

    kind: Literal['items', 'mapping', 'record']
    """A mapping's keys are data, a record's are field names, and items have only indexes."""
    keys: Sequence[Any]
    children: Sequence[Any]
    rebuild: Callable[[Any, Sequence[Any], Sequence[Any]], Any]
    """A copy of the container with these keys and children."""
    aliases: Mapping[str, str] = MappingProxyType({})
    """The other names under which fields are written out."""


def shape_of(value: Any) -> Shape | None:
    """The parts of a container, or `None` for any other value."""
    return _opener(value.__class__)(value)


@lru_cache(maxsize=1024)
def _opener(kind: Any) -> Callable[[Any], Shape | None]:
    """Telling the kinds apart takes longer than opening a row, so it is done once for each class."""
    if issubclass(kind, ChainMap):  # Its repr shows the entries that others hide, too.
        return lambda value: Shape('items', range(len(value.maps)), value.maps, lambda old, _, maps: type(old)(*maps))
    if issubclass(kind, Mapping):
        return lambda value: Shape('mapping', list(value), list(value.values()), _rebuild_mapping)
    if issubclass(kind, tuple) and hasattr(kind, '_fields'):
        return lambda value: Shape('record', value._fields, value, lambda old, _, children: old._make(children))
    if issubclass(kind, type | Enum | str | UserString | bytes | bytearray | memoryview | range | array):
        return lambda value: None
    if issubclass(kind, Sequence) and (hasattr(kind, 'keys') or hasattr(kind, '_fields')):
        return _open_row
    if issubclass(kind, Sequence | Set | MappingView):
        return _open_items
    if opener := _TABLE_OPENERS.get((kind.__module__.partition('.')[0], kind.__name__)):
        return opener
    if is_model(kind):
        return partial(_open_model, _aliases(kind))
    if dataclasses.is_dataclass(kind):
        return partial(_open_record, [field.name for field in dataclasses.fields(kind)], _aliases(kind))
    if hasattr(kind, '__attrs_attrs__'):
        return partial(_open_record, [field.name for field in kind.__attrs_attrs__], {})
    if issubclass(kind, SimpleNamespace):
        return lambda value: Shape('record', list(vars(value)), list(vars(value).values()), _rebuild_record)
    if issubclass(kind, Iterator):
        raise GuardrailUsageError(
            f'Cannot scan a {kind.__name__}, because reading it would use it up. Make it a list first.'
        )
    return lambda value: None


def _open_items(value: Any) -> Shape:
    children = value if isinstance(value, list | tuple) else list(value)
    return Shape('items', range(len(children)), children, _rebuild_items)


def _open_row(row: Any) -> Shape:
    """A database driver's row. Only the driver can make one, so a dict takes the place of one that changes."""
    names = list(row._fields if hasattr(row, '_fields') else row.keys())
    return Shape(
        'record', names, list(row), lambda old, _, children: dict(zip(_numbered(names), children, strict=True))
    )


def _numbered(names: Sequence[str]) -> list[str]:
    """A join may give two columns one name."""
    return distinct([None] * len(names), names)


def _open_pandas(value: Any) -> Shape:
    """As rows under a header, beside the labels of both axes."""
    pandas, is_series = sys.modules['pandas'], value.ndim == 1
    if is_series and value.index.inferred_type == 'string':  # A row of a frame, whose index holds the headings.
        keys, cells = value.index.tolist(), value.tolist()
        return Shape('mapping', keys, cells, lambda old, keys, cells: type(old)(cells, keys, name=old.name))
    frame = value.to_frame() if is_series else value
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    index, columns = {frame.index.name or 'labels': frame.index.tolist()}, {'labels': frame.columns.tolist()}

    def rebuild(old: Any, _: Sequence[Any], children: Sequence[Any]) -> Any:
        new = frame.copy()
        for at, column in enumerate(zip(*children[1], strict=True)):
            if not all(cell is row[at] for cell, row in zip(column, rows, strict=True)):
                new.isetitem(at, list(column))
        for axis, before, after in (('index', index, children[2]), ('columns', columns, children[3])):
            if after is not before:
                setattr(new, axis, pandas.Index(*after.values()).set_names(getattr(frame, axis).names))
        return new.iloc[:, 0].rename(old.name and new.columns[0]) if is_series else new

    header = list(map(name_of, frame.columns))
    return Shape('record', ('columns', 'data', 'index', 'axis'), (header, rows, index, columns), rebuild)


def _open_polars(frame: Any) -> Shape:
    def rebuild(old: Any, _: Sequence[Any], children: Sequence[Any]) -> Any:
        return type(old)(children[1], schema=_numbered(children[0]), orient='row', infer_schema_length=None)

    return Shape('record', ('columns', 'data'), (frame.columns, frame.rows()), rebuild)


# Their own text shows only the first and last rows. They are known by name, so that neither need be imported.
_TABLE_OPENERS: dict[tuple[str, str], Callable[[Any], Shape]] = {
    ('pandas', 'DataFrame'): _open_pandas,
    ('pandas', 'Series'): _open_pandas,
    ('polars', 'DataFrame'): _open_polars,
}


def _open_record(names: Sequence[str], aliases: Mapping[str, str], value: object) -> Shape:
    return Shape('record', names, [getattr(value, name, None) for name in names], _rebuild_record, aliases)


def _open_model(aliases: Mapping[str, str], model: object) -> Shape:
    fields = _model_fields(model)
    return Shape('record', list(fields), list(fields.values()), _rebuild_model, aliases)


def is_model(kind: type) -> bool:
    # Duck-typed, so that scanning does not pay for importing pydantic.
    return hasattr(kind, '__pydantic_fields__') and hasattr(kind, 'model_copy')


def _model_fields(model: Any) -> dict[str, Any]:
    return {**vars(model), **(model.model_extra or {})}


def _aliases(model: Any) -> dict[str, str]:
    named = ((name, field.serialization_alias) for name, field in getattr(model, '__pydantic_fields__', {}).items())
    return {name: alias for name, alias in named if alias}


def texts_of(leaf: object) -> tuple[str, ...]:
    """The ways in which a value that is no container may be written out for a model."""
    if isinstance(leaf, Enum):
        return (str(leaf.value),)
    if isinstance(leaf, str):
        return (str.__str__(leaf),)
    if isinstance(leaf, bytes | bytearray):
        if leaf.startswith(b'%PDF') or bytes(16) in leaf:  # A document, or an archive that holds only text.
            return ()
        text = leaf.decode('utf-8', 'surrogateescape')
        # Images and archives hold both NULs and bytes that are not UTF-8. A chance match would corrupt them.
        return () if '\0' in text and text != leaf.decode('utf-8', 'replace') else (text,)
    if isinstance(leaf, PurePath):
        return (str(leaf),)
    return tuple(dict.fromkeys((str(leaf), repr(leaf))))


def text_of(leaf: object) -> str:
    """The usual way in which a value that is no container is written out."""
    if type(leaf) is str:
        return leaf
    if type(leaf) is int:
        return str(Decimal(leaf))  # `str` refuses an int of thousands of digits.
    return leaf.isoformat() if isinstance(leaf, date) else next(iter(texts_of(leaf)), '')


def name_of(key: object) -> str:
    """A key as a label. The last of several, as in a data frame's header, says most."""
    return name_of(key[-1]) if isinstance(key, tuple) and key else text_of(key)


def leaf_like(leaf: object, text: str) -> object:
    """`text` in the type of `leaf`, where that type is only a wrapper around text."""
    if isinstance(leaf, bytes | bytearray):
        return type(leaf)(text.encode('utf-8', 'surrogateescape'))
    if isinstance(leaf, PurePath):
        return type(leaf)(text)
    is_url = hasattr(leaf, 'scheme') and hasattr(leaf, 'host')
    if type(leaf) is not str and (isinstance(leaf, str | UserString) or is_url):
        with suppress(Exception):  # The type may check or change what it is given, as an enum does.
            wrapped = type(leaf)(text)  # type: ignore[call-arg]
            return wrapped if texts_of(wrapped)[0] == text else text
    return text


def renderers_of(record: Any) -> Sequence[Callable[[Any], object]]:
    """What may show a model more of a record than its fields: a serializer, `__str__` or `__repr__` of its own."""
    renderers = _renderers(record.__class__)
    has_extra = getattr(record, '__pydantic_extra__', None) and is_model(type(record))
    return (_dumped, *renderers) if has_extra and _dumped not in renderers else renderers


@lru_cache(maxsize=1024)
def _renderers(kind: Any) -> tuple[Callable[[Any], object], ...]:
    has_serializer = _changes_output(getattr(kind, '__pydantic_core_schema__', None))
    written_by_hand = (
        method
        for method in (kind.__str__, kind.__repr__)
        if hasattr(method, '__code__') and not hasattr(method, '__wrapped__')
        if method.__module__.partition('.')[0] not in _PLAIN_RENDERERS
    )
    return (_dumped, *written_by_hand) if has_serializer else tuple(written_by_hand)


def _changes_output(schema: object) -> bool:
    """Whether pydantic writes anything under this core schema otherwise than as its fields hold it."""
    if isinstance(schema, list | tuple):
        return any(map(_changes_output, schema))
    if not isinstance(schema, dict):
        return False
    is_renamed = schema.get('type') in ('typed-dict-field', 'dataclass-field') and 'serialization_alias' in schema
    if is_renamed or schema.get('serialization') or schema.get('computed_fields'):
        return True
    return any(_changes_output(inner) for key, inner in schema.items() if key != 'default' or isinstance(inner, dict))


def _dumped(record: Any) -> object:
    """As JSON would have it, but with bytes left as they are. In base64, an image could pass for a secret."""
    dump = partial(record.__pydantic_serializer__.to_python, record, by_alias=True, warnings=False)
    try:
        return _with_bytes(dump(mode='json', fallback=str), dump())
    except UnicodeDecodeError:  # It has bytes that pydantic will not write as JSON.
        return dump()


def _with_bytes(written: Any, plain: Any) -> Any:
    if isinstance(plain, bytes | bytearray):
        return plain
    if isinstance(written, dict) and isinstance(plain, dict) and len(written) == len(plain):
        return dict(zip(written, map(_with_bytes, written.values(), plain.values()), strict=True))
    if isinstance(written, list) and isinstance(plain, list | tuple) and len(written) == len(plain):
        return list(map(_with_bytes, written, plain))
    return written


def distinct(old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
    """`new`, with `#2`, `#3` and so on after each changed entry that would collide with another."""
    taken = {entry for entry, before in zip(new, old, strict=True) if entry is before}
    counts: dict[Any, int] = {}
    result = []
    for entry, before in zip(new, old, strict=True):
        unique = entry
        while entry is not before and unique in taken:
            counts[entry] = counts.get(entry, 1) + 1
            unique = f'{entry}#{counts[entry]}'
        taken.add(unique)
        result.append(unique)
    return result


def _rebuild_mapping(old: Any, keys: Sequence[Any], children: Sequence[Any]) -> Any:
    entries = dict(zip(keys, children, strict=True))
    if isinstance(old, MappingProxyType):
        return MappingProxyType(entries)
    if type(old) is dict or not (
        isinstance(old, MutableMapping) and (isinstance(old, dict) or hasattr(old, '__copy__'))
    ):
        # A shallow copy of an unknown mapping might share its storage with the original.
        return entries
    with suppress(Exception):  # A frozen dict refuses, each with an error of its own.
        new = copy.copy(old)
        new.clear()
        for key, child in entries.items():
            new[key] = child
        return new
    return entries


def _rebuild_items(old: Any, _: Sequence[Any], children: Sequence[Any]) -> Any:
    if isinstance(old, deque):
        return type(old)(children, old.maxlen)
    if isinstance(old, set | frozenset):
        return type(old)(distinct(list(old), children))
    if isinstance(old, list | UserList) and type(old) is not list:
        with suppress(Exception):  # It may be frozen.
            new = copy.copy(old)  # A subclass's constructor may take other arguments.
            new[:] = children
            return new
    elif isinstance(old, tuple):
        with suppress(TypeError):
            return type(old)(children)
    return list(children)


def _rebuild_model(old: Any, names: Sequence[str], children: Sequence[Any]) -> Any:
    before = _model_fields(old)
    return old.model_copy(update={n: new for n, new in zip(names, children, strict=True) if new is not before[n]})


def _rebuild_record(old: Any, names: Sequence[str], children: Sequence[Any]) -> Any:
    new = copy.copy(old)
    for name, child in zip(names, children, strict=True):
        object.__setattr__(new, name, child)  # Frozen dataclasses refuse plain assignment.
    return new
