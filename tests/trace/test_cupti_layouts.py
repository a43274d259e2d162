"""Our record layouts against the headers of the CUPTI that is installed.

To try other releases too, list their `include` folders in CUPTI_HEADERS, separated by colons.
"""

import ctypes
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from workbench.guest import cuda_driver
from workbench.guest.cupti import layouts
from workbench.guest.cupti.tables import device_tables
from workbench.guest.timing.peaks import multiply_add_ptx
from workbench.guest.trace import calls


def installed(pattern):
    return [path for entry in sys.path for path in Path(entry).glob(f"nvidia/*/{pattern}")]


HEADERS = [path.parent for path in installed("include/cupti_activity.h")]
HEADERS += map(Path, filter(None, os.environ.get("CUPTI_HEADERS", "").split(":")))


def newest_version(c_type, folder):
    """The one that this release delivers."""
    text = "".join(
        (folder / name).read_text() for name in ("cupti_activity.h", "cupti_callbacks.h")
    )
    return c_type + max(re.findall(rf"}}\s*{c_type}(\d*);", text), key=lambda n: int(n or 0))


def claims(folder):
    yield from (f"{name} == {value}" for name, value in layouts.CONSTANTS.items())
    yield from (f"{name} == {value}" for name, value in layouts.ACTIVITY_KINDS.values())
    for layout in (*layouts.ACTIVITY_KINDS, layouts.CALLBACK, layouts.MIGRATION_COUNTER):
        c_type = newest_version(layout.c_type, folder)
        for name, offset, code in layout.fields.values():
            yield f"offsetof({c_type}, {name}) == {offset}"
            yield f"sizeof((({c_type}*)0)->{name}) == {struct.calcsize(code)}"
    for name, attribute in cuda_driver.LIMITS.values():
        yield f"CU_DEVICE_ATTRIBUTE_{name} == {attribute}"


def compile_claims(folder, statements, tmp_path):
    # The runtime's types come in other wheels, and these records use none of them.
    (tmp_path / "builtin_types.h").touch()
    source = "#include <stddef.h>\n#include <cupti_activity.h>\n"
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in statements)
    includes = [tmp_path, folder, *(path.parent for path in installed("include/cuda.h"))]
    command = ["cc", "-fsyntax-only", "-xc", "-", *(f"-I{path}" for path in includes)]
    return subprocess.run(command, input=source, capture_output=True, text=True)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("folder", HEADERS, ids=str)
def test_layouts_and_constants_match_the_headers(folder, tmp_path):
    result = compile_claims(folder, claims(folder), tmp_path)
    assert result.returncode == 0, result.stderr
    wrong = f"offsetof({newest_version(layouts.KERNEL.c_type, folder)}, start) == 8"
    assert wrong in compile_claims(folder, [wrong], tmp_path).stderr


def test_a_record_becomes_a_row_with_its_readable_name():
    name = ctypes.create_string_buffer(b"_Z5scalePdi")
    values = dict.fromkeys(layouts.KERNEL.fields, 2)
    values |= {"start": 10, "end": 30, "stream": 7, "registers": 40, "correlation": 5, "graph": 0}
    values["name"] = ctypes.addressof(name)
    record = bytearray(layouts.KERNEL.size)
    for field, (_, offset, code) in layouts.KERNEL.fields.items():
        struct.pack_into(code, record, offset, values[field])
    rows = {
        layouts.KERNEL: [layouts.KERNEL.unpack_from(record)],
        layouts.COPY: [],
        layouts.FILL: [],
        layouts.MIGRATION: [(layouts.PAGES_TO_HOST, 4096, 11, 12)],
    }
    tables = device_tables(rows)
    assert tables.shapes == [("scale(double*, int)", "_Z5scalePdi", 8, 8, 40, 4)]
    assert tables.launches == [(10, 30, 7, 5, 0, False)]
    assert tables.migrations == [(11, 12, False, 4096)]


def test_fingerprints_tell_contents_apart_and_ignore_zeros():
    def of(content):
        buffer = ctypes.create_string_buffer(content, len(content))
        return calls.fingerprint(ctypes.addressof(buffer), len(content))

    assert of(b"ab" * 5000) == of(b"ab" * 5000) != of(b"ac" * 5000)
    assert of(bytes(10000)) == of(b"ab") == 0


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_the_kernel_that_measures_the_peak_assembles(precision):
    nvjitlink = pytest.importorskip("cuda.bindings.nvjitlink")
    ptx = multiply_add_ptx(precision).encode()
    linker = nvjitlink.create(1, ["-arch=sm_90"])
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), "peak")
    nvjitlink.complete(linker)
    assert nvjitlink.get_linked_cubin_size(linker) > 0
