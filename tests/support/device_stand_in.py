"""A GPU target for machines with none: kernels are plain Python, on the stand-in's arrays.

    python -m tests.support.device_stand_in app.py ARGUMENTS...

runs a patched program on it, and leaves the bytes that travelled in the file $TRAFFIC_FILE.
"""

import atexit
import dataclasses
import json
import os
import runpy
import sys
from pathlib import Path

from ports import ir
from ports.emit import target
from ports.emit.cpu import CpuTarget
from ports.ir import folds, walk
from ports.libraries import arrays
from ports.outline import generate
from ports.schedule.device import GPU
from ports.schedule.passes import Pass
from tests.support import cupy_stand_in


def _as_store(statement):
    if not isinstance(statement, ir.Atomic):
        return (statement,)
    place = ir.Load(statement.buffer, statement.index)
    value = folds.fold(statement.op, place, statement.value)
    return (ir.Store(place.buffer, place.index, value, origin=statement.origin),)


class StandInTarget(CpuTarget):
    on_gpu = True
    requires = ()
    threads = (
        Pass("no-atomics", lambda _, block: walk.map_statements(block, _as_store)),
        *CpuTarget.threads,
    )

    def preamble(self):
        return ""

    def print_kernel(self, kernel, width):
        printed = super().print_kernel(kernel, width)
        self.imports.lines.add("from tests.support.device_stand_in import launched")
        plain = printed.definition.replace("@cpu_kernel\n", "")
        return type(printed)(plain, f"launched({printed.function})", printed.arguments)


def streaming_any_size(monkeypatch, on_stand_in=True):
    """Ports that split can stream, however small their captured arrays."""
    device = dataclasses.replace(GPU, stream_from=0)
    for module in (arrays, target):
        monkeypatch.setattr(module, "GPU", device)
    if on_stand_in:
        monkeypatch.setattr(arrays, "CudaTarget", StandInTarget)
        monkeypatch.setitem(generate.TARGETS, "cuda", StandInTarget)


def launched(kernel):
    def on_values(*args):
        assert not any(type(arg) is cupy_stand_in.np.ndarray for arg in args)
        if kernel.__name__ == "run_chunks":
            return on_chunks(*args)
        return kernel(*(arg.values if type(arg) is cupy_stand_in.ndarray else arg for arg in args))

    def on_chunks(chunked, _, chunks, *args):
        for chunk in range(chunks):
            launched(chunked)(chunk, chunks, *args)

    return on_values


if __name__ == "__main__":
    cupy_stand_in.install_for_good()
    report = Path(os.environ["TRAFFIC_FILE"])
    atexit.register(lambda: report.write_text(json.dumps(cupy_stand_in.traffic)))
    del sys.argv[0]
    sys.path.insert(0, os.getcwd())
    runpy.run_path(sys.argv[0], run_name="__main__")
