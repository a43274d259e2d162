"""The file that a recorder appends samples and gauge readings to.

It is a row of chunks, each a length and a zlib-compressed MessagePack `Chunk`. A chunk names only
the frames and stacks that no earlier one did. zlib's checksum shows damage, and a recorder that is
killed leaves at most one unfinished chunk at the end.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from workbench.record.profile import Frame, Gap, GaugeReading, Window

SAMPLES_FILE = "samples.bin"
MAX_CHUNK_BYTES = 64 << 20
_LENGTH = struct.Struct("<I")


class Chunk(msgspec.Struct, omit_defaults=True):
    renumbered: bool = False  # frames and stacks count from 0 again
    frames: list[Frame] = []
    stacks: list[tuple[int, ...]] = []
    window: Window | None = None
    gauge: GaugeReading | None = None
    gap: Gap | None = None


class DamagedChunk(Exception):
    """Nothing from here to the end of the file can be read."""


_DECODER = msgspec.msgpack.Decoder(Chunk)


def encode_chunk(chunk: Chunk) -> bytes:
    body = zlib.compress(msgspec.msgpack.encode(chunk))
    return _LENGTH.pack(len(body)) + body


def append_chunk(path: Path, chunk: Chunk) -> None:
    """Adds the whole chunk, or raises `OSError` and leaves the file as it was."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(encode_chunk(chunk))
    except OSError:
        os.truncate(path, size)
        raise


def read_chunks(path: Path, offset: int) -> Iterator[tuple[Chunk, int]]:
    """Each finished chunk from `offset` on, with the offset of the next."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        file.seek(offset)
        while len(header := file.read(_LENGTH.size)) == _LENGTH.size:
            (length,) = _LENGTH.unpack(header)
            if length > MAX_CHUNK_BYTES:
                raise DamagedChunk
            if len(body := file.read(length)) < length:
                return
            offset += _LENGTH.size + length
            yield _decode(body), offset


def _decode(body: bytes) -> Chunk:
    try:
        return _DECODER.decode(zlib.decompressobj().decompress(body, MAX_CHUNK_BYTES))
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedChunk from error
