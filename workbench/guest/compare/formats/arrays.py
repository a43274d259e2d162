"""NumPy's files, MATLAB's before 7.3, FITS and Zarr."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .parts import Elements, TextFile, array_parts, attribute_parts, value_parts
from .pickles import load_inert
from .side_files import MAIN, FileSet

FITS_STAMPS = ("DATE", "CHECKSUM", "DATASUM")


def npy(path: str, scratch: str) -> Iterator[Elements]:
    """`np.save` can be called again and again on one open file."""
    header = np.lib.format
    with open(path, "rb") as file:
        number = 0
        while file.peek(1):
            place, is_old = (
                f" (array {number + 1})" if number else "",
                header.read_magic(file)[0] < 2,
            )
            read = header.read_array_header_1_0 if is_old else header.read_array_header_2_0
            shape, is_fortran, dtype = read(file)
            start, size = file.tell(), math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                yield from value_parts(place, lambda: load_inert(file), scratch)
            else:
                content = np.memmap(path, np.uint8, "r")[start : start + size]
                array = np.ndarray(shape, dtype, content, order="F" if is_fortran else "C")
                yield from array_parts(place, array)
                file.seek(start + size)
            number += 1


def matlab(path: str, scratch: str) -> Iterator[Elements]:
    from scipy.io import loadmat, whosmat

    def variable(name: str) -> object:
        return loadmat(path, appendmat=False, variable_names=[name])[name]

    for name, _, _ in sorted(whosmat(path, appendmat=False)):
        yield from value_parts(f"[{name!r}]", functools.partial(variable, name), scratch)


def fits(path: str, scratch: str) -> Iterator[Elements]:
    from astropy.io import fits

    with fits.open(path, do_not_scale_image_data=True) as units:
        for number, unit in enumerate(units):
            place, data = f"[{number}]", unit.data
            if data is not None and data.dtype.names:
                for name in data.dtype.names:
                    yield from array_parts(f"{place}[{name!r}]", np.asarray(data[name]))
            elif data is not None:
                yield from array_parts(place, data)
            cards = [card for card in unit.header.cards if card.keyword not in FITS_STAMPS]
            yield from attribute_parts(place, ((card.keyword, card.value) for card in cards))


def zarr_array(files: FileSet, scratch: str) -> Iterator[Elements | TextFile]:
    """The main file is the array's metadata. Chunks that were not written read as its fill."""
    import zarr

    is_old = b'"node_type"' not in Path(files[MAIN]).read_bytes()
    for name, path in files.items():
        link = Path(scratch, name or (".zarray" if is_old else "zarr.json"))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.abspath(path))
    yield from array_parts(".chunks", zarr.open_array(scratch, mode="r"))
    yield TextFile("", files[MAIN])
