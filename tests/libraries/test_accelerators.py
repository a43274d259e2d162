"""The launchers of the accelerator modes, and their account of what fell back."""

import json
import logging
import os
import subprocess
import sys
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace

import networkx
import pytest

from ports.bundle import standalone
from ports.registry import generate
from ports.runtime.accelerators import accelerate_networkx, accelerate_polars, accelerate_sklearn
from ports.runtime.fallback_log import FallbackLog
from tests.support.porting import facts_for

LEARNING = """
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
def hot(x):
    return make_pipeline(StandardScaler(), GradientBoostingClassifier()).fit(x, [0, 1])
"""
GROUPING = """
def hot():
    import pandas
    return pandas.DataFrame({"a": [1, 1]}).apply(lambda row: open(__file__).name, axis=1)
"""


def test_fallbacks_are_listed_by_the_users_line(define):
    app = define("def hot(log):\n    log.ran_on_gpu()\n    log.ran_on_cpu('SVC.fit', 'a\\nb')\n")
    log = FallbackLog("user_program.py")
    log.ran_on_cpu("setup", "not under the user's code")
    app.hot(log)
    app.hot(log)
    assert log.lines() == ["user_program.py:3: SVC.fit ran on the CPU (a)"]


def test_a_run_that_never_reached_the_gpu_says_so():
    assert FallbackLog("app.py").lines() == ["Nothing ran on the GPU"]


def test_an_estimator_that_cuml_passes_over_in_silence_is_a_fallback(define, ported):
    launcher = ported("cuml", define(LEARNING).hot, [[0], [1]])
    assert launcher.port.mode == "accelerator"
    silent = "user_program.py:6: GradientBoostingClassifier stays on the CPU: cuml.accel lacks it"
    assert launcher.module.fallbacks() == ["Nothing ran on the GPU", silent]


class PagerankOnly:
    """A NetworkX back end, which the real dispatcher calls and logs."""

    convert_from_nx = staticmethod(lambda graph, **options: graph.copy())
    can_run = should_run = staticmethod(lambda name, args, options: True)
    pagerank = staticmethod(lambda graph, *args, **options: dict(graph.degree(weight="weight")))


@pytest.fixture
def log(monkeypatch, request):
    """Of NetworkX's launcher, with that back end in nx-cugraph's place."""
    backends = networkx.utils.backends
    monkeypatch.setitem(backends.backends, "cugraph", None)
    monkeypatch.setitem(backends._loaded_backends, "cugraph", PagerankOnly)
    monkeypatch.setitem(backends.backend_info, "cugraph", {"functions": {"pagerank": {}}})
    log, logger = FallbackLog("user_program.py"), logging.getLogger(backends.__name__)
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    request.addfinalizer(lambda: logger.setLevel(logging.NOTSET))
    dispatcher = backends._dispatchable  # it chose its `__call__` when there was no back end
    monkeypatch.setattr(dispatcher, "__call__", dispatcher._call_if_any_backends_installed)
    with networkx.config(fallback_to_nx=False), networkx.config.backend_priority(algos=[]):
        accelerate_networkx(log)
        yield log


def test_networkxs_dispatch_log_is_understood(define, log):
    app = define("def hot(nx, graph):\n    nx.pagerank(graph)\n    nx.triangles(graph)\n")
    app.hot(networkx, networkx.path_graph(3))
    expected = "user_program.py:3: triangles ran on the CPU (nx-cugraph does not implement it)"
    assert log.lines() == [expected]
    assert log.remarks["conversion"].startswith("Converting the graph took")


def test_a_weight_that_changes_in_place_reaches_the_back_end(log):
    graph = networkx.Graph([(0, 1, {"weight": 1})])
    assert networkx.pagerank(graph) == {0: 1, 1: 1}
    graph[0][1]["weight"] += 10
    assert networkx.pagerank(graph) == {0: 11, 1: 11}


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("cudf"), reason="needs cuDF")
def test_cudf_pandas_reports_a_row_function_that_it_cannot_compile(define, tmp_path):
    port = generate("cudf", *facts_for(define(GROUPING).hot, ()))
    (tmp_path / "launcher.py").write_text(standalone(port.body))
    script = (
        "import json, os, launcher; launcher.install(); import user_program; user_program.hot(); "
        "print(json.dumps([os.environ['CUDF_PANDAS_RMM_MODE'], *launcher.fallbacks()]))"
    )
    memory, *fallbacks = json.loads(
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    )
    assert "managed" not in memory
    assert any(line.startswith("user_program.py:4: DataFrame.apply ran on") for line in fallbacks)


QUERIES = """
import polars as pl
def hot(frame):
    total = frame.lazy().select(pl.col("a").sum()).collect()
    ordered = frame.lazy().sort("a").collect()
    return total.item(), ordered["a"].to_list(), frame.sort("a").height
"""


def test_polars_offers_each_lazy_query_to_its_gpu_engine(define, monkeypatch):
    """The real Polars, with a stand-in for cudf-polars that refuses the second query."""
    polars = pytest.importorskip("polars")
    offers = []

    def execute_with_cudf(plan, *timer, config):
        offers.append(plan)
        if len(offers) == 2 and config.config["raise_on_fail"]:
            raise NotImplementedError("Not possible.\nThe errors were:\n- ValueError: sort", [])

    engine = ModuleType("cudf_polars")
    engine.execute_with_cudf = execute_with_cudf
    monkeypatch.setitem(sys.modules, "cudf_polars", engine)
    monkeypatch.setenv("POLARS_GPU_ENABLE_CUDA_MANAGED_MEMORY", "1")
    log = FallbackLog("user_program.py")
    with polars.Config():
        accelerate_polars(log)
        assert define(QUERIES).hot(polars.DataFrame({"a": [2, 1]})) == (3, [1, 2], 2)
    assert len(offers) == 2 and os.environ["POLARS_GPU_ENABLE_CUDA_MANAGED_MEMORY"] == "0"
    assert log.lines() == ["user_program.py:5: a query ran on the CPU (ValueError: sort)"]


def test_cumls_warning_about_versions_is_shown_but_not_on_stdout(monkeypatch, capsys):
    """cuML 26.10 prints it from `install`, through its logger's `_log`."""
    logger = SimpleNamespace(_log=print)

    def install(disable_uvm, log_level):
        if log_level != "error":
            logger._log("Warning: was tested with scikit-learn<=1.9.1")

    accel = SimpleNamespace(enabled=bool, install=install)
    accel.core = SimpleNamespace(logger=logger)
    accel.profilers = SimpleNamespace(Callback=object, _CALLBACKS=[])
    monkeypatch.setitem(sys.modules, "cuml", SimpleNamespace(accel=accel))
    monkeypatch.setitem(sys.modules, "cuml.accel", accel)
    monkeypatch.setenv("CUML_ACCEL_ENABLED", "")
    accelerate_sklearn(log := SimpleNamespace(remarks={}))
    printed = capsys.readouterr()
    assert not printed.out and "was tested with" in printed.err and log.remarks
