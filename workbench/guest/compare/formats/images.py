"""Images, by their pixels and what they say of themselves, except when they were made."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterator

import numpy as np

from .parts import Elements, array_parts, attribute_parts, text

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_DEPTH_AT = 24
TIME_KEY = re.compile(r"Creation Time|date:.*|timestamp")
# DateTime, and the tags that hold places in the file.
UNSTEADY_TIFF_TAGS = {306, 273, 279, 324, 325, 330}
BITS_PER_SAMPLE = 258


def picture(path: str, scratch: str) -> Iterator[Elements]:
    from PIL import Image, ImageSequence

    with open(path, "rb") as file:
        head = file.read(PNG_DEPTH_AT + 1)
    with Image.open(path) as image:
        for number, frame in enumerate(ImageSequence.Iterator(image)):
            place, tags = f".frames[{number}]" if number else "", getattr(frame, "tag_v2", {})
            depth = head[-1] if head.startswith(PNG_SIGNATURE) else tags.get(BITS_PER_SAMPLE, 8)
            if np.max(depth) > 8 and len(frame.getbands()) > 1:
                raise ValueError("Pillow keeps only 8 bits of each colour")
            yield from array_parts(f"{place}.pixels", np.asarray(frame))
            yield text(f"{place}.mode", f"{frame.mode} {frame.getpalette() or ''}")
            about = {str(k): v for k, v in frame.info.items() if not TIME_KEY.fullmatch(str(k))}
            about |= {str(tag): tags[tag] for tag in tags.keys() - UNSTEADY_TIFF_TAGS}
            yield from attribute_parts(place, about.items())


def tiff(path: str, scratch: str) -> Iterator[Elements]:
    if importlib.util.find_spec("tifffile") is None:
        yield from picture(path, scratch)
        return
    import tifffile

    with tifffile.TiffFile(path) as file:
        for number, series in enumerate(file.series):
            for depth, level in enumerate(series.levels):
                place = f".series[{number}]" + f".levels[{depth}]" * bool(depth)
                yield from array_parts(place, level.asarray(out=f"memmap:{scratch}"))
        for number, page in enumerate(file.pages):
            tags = [tag for tag in page.aspage().tags if tag.code not in UNSTEADY_TIFF_TAGS]
            yield from attribute_parts(f".pages[{number}]", ((t.name, t.value) for t in tags))
