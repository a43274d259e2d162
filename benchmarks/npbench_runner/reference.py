"""A kernel's inputs at one preset, and what the original makes of them.

Both are made once and saved, since at the large presets they take longer than the race.
"""

import copy
import json
import pickle
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.npbench_runner.suite import Kernel, import_file, load_kernels
from workbench.guest.compare.tolerance import PRECISIONS, chunks, scale_of

INPUTS_FILE = "inputs.pickle"
ANSWER_FILE = "answer.pickle"
FIRST_CALL_FILE = "first_call.json"


@dataclass(frozen=True)
class FirstCall:
    seconds: float
    used_threads: bool
    written: list[int]  # the arguments that it changes

    @classmethod
    def read(cls, folder: Path) -> "FirstCall":
        return cls(**json.loads((folder / FIRST_CALL_FILE).read_text()))


def save_inputs(kernel: Kernel, preset: str, folder: Path) -> None:
    _save(kernel.data(preset), folder / INPUTS_FILE)


def save_answer(kernel: Kernel, folder: Path) -> None:
    before = kernel.arguments(load(folder / INPUTS_FILE))
    arguments = copy.deepcopy(before)
    function = import_file(kernel.implementation("numpy"))[kernel.function]
    start, others_start = time.perf_counter(), _other_threads_s()
    result = function(*arguments)
    seconds, others_s = time.perf_counter() - start, _other_threads_s() - others_start
    # NPBench's own list misses some, and its inputs hide the change to others.
    written = [
        index
        for index, name in enumerate(kernel.info["input_args"])
        if name in kernel.info["output_args"] or not np.array_equal(before[index], arguments[index])
    ]
    _save(answer(result, arguments, written), folder / ANSWER_FILE)
    call = FirstCall(seconds, others_s > 0.1 * seconds, written)
    (folder / FIRST_CALL_FILE).write_text(json.dumps(vars(call)))


def _other_threads_s() -> float:
    return time.process_time() - time.thread_time()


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


def main(step: str, checkout: str, name: str, preset: str, folder: str) -> None:
    kernel = load_kernels(Path(checkout))[name]
    if step == "inputs":
        save_inputs(kernel, preset, Path(folder))
    else:
        save_answer(kernel, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
