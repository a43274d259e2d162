"""cuCIM, KvikIO, RAFT and top-k selection, each taking its calls in the CuPy port."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from ports.bundle import standalone
from ports.port import Declined
from ports.registry import generate
from tests.support.porting import facts_for

IMAGE = np.ones((64, 64), np.float32)
PRELUDE = """
import numpy as np
import scipy.sparse.linalg as sla
from skimage import filters, segmentation
"""
MUST_PORT = [
    ("cucim", "filters.sobel(x) > 0.5", IMAGE, "(cu_filters.sobel", "cucim"),
    ("kvikio", "np.load(x).sum(axis=0)", "frames.npy", "(read_npy", "kvikio"),
    ("kvikio", "np.frombuffer(open(x, 'rb').read(64), 'i2') * 2", "a.bin", "(read_raw", "kvikio"),
    ("kvikio", "np.frombuffer(x.read_bytes(), 'f4').std()", Path("a.bin"), "(read_raw", "kvikio"),
    (
        "raft",
        "sla.eigsh(x, k=2)[0]",
        scipy.sparse.eye(9, format="csr"),
        "(raft_eigsh",
        "pylibraft",
    ),
    ("cupy", "np.argpartition(x, 3, axis=1)[:, :3]", IMAGE, "(argpartition_rows", "cupy"),
]


def port_of(define, library, expression, argument):
    hot = define(f"{PRELUDE}def hot(x):\n    return {expression}\n").hot
    return generate(library, *facts_for(hot, (argument,)))


@pytest.mark.parametrize(("library", "expression", "argument", "call", "module"), MUST_PORT)
def test_the_library_takes_its_call(define, library, expression, argument, call, module):
    port = port_of(define, library, expression, argument)
    assert call in port.body
    assert (port.library, port.requires[0]) == (library, module)
    compile(standalone(port.body), "port.py", "exec")


def test_what_cucim_lacks_stays_on_the_host(define):
    port = port_of(define, "cucim", "segmentation.watershed(filters.sobel(x))", IMAGE)
    assert "sobel: OnGpu(" in port.body and "watershed: OnGpu(" not in port.body
    assert "host" in {note.kind for note in port.notes}


@pytest.mark.parametrize("library", ["cucim", "kvikio", "raft"])
def test_a_plain_cupy_port_is_not_passed_off_as_the_librarys(define, library):
    with pytest.raises(Declined, match=r"none|does not call"):
        port_of(define, library, "np.sqrt(x).sum(axis=0)", IMAGE)


def test_a_file_read_in_chunks_goes_through_kvikio(define):
    source = """
def hot(path):
    total = 0.0
    with open(path, "rb") as file:
        while True:
            raw = file.read(1 << 24)
            if not raw:
                return total
            total += np.frombuffer(raw, dtype="<i2").std()
"""
    body = generate("kvikio", *facts_for(define(PRELUDE + source).hot, ("a.bin",))).body
    assert "raw = gpu.value(gpu(np).fromfile(file" in body and "if not gpu(len)(raw)" in body


def test_raft_declines_a_shifted_problem(define):
    with pytest.raises(Declined, match="no `M` or `sigma`"):
        port_of(define, "raft", "sla.eigsh(x, k=2, sigma=0)[0]", scipy.sparse.eye(9, format="csr"))
