"""HDF5, which MATLAB 7.3 and netCDF 4 files are too, and netCDF 3."""

from __future__ import annotations

import importlib.util
import mmap
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from .parts import BLOCK_ROWS, Elements, array_parts, attribute_parts, text

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def hdf5(path: str, scratch: str) -> Iterator[Elements]:
    if importlib.util.find_spec("h5py") is None and _is_netcdf4(path):
        yield from _by_netcdf4(path)
        return
    import h5py

    # As a stream, which takes no lock: the program may still have the file open.
    with open(path, "rb") as stream, h5py.File(stream, "r") as file:
        yield from _Hdf5(h5py, file).parts("/", file["/"])


def _is_netcdf4(path: str) -> bool:
    """Of any other HDF5 file, netCDF's library shows only a part, or it crashes."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"_NCProperties") >= 0


class _Hdf5:
    def __init__(self, h5py: Any, file: Any) -> None:
        self._h5py = h5py
        self._file = file
        self._seen: dict[object, str] = {}

    def parts(self, name: str, node: Any) -> Iterator[Elements]:
        h5py, place = self._h5py, f"[{name!r}]"
        if (first := self._seen.setdefault(hash(node.id), name)) != name:
            yield text(place, f"a link to {first}")
            return
        if isinstance(node, h5py.Group):
            yield text(place, f"a group of {sorted(node)}")
            yield from self._members(name.rstrip("/"), node)
        elif isinstance(node, h5py.Datatype) or node.shape is None:
            yield text(place, f"no data, of type {node.dtype}")
        elif node.is_virtual or node.external:  # its data is in other files
            sources = [one[1:3] for one in node.virtual_sources()] if node.is_virtual else ()
            yield text(place, f"{node.dtype} {node.shape} from {sources or node.external}")
        else:
            yield from self._dataset(place, node)
        attributes = ((key, self._resolved(value)) for key, value in node.attrs.items())
        yield from attribute_parts(place, attributes)

    def _members(self, name: str, group: Any) -> Iterator[Elements]:
        for key in sorted(group):
            member, link = f"{name}/{key}", group.get(key, getlink=True)
            if isinstance(link, self._h5py.HardLink):
                yield from self.parts(member, group[key])
            else:
                yield text(f"[{member!r}]", f"a link to {getattr(link, 'filename', '')}{link.path}")

    def _dataset(self, place: str, dataset: Any) -> Iterator[Elements]:
        ragged = self._h5py.check_vlen_dtype(dataset.dtype)
        if not (isinstance(ragged, np.dtype) and ragged.kind in "fc" and dataset.ndim == 1):
            yield from array_parts(place, dataset, lambda block: np.asarray(self._resolved(block)))
            return

        def rows() -> Iterator[Any]:
            for start in range(0, len(dataset), BLOCK_ROWS):
                yield from dataset[start : start + BLOCK_ROWS]

        yield from array_parts(f"{place}.len()", np.fromiter(map(len, rows()), int))
        yield Elements(place, str(ragged), None, rows)

    def _resolved(self, value: Any) -> Any:
        """References are addresses in the file, so they give way to what they point at."""
        if isinstance(value, self._h5py.RegionReference):
            raise ValueError("it refers to regions of datasets")
        if isinstance(value, self._h5py.Reference):
            return self._file[value].name if value else None
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            for field in value.dtype.names or ():
                self._resolved(value[field])
            if not value.dtype.names:
                for index, item in np.ndenumerate(value):
                    value[index] = self._resolved(item)
        return value


def netcdf3(path: str, scratch: str) -> Iterator[Elements]:
    if importlib.util.find_spec("netCDF4"):
        yield from _by_netcdf4(path)
        return
    from scipy.io import netcdf_file

    file = netcdf_file(path, maskandscale=False)
    try:
        yield text(".dimensions", repr(file.dimensions))
        yield from attribute_parts("", file._attributes.items())
        for name, variable in sorted(file.variables.items()):
            yield text(f"[{name!r}].dimensions", repr(variable.dimensions))
            yield from array_parts(f"[{name!r}]", variable.data)
            yield from attribute_parts(f"[{name!r}]", variable._attributes.items())
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the caller still holds a part
            file.close()


def _by_netcdf4(path: str) -> Iterator[Elements]:
    import netCDF4

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # that it skips a variable
        file = netCDF4.Dataset(path)
    with file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        yield from _netcdf_group("", file)


def _netcdf_group(place: str, group: Any) -> Iterator[Elements]:
    yield text(f"{place}.dimensions", repr({n: len(d) for n, d in group.dimensions.items()}))
    yield from attribute_parts(place, vars(group).items())
    for name, variable in sorted(group.variables.items()):
        yield text(f"{place}[{name!r}].dimensions", repr(variable.dimensions))
        yield from array_parts(f"{place}[{name!r}]", variable)
        yield from attribute_parts(f"{place}[{name!r}]", vars(variable).items())
    for name, inner in sorted(group.groups.items()):
        yield from _netcdf_group(f"{place}[{name!r}]", inner)
