"""Frames and series that the code makes, and the methods that run along a series."""

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

pd = pytest.importorskip("pandas")

METHODS = """
shift(k - 2) | diff(k) | fillna(k) | ffill() | clip(lower=-0.5) | cumsum() | cumprod() | cummax()
cummin() | rolling(k).mean() | rolling(window=k, min_periods=1).sum() | rolling(k + 1).std()
rolling(k, 1).min() | rolling(k).max() | rolling(k, 1).var() | fillna(2).pct_change(k)
fillna(0).ewm(span=k).mean() | fillna(0).ewm(alpha=1 / k, adjust=False).mean()
fillna(1).astype(int).shift().diff() | notna().astype(int).cumsum().rolling(k).mean()
""".strip().replace("\n", " | ").split(" | ")  # fmt: skip


def values(seed):
    """With gaps, and stretches that are flat."""
    rng = np.random.default_rng(seed)
    found = np.repeat(rng.normal(size=12), rng.integers(1, 5, 12))
    return np.where(rng.random(len(found)) < 0.15, np.nan, found)


@pytest.mark.parametrize(
    "method",
    [pytest.param(m, marks=[pytest.mark.slow] * (at % 9 > 0)) for at, m in enumerate(METHODS)],
)
def test_a_method_gives_pandas_values(tmp_path, method):
    source = f"""
import numpy as np
import pandas as pd
def work(x):
    found = np.zeros((4, len(x)))
    for k in range(1, 5):
        found[k - 1] = pd.Series(x).{method}.values
    return found ** 2
"""
    work = load_module(tmp_path / "method.py", source).work
    port = Compiled(tmp_path, work, "cpu", (values(0),)).interpret()
    for seed in range(6):
        assert port.agrees_on(values(seed)), port.reason


def paths_in_frames(shocks, given):
    found = []
    for run in range(3):
        path = [100]
        for shock in shocks[1:]:
            path.append(path[-1] * (1 + shock / 50) + run)
        frame = same = pd.DataFrame(index=range(len(shocks)), data={"price": path, "shock": shocks})
        before = frame["price"]
        frame["price"] = frame["price"] * 2
        frame["run"] = run
        found.append(same["price"].iloc[-1] + before[1] + same["run"].sum() + len(same))
    return found


def crossovers(shocks, given):
    found = []
    for window in range(2, 5):
        own = given.copy()
        own["slow"] = own["close"].rolling(window).mean()
        own["held"] = np.where(own["close"].values > own["slow"].values, 1, 0)
        gains = own["held"].shift(1) * given["close"].pct_change()
        found.append((1 + gains).cumprod().iloc[-1] + gains.dropna().std())
    return found


def arguments(index=None):
    shocks = np.random.default_rng(1).normal(size=20)
    return shocks, pd.DataFrame({"close": 9 + shocks}, index=index)


def assert_agrees(port, args):
    scope = dict(zip(("shocks", "given"), args, strict=True))
    found = getattr(port.module, port.port.entry)(*map(scope.get, port.port.arguments))
    np.testing.assert_allclose(found, port.function(*args), rtol=1e-13)
    assert [*args[1].columns] == ["close"]


@pytest.mark.parametrize("function", [paths_in_frames, crossovers])
def test_a_frame_in_each_round(tmp_path, function):
    args = arguments(pd.date_range("2020", periods=20))
    assert_agrees(Compiled(tmp_path, function, "cpu", args).interpret(), args)


def gains_a_column_in_a_loop(shocks, given):
    frame = pd.DataFrame({"shock": shocks})
    for _ in range(3):
        frame["shock"] = frame["shock"] * 2
    return frame["shock"].sum()


def hands_one_back(shocks, given):
    return pd.DataFrame({"shock": shocks * 2})


def doubled(frame):
    frame["shock"] = frame["shock"] * 2
    return 1


def scaled_total(frame, scale):
    return frame["shock"].sum() * scale


def changes_an_earlier_argument(shocks, given):
    frame = pd.DataFrame({"shock": shocks})
    return scaled_total(frame, doubled(frame))


@pytest.mark.parametrize(
    "function", [gains_a_column_in_a_loop, hands_one_back, changes_an_earlier_argument]
)
def test_is_declined(tmp_path, function):
    with pytest.raises(Declined):
        Compiled(tmp_path, function, "cpu", arguments())
