"""CUPTI's records of device work, as tables."""

from __future__ import annotations

from ..messages.trace import Copy, CopyKind, DeviceTables, KernelShape, Launch, Migration
from . import layouts
from .activity import Row, kernel_names
from .layouts import Layout

DIRECTIONS: dict[int, CopyKind] = {layouts.HOST_TO_DEVICE: "h2d", layouts.DEVICE_TO_HOST: "d2h"}


def device_tables(rows: dict[Layout, list[Row]]) -> DeviceTables:
    """A kernel's name and launch shape are listed once, and its launches point into that list."""
    shapes: dict[tuple[int, ...], int] = {}
    launches = []
    for row in rows[layouts.KERNEL]:
        registers, start, end, stream, gx, gy, gz, bx, by, bz, static, dynamic = row[:12]
        correlation, name, graph = row[12:]
        shape = (name, gx * gy * gz, bx * by * bz, registers, static + dynamic)
        if end:  # a forced flush also hands over work that has not finished
            index = shapes.setdefault(shape, len(shapes))
            launches.append(Launch(start, end, stream, correlation, index, graph != 0))
    copies = [
        Copy(
            start,
            end,
            stream,
            correlation,
            DIRECTIONS.get(way, "copy"),
            size,
            layouts.PAGEABLE in ends,
        )
        for way, *ends, size, start, end, stream, correlation in rows[layouts.COPY]
        if end
    ]
    copies += [
        Copy(start, end, stream, correlation, "fill", size, False)
        for size, start, end, stream, correlation in rows[layouts.FILL]
        if end
    ]
    named = [KernelShape(*kernel_names(name), *rest) for name, *rest in shapes]
    migrations = [
        Migration(start, end, way == layouts.PAGES_TO_DEVICE, size)
        for way, size, start, end in rows.get(layouts.MIGRATION, ())
        if end
    ]
    return DeviceTables(named, launches, copies, migrations)
