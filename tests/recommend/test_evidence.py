"""How samples, captures and the program's length shape the advice."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ports.advise.advice import Evidence
from ports.advise.recommend import recommend
from ports.port import Declined
from ports.registry import LIBRARIES, generate, race_order
from tests.recommend.test_families import PROGRAMS
from tests.support.advising import advice_for
from tests.support.porting import facts_for, load_module

MIXED = """
import re
import numpy as np
def hot(text, grid):
    words = re.findall("[a-z]+", text)
    return np.fft.fft2(grid), words
"""
OPAQUE = "def hot(model, data):\n    return model.run(data)\n"
SECONDS = st.floats(0, 100)


def program(title_start):
    return next(source for title, source in PROGRAMS.items() if title.startswith(title_start))


@pytest.mark.parametrize(("line", "first"), [(5, "cpu"), (6, "cupy")])
def test_the_hot_line_decides(line, first):
    assert advice_for(MIXED, python_s=9.0, line_s={line: 9.0})[0].library == first


@pytest.mark.parametrize(
    ("package", "first"),
    [
        ("pandas", "cudf"),
        ("hdbscan", "cuml"),
        ("mujoco", "newton"),
        ("json", "cpu"),
        ("PIL", "cpu"),
    ],
)
def test_library_frames_speak_where_the_source_does_not(package, first):
    assert advice_for(OPAQUE, library_s={package: 9.0}, python_s=1.0)[0].library == first


def test_waiting_stays_on_the_cpu_unless_a_library_computes_meanwhile():
    assert race_order(advice_for(OPAQUE, waiting_s=9.0)) == []
    assert advice_for(program("cuml: a search"), waiting_s=9.0)[0].library == "cuml"


def test_a_helper_in_another_file_is_followed():
    app = "from tools.images import clean\ndef hot(frame):\n    return clean(frame)\n"
    images = "from skimage import filters\ndef clean(frame):\n    return filters.median(frame)\n"
    first = advice_for(app, others={"tools/images.py": images})[0]
    assert first.library == "cucim"
    assert "Calls skimage.filters.median at tools/images.py:3" in first.evidence


def test_a_short_program_keeps_its_library_and_is_told_of_the_start_up():
    short, long = (
        advice_for(program("cupy: tiles"), share=0.75, wall_s=wall_s)[0] for wall_s in (2.0, 200.0)
    )
    assert short.library == long.library == "cupy"
    assert short.amdahl_bound == pytest.approx(4.0)
    assert "start-up" in short.evidence[-1] and "start-up" not in long.evidence[-1]


def test_a_hotspot_that_was_not_sampled_has_no_bound():
    first = advice_for(MIXED, share=0.0)[0]
    assert first.amdahl_bound is None and first.evidence[0].startswith("Not sampled")


@pytest.mark.parametrize(("size", "first"), [(3, "cpu"), (100_000, "cupy")])
def test_captured_shapes_tell_a_small_state_from_a_large_one(tmp_path, size, first):
    source = "import numpy as np\ndef hot(x, n):\n    for _ in range(n):\n        x = np.sin(x)\n"
    project, facts = facts_for(load_module(tmp_path / "shapes.py", source).hot, (np.ones(size), 99))
    found = recommend(project, Evidence(facts.region, 0.9, 30.0, python_s=27.0, facts=facts))[0]
    assert found.library == first
    assert f"Captured x float64[{size}]" in found.evidence


@pytest.mark.parametrize(
    ("title", "raced"),
    [
        ("cupy: tiles", ["cupy", "cuda", "numba-cuda", "cpu"]),
        ("numba-cuda: a histogram", ["numba-cuda", "cuda", "cpu"]),
        ("cudf: the function that apply", ["cudf", "numba-cuda", "cuda", "cpu"]),
        ("raft", ["raft", "cupy"]),
        ("stay: a recurrence through", ["cpu"]),
        ("stay: counting words", []),
        ("newton", []),
    ],
)
def test_what_a_default_run_races(title, raced):
    assert race_order(advice_for(program(title))) == raced


def test_an_archived_library_is_named_with_its_alternatives():
    last = advice_for("import cuspatial\n" + MIXED)[-1]
    assert last.action == "advice" and "archived" in last.reason and "Shapely" in last.reason


@given(st.sampled_from(list(PROGRAMS.values())), st.floats(0, 1), SECONDS, SECONDS, SECONDS)
def test_there_is_always_advice_and_it_is_well_formed(source, share, python_s, waiting_s, pandas_s):
    times = {"python_s": python_s, "waiting_s": waiting_s, "library_s": {"pandas": pandas_s}}
    found = advice_for(source, share=share, **times)
    assert found and all(item.library in LIBRARIES and item.reason for item in found)
    assert all(item.amdahl_bound is None or item.amdahl_bound >= 1 for item in found)
    assert all(item.action != "stay" for item in found[1:])


def test_advice_only_libraries_decline_to_port(tmp_path):
    given = facts_for(load_module(tmp_path / "opaque.py", OPAQUE).hot, (None, None))
    with pytest.raises(Declined, match="advice only"):
        generate("newton", *given)


def test_recommending_loads_no_generator():
    heavy = "{'numpy', 'ports.outline.generate', 'ports.libraries.arrays'}"
    script = (
        f"import sys, ports.advise.recommend, ports.registry; print({heavy} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_wait_beside_array_code_is_still_a_wait():
    source = (
        "import numpy\ndef hot(port):\n    frame = port.poll()\n    return numpy.fft.fft(frame)\n"
    )
    assert (
        advice_for(source, waiting_s=9.0, python_s=0.1, line_s={3: 9.0, 4: 0.1})[0].action == "stay"
    )


def test_a_generated_formula_of_a_thousand_terms_is_read():
    formula = " + ".join(f"{k} * x[i]" for k in range(1000))
    source = f"def hot(x, y):\n    for i in range(len(x)):\n        y[i] = {formula}\n"
    assert advice_for(source)[0].library == "numba-cuda"


def test_numbas_compiling_is_not_taken_for_imports():
    found = advice_for(program("numba-cuda: already"), import_s=2.0, library_s={"numba": 1.0})
    assert found[0].library == "numba-cuda"


ESTIMATORS = """
from sklearn.cluster import KMeans
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.metrics import silhouette_score
def hot(x, y):
    labels = KMeans().fit_predict(x)
    silhouette_score(x, labels)
    return {}().fit(x, y)
