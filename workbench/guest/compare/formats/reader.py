"""Recognise a file by its content, and read it. Archives are opened, and their members read."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from . import arrays, hdf, images, pickles, tables
from .parts import BLOCK_BYTES, Part, RawFile, TextFile, text
from .side_files import MAIN, SQLITE_SIGNATURE, FileSet

HEAD_BYTES = 1024
UNKNOWN_FORMAT = "its format is not known"
# When a PDF, an SVG, a PostScript file or an Office document was made.
STAMP = re.compile(
    rb"/(CreationDate|ModDate) ?\(D:[^)]*\)|%%CreationDate: [^\n]*"
    rb"|<(dc:date|dcterms:created|dcterms:modified)\b[^<]*"
)

Reader = Callable[[str, str], Iterator[Part]]  # of a path, with a folder for its own use


def read(files: FileSet, scratch: str) -> Generator[Part, None, None]:
    """A file that does not open as what it seems is given as it is. One that fails later raises."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            rest = _recognised(files, folder)
            first = list(itertools.islice(rest, 1))
        except Exception as error:  # each library refuses in its own way
            yield from as_it_is(files, why_unreadable(error))
        else:
            with contextlib.closing(rest):
                yield from itertools.chain(first, rest)


def as_it_is(files: FileSet, why: str) -> Iterator[Part]:
    for ending, path in sorted(files.items()):
        place = ending and f" ({ending})"
        yield TextFile(place, path) if _is_text(path) else RawFile(place, path, why)


def why_unreadable(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"reading it needs {str(error.name).partition('.')[0]} in the program's interpreter"
    return f"it cannot be read ({type(error).__name__}: {error})"


def _recognised(files: FileSet, scratch: str) -> Generator[Part, None, None]:
    with open(files[MAIN], "rb") as file:
        head = file.read(HEAD_BYTES)
    readers = (reader for signature, reader in FORMATS if re.match(signature, head, re.DOTALL))
    if head.startswith(SQLITE_SIGNATURE):
        yield from tables.sqlite(files, scratch)
    elif len(files) > 1:
        yield from arrays.zarr_array(files, scratch)
    elif reader := next(readers, None):
        yield from reader(files[MAIN], scratch)
    else:
        yield from as_it_is(files, UNKNOWN_FORMAT)


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return not any(b"\0" in block for block in iter(lambda: file.read(BLOCK_BYTES), b""))


def _member(place: str, content: IO[bytes], scratch: str) -> Iterator[Part]:
    """Unpacked on disk, where only one member is at a time."""
    unpacked = os.path.join(scratch, "unpacked")
    with content, open(unpacked, "wb") as file:
        shutil.copyfileobj(content, file)
    with contextlib.closing(read({MAIN: unpacked}, scratch)) as parts:
        yield from (replace(part, place=place + part.place) for part in parts)
    os.remove(unpacked)  # not written over, since a part may still map it


def _compressed(module: str, path: str, scratch: str) -> Iterator[Part]:
    return _member("", importlib.import_module(module).open(path), scratch)


def _deflated(path: str, scratch: str) -> Iterator[Part]:
    """zlib's own format, which joblib writes."""
    stream, unpacked = zlib.decompressobj(), os.path.join(scratch, "unpacked")
    with open(path, "rb") as source, open(unpacked, "wb") as target:
        while block := source.read(1 << 16):
            target.write(stream.decompress(block))
    if not stream.eof or stream.unused_data:
        raise ValueError("it is not one whole stream")
    return read({MAIN: unpacked}, scratch)


def _zip(path: str, scratch: str) -> Iterator[Part]:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        folder, _, first = names[0].partition("/")
        is_script = f"{folder}/constants.pkl" in names  # TorchScript, which holds code too
        if first == pickles.TORCH_PICKLE and f"{folder}/version" in names and not is_script:
            yield from pickles.torch_archive(archive, names[0], scratch)
            return
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            place = f"[{member.filename.removesuffix('.npy')!r}]"
            yield from _member(place, archive.open(member), scratch)


def _tar(path: str, scratch: str) -> Iterator[Part]:
    with tarfile.open(path) as archive:
        for member in sorted(archive, key=lambda member: member.name):
            place = f"[{member.name!r}]"
            if content := member.isfile() and archive.extractfile(member):
                yield from _member(place, content, scratch)
            else:
                yield text(place, f"{member.type!r} {member.linkname}")


def _document(path: str, scratch: str) -> Iterator[Part]:
    unstamped = Path(scratch, "unstamped")
    with open(path, "rb") as source, open(unstamped, "wb") as target:
        target.writelines(STAMP.sub(b"", line) for line in source)
    return as_it_is({MAIN: str(unstamped)}, UNKNOWN_FORMAT)


FORMATS: tuple[tuple[bytes, Reader], ...] = (
    (rb"\x93NUMPY", arrays.npy),
    (rb"(MATLAB.{506})?" + re.escape(hdf.HDF5_SIGNATURE), hdf.hdf5),
    (rb"MATLAB 5", arrays.matlab),
    (rb"CDF[\x01\x02\x05]", hdf.netcdf3),
    (rb"SIMPLE  =", arrays.fits),
    (rb"PAR1", tables.parquet),
    (rb"ARROW1|\xff{4}", tables.arrow),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}", images.picture),
    (rb"II[*+]\0|MM\0[*+]", images.tiff),
    (rb"\x80[\x02-\x05]", pickles.pickled),
    (rb"PK\x03\x04", _zip),
    (rb".{257}ustar(\x0000|  \0)", _tar),
    (rb"\x1f\x8b", functools.partial(_compressed, "gzip")),
    (rb"BZh\d1AY", functools.partial(_compressed, "bz2")),
    (rb"\xfd7zXZ", functools.partial(_compressed, "lzma")),
    (rb"\x78[\x01\x5e\x9c\xda]", _deflated),
    (rb"%PDF|%!PS|(<\?xml.*)?<(svg|cp:coreProperties)", _document),
)
