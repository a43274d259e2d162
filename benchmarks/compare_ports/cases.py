"""The regions whose ports are compared, each saved as its source files and captured facts."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.compare_ports.first_call import save_case
from benchmarks.npbench_runner.suite import Kernel, load_kernels

ROOT = Path(__file__).parents[2]
RANDOM_PROGRAMS = 20  # of each kind

Capture = Callable[[Path, Path], None]  # is given the file to write, and an empty folder


def captured_cases(
    folder: Path, patterns: list[str], npbench: Path | None, preset: str
) -> dict[str, Path]:
    """The file of each case whose name holds one of `patterns`, captured unless it is there."""
    cases = [*_programs(), *_examples(), *(_npbench(npbench, preset) if npbench else ())]
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, capture in cases:
            if any(fnmatch(name, f"*{pattern}*") for pattern in patterns):
                file = files[name] = folder / f"{name.replace('/', '.')}.json"
                if not file.exists():
                    print(f"capturing {name}", file=sys.stderr)
                    with tempfile.TemporaryDirectory() as scratch:
                        capture(file, Path(scratch))
    return files


def _programs() -> Iterator[tuple[str, Capture]]:
    cases = ROOT / "tests" / "cases"
    for entry in json.loads((cases / "work" / "index.json").read_text()):
        words = [entry["hot_file"], entry["hot_function"], *entry["command"]]
        yield f"work/{entry['name']}", partial(_from_copy, cases / "work", words)
    for path in sorted(cases.glob("traps/*.py")):
        yield f"traps/{path.stem}", partial(_from_copy, path.parent, [path.name, "work", path.name])
    for path in sorted(cases.glob("pairs/*/app.py")):
        words = [path.name, "work", path.name]
        yield f"pairs/{path.parent.name}", partial(_from_copy, path.parent, words)


def _npbench(checkout: Path, preset: str) -> Iterator[tuple[str, Capture]]:
    def capture(kernel: Kernel, file: Path, scratch: Path) -> None:
        program = kernel.stage(preset, scratch)
        _run(file, scratch, [kernel.implementation("numpy").name, kernel.function, program.name])

    for name, kernel in load_kernels(checkout).items():
        yield f"npbench/{name}-{preset}", partial(capture, kernel)


def _from_copy(project: Path, words: list[str], file: Path, scratch: Path) -> None:
    shutil.copytree(project, scratch, dirs_exist_ok=True)
    _run(file, scratch, words)


def _run(file: Path, project: Path, words: list[str]) -> None:
    command = [sys.executable, "-m", "benchmarks.compare_ports.first_call", str(file), *words]
    env = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(project), "OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=project, env=env, stdout=subprocess.DEVNULL)
    if not file.exists():
        raise SystemExit(f"{file.stem}: the program ended without reaching {words[1]}")


def _examples() -> Iterator[tuple[str, Capture]]:
    """The functions in `tests/support`, which is not type-checked and so is imported by name."""
    porting, kernels, everyday, loops, aliases = (
        import_module(f"tests.support.{name}")
        for name in (
            "porting", "kernel_programs", "everyday_programs", "kernel_random", "kernel_aliases",
        )
    )  # fmt: skip

    def save(function: Any, arguments: tuple[object, ...], file: Path) -> None:
        project = Path(function.__code__.co_filename).parent
        save_case(file, project, porting.facts_for(function, arguments)[1])

    def example(function: Any, make: Any, size: list[int], file: Path, scratch: Path) -> None:
        save(function, make(np.random.default_rng(2), *size), file)

    def random_loops(seed: int, file: Path, scratch: Path) -> None:
        save(loops.random_function(scratch, seed), loops.arguments(seed, 5), file)

    def random_aliases(seed: int, file: Path, scratch: Path) -> None:
        save(aliases.aliasing_function(scratch, seed), (np.ones((4, 3)),), file)

    for name, (function, make, _) in kernels.EXAMPLES.items():
        yield f"kernels/{name}", partial(example, function, make, [6])
    for group in (everyday.PARALLEL, everyday.IN_ORDER, everyday.DECLINED):
        for name, (function, make, _) in group.items():
            yield f"everyday/{name}", partial(example, function, make, [])
    for seed in range(RANDOM_PROGRAMS):
        yield f"random/loops_{seed}", partial(random_loops, seed)
        yield f"random/aliases_{seed}", partial(random_aliases, seed)
