"""Parquet, Arrow (which Feather is) and SQLite, a column at a time."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .parts import BLOCK_ROWS, Elements, attribute_parts, cell_parts, mapped, text
from .side_files import MAIN, FileSet

ARROW_FILE_SIGNATURE = b"ARROW1"

Batches = Callable[[], Iterable[Any]]


def parquet(path: str, scratch: str) -> Iterator[Elements]:
    import pyarrow.parquet

    def column(position: int) -> Iterator[Any]:
        name = file.schema_arrow.names[position]
        return (batch[name] for batch in file.iter_batches(BLOCK_ROWS, columns=[name]))

    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        yield from _arrow_table(file.schema_arrow, column)


def arrow(path: str, scratch: str) -> Iterator[Elements]:
    import pyarrow

    def opened(**options: Any) -> Any:
        source = pyarrow.memory_map(path)
        is_file = source.read_at(len(ARROW_FILE_SIGNATURE), 0) == ARROW_FILE_SIGNATURE
        start = pyarrow.ipc.open_file if is_file else pyarrow.ipc.open_stream
        return start(source, options=pyarrow.ipc.IpcReadOptions(**options))

    def column(position: int) -> Iterator[Any]:
        batches = opened(included_fields=[position])
        if hasattr(batches, "get_batch"):
            batches = map(batches.get_batch, range(batches.num_record_batches))
        return (batch[0] for batch in batches)

    yield from _arrow_table(opened().schema, column)


def _arrow_table(schema: Any, column: Callable[[int], Iterable[Any]]) -> Iterator[Elements]:
    yield text(".columns", ", ".join(f"{field.name}: {field.type}" for field in schema))
    for position, field in enumerate(schema):
        place = f"[{field.name!r}]"
        yield from _arrow_column(place, field.type, functools.partial(column, position))
        yield from _arrow_metadata(place, field)
    yield from _arrow_metadata("", schema)


def _arrow_metadata(place: str, owner: Any) -> Iterator[Elements]:
    items = (owner.metadata or {}).items()
    return attribute_parts(place, ((key.decode("latin-1"), value) for key, value in items))


def _arrow_column(place: str, kind: Any, batches: Batches) -> Iterator[Elements]:
    import pyarrow
    from pyarrow import types

    def numbers(name: str, dtype: object, take: Callable[[Any], Any]) -> Elements:
        return Elements(name, str(dtype), None, mapped(batches, lambda b: np.asarray(take(b))))

    def inner(name: str, inner_kind: Any, take: Callable[..., Any]) -> Iterator[Elements]:
        return _arrow_column(name, inner_kind, mapped(batches, take))

    if isinstance(kind, pyarrow.BaseExtensionType):
        yield from inner(place, kind.storage_type, lambda batch: batch.storage)
    elif types.is_dictionary(kind):
        yield from inner(place, kind.value_type, lambda batch: batch.dictionary_decode())
    elif types.is_struct(kind):
        yield numbers(f"{place}.is_null()", "bool", lambda batch: batch.is_null())
        for at, field in enumerate(kind):
            yield from inner(f"{place}.{field.name}", field.type, lambda b, at=at: b.flatten()[at])
    elif hasattr(kind, "value_field"):  # any kind of list
        yield numbers(f"{place}.len()", "int", lambda batch: batch.value_lengths().fill_null(-1))
        yield from inner(f"{place}.flatten()", kind.value_type, lambda batch: batch.flatten())
    elif types.is_floating(kind) or types.is_integer(kind) or types.is_timestamp(kind):
        yield numbers(f"{place}.is_null()", "bool", lambda batch: batch.is_null())
        is_integer = types.is_integer(kind)  # whose nulls would turn it to floats
        yield numbers(place, kind, lambda batch: batch.fill_null(0) if is_integer else batch)
    else:
        yield from cell_parts(place, None, mapped(batches, lambda batch: batch.to_pylist()))


def sqlite(files: FileSet, scratch: str) -> Iterator[Elements]:
    """What is committed. Opening a database applies its journal, so that is done to a copy."""
    import sqlite3

    address = f"{Path(files[MAIN]).absolute().as_uri()}?immutable=1"
    if len(files) > 1:
        for ending, path in files.items():
            shutil.copyfile(path, os.path.join(scratch, f"database{ending}"))
        address = Path(scratch, "database").absolute().as_uri()
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        database.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        schema = database.execute("SELECT name, sql, rootpage, type FROM sqlite_master").fetchall()
        schema.sort(key=lambda row: row[0])
        yield text(".schema", "\n".join(sql for _, sql, _, _ in schema if sql))
        yield text(".user_version", str(database.execute("PRAGMA user_version").fetchone()[0]))
        for table, _, page, kind in schema:
            if kind == "table" and page:  # a virtual one keeps its rows in others
                yield from _sqlite_table(database, table)


def _sqlite_table(database: Any, table: str) -> Iterator[Elements]:
    def column(name: str) -> Iterator[list[object]]:
        # An index that covers the column would give the rows in its own order.
        rows = database.execute(f"SELECT {_quoted(name)} FROM {_quoted(table)} NOT INDEXED")
        while block := rows.fetchmany(BLOCK_ROWS):
            yield [cell for (cell,) in block]

    for name, *_ in database.execute(f"SELECT * FROM {_quoted(table)} LIMIT 0").description:
        yield from cell_parts(f"[{table!r}][{name!r}]", None, functools.partial(column, name))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