"""


@pytest.mark.parametrize(
    ("model", "sampled", "lacking"),
    [
        ("GradientBoostingRegressor", "ensemble._gb.BaseGradientBoosting.fit", "GradientBoosting"),
        ("GradientBoostingRegressor", "cluster._kmeans._BaseKMeans.fit_predict", None),
        ("RandomForestRegressor", "ensemble._forest.BaseForest.fit", None),
        ("RandomForestRegressor", "metrics.cluster._unsupervised.silhouette_score", "silhouette"),
    ],
)
def test_cuml_is_advised_only_for_what_it_has(model, sampled, lacking):
    times = {"library_s": {"sklearn": 9.0}, "library_call_s": {f"sklearn.{sampled}": 9.0}}
    found = advice_for(ESTIMATORS.format(model), **times)
    assert race_order(found) == ([] if lacking else ["cuml"])
    assert (lacking or "cuml.accel runs") in found[0].reason


def test_the_share_in_the_evidence_is_the_profiles():
    times = {"python_s": 7.0, "library_s": {"sklearn": 3.0}, "line_s": {4: 3.0, 7: 7.0}}
    found = advice_for(program("numba-cuda: loops beside one k-d"), **times)
    assert found[0].evidence[0].startswith("About 70% of its time is loops over one")
    assert "cuml" not in race_order(found)


@pytest.mark.parametrize(
    ("sampled", "action"),
    [("lazyframe.frame.LazyFrame.collect", "port"), ("dataframe.frame.DataFrame.sort", "advice")],
)
def test_polars_gpu_engine_is_offered_for_lazy_queries_alone(sampled, action):
    times = {"library_s": {"polars": 9.0}, "library_call_s": {f"polars.{sampled}": 9.0}}
    [found] = advice_for(OPAQUE, **times)
    assert (found.library, found.action) == ("polars", action)


@pytest.mark.parametrize(
    "body",
    [
        "return unit(x) @ x",
        "d = np.roll(x, 1) - x\n    return np.sqrt((d * d).sum())",
        "for i in range(len(x)):\n        x[i] = np.sum(x[:i])",
    ],
)
def test_no_gpu_is_advised_for_brief_calls_on_three_numbers(tmp_path, body):
    source = "import numpy as np\ndef unit(v):\n    return v / np.linalg.norm(v)\n"
    app = load_module(tmp_path / "tiny.py", f"{source}def hot(x):\n    {body}\n")
    project, facts = facts_for(app.hot, (np.ones(3),))
    facts = replace(facts, calls_seen=100_000, calls_s=2.0)
    found = recommend(project, Evidence(facts.region, 0.9, 3.0, python_s=2.0, facts=facts))
    assert found[0].action == "stay" and race_order(found) == ["cpu"]


def test_a_plot_in_a_loop_leaves_the_port_on_offer():
    source = """
    import matplotlib.pyplot as plt
    def hot(x, y):
        for i in range(len(x)):
            y[i] = x[i] ** 2
            if i % 1000 == 0:
                plt.plot(y)
    """
    times = {"python_s": 8.0, "library_s": {"matplotlib": 1.0}, "line_s": {5: 8.0, 7: 1.0}}
    first = advice_for(source, **times)[0]
    assert first.action == "port"
    assert any("app.py:7 can stay in Python" in line for line in first.evidence)
