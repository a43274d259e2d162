import ast
import sys
from dataclasses import replace

import numpy as np
import pytest

from ports.bundle import standalone
from ports.port import TENSOR_CORES_RULE, Declined, Port
from ports.registry import LIBRARIES, generate
from tests.support.cupy_ports import Switch, call_port
from tests.support.porting import facts_for, load_module
from tests.support.timing import captured_job
from workbench.check.candidates import save_port
from workbench.check.comparison import compare
from workbench.check.examination import examine
from workbench.check.job import Candidate
from workbench.check.tensor_cores import with_way_to_accept
from workbench.check.timing.budget import Budget
from workbench.record.check import NOT_CHECKED, Check
from workbench.record.store import Run

NAMES = [name for name in LIBRARIES if name.endswith(("-tf32", "-half"))]
LAYER = """
    import numpy as np

    def work(x, w):
        return np.maximum(x @ w, 0) + 1

    def no_product(x, w):
        return x * w + 1

    if __name__ == "__main__":
        work(*np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32))
"""
ROUNDS_ITS_OPERANDS = """import numpy as np

def fast(x, w):
    x, w = (each.astype(np.float16).astype(each.dtype) for each in (x, w))
    return np.maximum(x @ w, 0) + 1
"""


def ported(tmp_path, library, function="work", dtype=np.float32):
    module = load_module(tmp_path / "layer.py", LAYER)
    matrix = np.ones((256, 256), dtype)
    return generate(library, *facts_for(getattr(module, function), (matrix, matrix.copy())))


@pytest.mark.parametrize("library", NAMES)
def test_only_its_products_differ_from_the_plain_port(tmp_path, library):
    plain, precision = library.split("-")
    port = ported(tmp_path, library)
    added = set(port.body.splitlines()) - set(ported(tmp_path, plain).body.splitlines())
    helper = {"tf32": "tf32_products", "half": "half_product"}[precision]
    added.discard("import operator")
    assert len(added) == 2 and all(helper in line for line in added)
    assert f"def {helper}(" in ast.unparse(ast.parse(standalone(port.body)))
    assert TENSOR_CORES_RULE in port.rules and not LIBRARIES[library].raced


@pytest.mark.parametrize("library", ["cupy-tf32", "cuda-half"])
@pytest.mark.parametrize("nothing", [{"dtype": np.float64}, {"function": "no_product"}])
def test_it_is_declined_without_a_float32_product(tmp_path, library, nothing):
    with pytest.raises(Declined, match="no float32 matrix product"):
        ported(tmp_path, library, **nothing)


def test_the_error_is_stated_and_passes_only_once_it_is_accepted(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.check.examination.measure", lambda *arguments: None)
    (tmp_path / "project").mkdir()
    job, run = captured_job(tmp_path / "project", LAYER), Run.create(tmp_path / "run")
    port = Port("cupy-half", ROUNDS_ITS_OPERANDS, "fast", ("x", "w"), rules=(TENSOR_CORES_RULE,))
    region = job.capture.facts.region
    draft = Check("app.py:4", port.library, region, NOT_CHECKED, port, save_port(run, region, port))
    candidate = Candidate(port, run.path(draft.source))

    draft = replace(draft, comparison=compare(job, candidate))
    rejected = with_way_to_accept(examine(run, job, draft, candidate, Budget(0), 1.0))
    assert rejected.comparison.correct is False
    assert "result is off by up to 0.0" in rejected.comparison.rules[-1]
    atol = float(rejected.judgement.next_step.split("--atol ")[1].split("`")[0])

    job = replace(job, options=replace(job.options, atol=atol))
    draft = replace(draft, comparison=compare(job, candidate))
    accepted = examine(run, job, draft, candidate, Budget(0), 1.0).comparison
    assert accepted.correct
    assert accepted.rules[-1].startswith(rejected.comparison.rules[-1] + " You accepted that")


@pytest.mark.gpu
@pytest.mark.parametrize("library", NAMES)
def test_only_the_port_loses_precision(tmp_path, library):
    import cupy as cp

    port = ported(tmp_path, library)
    module = load_module(tmp_path / "fast.py", standalone(port.body))
    x, w = np.random.default_rng(0).normal(size=(2, 1024, 1024)).astype(np.float32)
    before = (cp.asarray(x) @ cp.asarray(w)).get()
    scope = {"x": x, "w": w, "np": np}
    result = call_port(port, module, Switch(scope), scope)
    assert 2e-3 < np.abs(result - sys.modules["layer"].work(x, w)).max() < 0.2
    assert np.array_equal(before, (cp.asarray(x) @ cp.asarray(w)).get())


@pytest.mark.gpu
@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_a_half_product_takes_any_shape_layout_and_magnitude(scale):
    import cupy as cp

    from ports.runtime.tensor_cores import half_product

    random = np.random.default_rng(0)
    a = (scale * random.normal(size=(70, 33))).astype(np.float32)
    b = random.normal(size=(51, 33)).astype(np.float32)
    product = half_product(cp.asarray(a), cp.asarray(b).T).get()
    assert product.dtype == np.float32
    assert 1e-5 < np.abs(product - a @ b.T).max() / scale < 0.02
