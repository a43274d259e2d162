"""A kernel's inputs at one preset, and what the original makes of them.

Both are made once and saved, since at the large presets they take longer than the race.
"""

import json
import pickle
import sys
import time
import zlib
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.npbench_runner.suite import Kernel, load_kernels
from workbench.guest.compare.tolerance import PRECISIONS, chunks, scale_of

INPUTS_FILE = "inputs.pickle"
ANSWER_FILE = "answer.pickle"
FIRST_CALL_FILE = "first_call.json"


@dataclass(frozen=True)
class FirstCall:
    seconds: float  # beside other originals
    written: list[int]  # the arguments that it changes

    @classmethod
    def read(cls, folder: Path) -> "FirstCall":
        return cls(**json.loads((folder / FIRST_CALL_FILE).read_text()))


def save_reference(kernel: Kernel, preset: str, folder: Path) -> None:
    _save(data := kernel.data(preset), folder / INPUTS_FILE)
    arguments, function = kernel.arguments(data), kernel.original()
    before, start = [*map(_checksum, arguments)], time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    # NPBench's own list misses some, and its inputs hide the change to others.
    written = [
        index
        for index, name in enumerate(kernel.info["input_args"])
        if name in kernel.info["output_args"] or before[index] != _checksum(arguments[index])
    ]
    _save(answer(result, arguments, written), folder / ANSWER_FILE)
    (folder / FIRST_CALL_FILE).write_text(json.dumps(vars(FirstCall(seconds, written))))


def _checksum(value: object) -> int:
    return zlib.crc32(value.ravel("K").view(np.uint8).data) if isinstance(value, np.ndarray) else 0


def is_chaotic(kernel: Kernel, inputs: Sequence[Any], folder: Path) -> bool:
    """Whether the original's own answer differs once its inputs' last bits do."""
    nudged = [
        np.nextafter(value, np.inf) if np.ndim(value) and value.dtype.kind == "f" else copy(value)
        for value in inputs
    ]
    found = answer(kernel.original()(*nudged), nudged, FirstCall.read(folder).written)
    return not agrees(found, load(folder / ANSWER_FILE))


def returned(result: object) -> list[Any]:
    if result is None:
        return []
    return list(result) if isinstance(result, tuple | list) else [result]


def answer(result: object, arguments: Sequence[Any], written: Sequence[int]) -> list[Any]:
    return returned(result) + [arguments[index] for index in written]


def agrees(found: Sequence[Any], expected: Sequence[Any]) -> bool:
    return len(found) == len(expected) and all(map(_close, found, expected))


def _close(found: Any, expected: Any) -> bool:
    found, expected = np.ravel(found), np.ravel(expected)
    if found.size != expected.size or expected.dtype.kind not in "fc":
        return np.array_equal(found, expected)
    limit = PRECISIONS[expected.real.itemsize].limit * scale_of(expected)  # a check's utmost
    return all(
        np.array_equal(found[b], expected[b])
        or np.allclose(found[b], expected[b], rtol=0, atol=limit, equal_nan=True)
        for b in chunks(expected.size)
    )


def load(path: Path) -> Any:
    with open(path, "rb") as file:
        return pickle.load(file)


def _save(value: object, path: Path) -> None:
    unfinished = path.with_suffix(".unfinished")
    with open(unfinished, "wb") as file:
        pickle.dump(value, file, protocol=5)
    unfinished.rename(path)


def main(checkout: str, name: str, preset: str, folder: str) -> None:
    save_reference(load_kernels(Path(checkout))[name], preset, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
