"""How the time to generate a port grows with the size of the code.

    python -m benchmarks.compile_time loops helpers --sizes 8 16 32

Each program can be made at any size n. Doubling n should double the CPU time.
"""

import argparse
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np

from ports import registry
from ports.facts import Call, RegionFacts, Value
from ports.port import Declined
from ports.source.project import Project
from ports.source.regions import region_at
from workbench.guest.facts import describe_scope, outer_values

_HEAD = """\
import numpy as np

def clipped(v):
    if v < 0:
        return 0
    return v

def f0(v):
    return v * 0.5
"""
_EACH = "for i in range(len(x)):"
_STEPS = "for step in range(3):"
_SMALL_LOOP = f"s# = 0\n{_EACH}\n    s# += x[i] * #\nout[0] += s#"


def _hot(n: int, piece: str, around: str = "", before: str = "", after: str = "") -> str:
    """`piece` n times, with its number for each `#`, inside the statement `around` if any."""

    def repeated(text: str) -> list[str]:
        return [line for k in range(n) for line in text.replace("#", str(k)).splitlines()]

    inner = [around, *(f"    {line}" for line in repeated(piece))] if around else repeated(piece)
    lines = ["out = np.zeros(len(x))", *repeated(before), *inner, *repeated(after), "return out"]
    return "def hot(x, state):\n" + "".join(f"    {line}\n" for line in lines)


def _helpers(n: int, body: str) -> str:
    chain = (f"def f{k + 1}(v):\n    {body.replace('#', str(k))}\n" for k in range(n))
    return "".join(chain) + _hot(1, f"out[i] = f{n}(x[i])", _EACH)


def _straight(n: int) -> str:
    steps = "".join(f"t = t * 0.99 + {k % 7}.5 * x[i]\n" for k in range(n))
    return _hot(1, f"t = x[i]\n{steps}out[i] = t", _EACH)


PROGRAMS: dict[str, Callable[[int], str]] = {
    "straight": _straight,
    "stores": lambda n: _hot(n, "out[i] += x[i] * #", _EACH),
    "columns": lambda n: _hot(n, "state.table[i, #] = x[i] * #", _EACH),
    "loops": lambda n: _hot(n, _SMALL_LOOP),
    "loops-in-a-loop": lambda n: _hot(n, _SMALL_LOOP, _STEPS),
    "sums": lambda n: _hot(n, "s# += x[i] * #", _EACH, "s# = 0", "out[0] += s#"),
    "branches": lambda n: _hot(n, "if x[i] > #:\n t = 1\nelse:\n t = x[i]\nout[i] += t", _EACH),
    "early-returns": lambda n: _hot(n, "out[i] += clipped(x[i] - #)", _EACH),
    "attributes": lambda n: _hot(n, "state.a# += x[i]", _EACH),
    "lists": lambda n: _hot(n, f"y# = [0] * len(x)\n{_EACH}\n    y#[i] = x[i]\nout[0] += y#[1]"),
    "choices": lambda n: _hot(n, "out += x if x[0] > # else -x"),
    "arrays": lambda n: _hot(n, "t# = np.sin(out) + # * x\nout = t# * 0.5"),
    "stencils": lambda n: _hot(n, "out[1:-1] += # * (x[2:] - x[:-2])", _STEPS),
    "helpers": lambda n: _helpers(n, "return f#(v) + 1.0"),
    "helpers-twice": lambda n: _helpers(n, "return f#(v) + f#(-v)"),
}


def captured(name: str, n: int, folder: Path) -> tuple[Project, RegionFacts]:
    path = folder / "app.py"
    path.write_text(_HEAD + PROGRAMS[name](n))
    module = runpy.run_path(str(path))
    state = SimpleNamespace(table=np.empty((100_000, n)), **{f"a{k}": 0 for k in range(n)})
    scope = outer_values(module["hot"]) | {"x": np.zeros(100_000), "state": state}
    project = Project({path.name: path.read_text()}.get)
    region = region_at(project, path.name, module["hot"].__code__.co_firstlineno)
    call = Call(msgspec.convert(describe_scope(scope, str(folder)), dict[str, Value]))
    return project, RegionFacts(region, (call,), 1, True)


def measured(name: str, n: int, target: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        project, facts = captured(name, n, Path(folder))
    start, outcome = time.process_time(), ""
    try:
        registry.generate(target, project, facts)
    except Declined:
        outcome = " declined"
    return f"{time.process_time() - start:.2f} s{outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=[*PROGRAMS], help=", ".join(PROGRAMS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--targets", nargs="+", default=["cuda", "cpu", "cupy"])
    args = parser.parse_args()
    print(" " * 22, *(f"{f'n = {n}':17}" for n in args.sizes))
    for target in args.targets:
        measured("arrays", 1, target)  # imports the generator
        for name in args.programs:
            times = (f"{measured(name, n, target):17}" for n in args.sizes)
            print(f"{name:16} {target:5}", *times, flush=True)


if __name__ == "__main__":
    main()
