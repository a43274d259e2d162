"""Mask captured calls so that they can still be replayed.

Each secret gives way to random letters, as many as it has bytes. So a pickle stays valid without
being loaded, and secrets that were equal, such as a dict's key and the port's guard, still are.
"""

import mmap
import random
import string
from functools import cache
from pathlib import Path

import msgspec

from workbench.guest.capture.pickling import PICKLER_FOLDER
from workbench.record.sharing.mask import Mask
from workbench.record.store import Run, encode_record


def mask_export(run: Run, copy: Run) -> bool:
    """Mask a copy of some of the run's files, and give it the run's info. False: all were clean."""
    mask = Mask(run, cache(_letters_for))
    files = [path for path in copy.folder.rglob("*") if path.is_file() and path.stat().st_size]
    changed = [_mask_file(path, mask) for path in files if path.parent.name != PICKLER_FOLDER]
    for path in sorted(copy.folder.rglob("*"), reverse=True):  # a call's files go by their names
        if (name := mask.text(path.name)) != path.name:
            path.rename(path.with_name(name))
    copy.save_info(Mask(run).record(run.info()))
    return any(changed)


def _letters_for(secret: str) -> str:
    size = len(secret.encode(errors="surrogateescape"))
    return "".join(random.SystemRandom().choices(string.ascii_lowercase, k=size))


def _mask_file(path: Path, mask: Mask) -> bool:
    if path.suffix == ".py":
        before = path.read_bytes()
        path.write_bytes(after := mask.source_file(before))
        return after != before
    if path.suffix == ".json" and path.parent.name == "checks":
        check = msgspec.json.decode(path.read_bytes())
        path.write_bytes(encode_record(mask.record(check)))
        return False
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        edits = list(mask.binary(content))
        for start, masked in edits:
            content[start : start + len(masked)] = masked
    return bool(edits)
