"""Loops over the rows of a frame, compiled, beside pandas itself."""

import copy
import textwrap

import numpy as np
import pandas as pd
import pytest

from ports.port import Declined
from tests.ports.front.test_draws import run_port
from tests.support.kernel_ports import Compiled, assert_same
from tests.support.porting import load_module

pytestmark = pytest.mark.filterwarnings("ignore:Setting a value on a DataFrame via .at")

LOOPS = {
    "iterrows into a new column": """
        for label, row in df.iterrows():
            df.loc[label, "due"] = row["price"] * row.units + row["gap"]
    """,
    "the types that each way gives": """
        found = []
        for label, row in df.iterrows():
            cells = df.at[label, "units"], df["price"][label], df.loc[label]["units"]
            found.append((row["units"], row.price, cells))
        return found, [(t.units, t.price) for t in df.itertuples()], [u for u in df.units]
    """,
    "a recurrence by position": """
        for i in range(1, len(df)):
            df.iloc[i, 0] = df.iloc[i - 1, 0] * 0.5 + df["units"].iloc[i] + df.iat[-1, 1]
    """,
    "rows stay as they were": """
        total = 0.0
        for label, row in df.iterrows():
            df.at[label, "price"] = row.price * 2
            df.iloc[-1, 0] = total
            total += row["price"]
        return total
    """,
    "new columns come in the order of their first cells": """
        for t in df.itertuples():
            if t.price > 99:
                df.at[t.Index, "never"] = 1
            elif t.price > 0.5:
                df.at[t.Index, "high"] = t.units
            else:
                df.at[t.Index, "low"] = t.gap
    """,
    "new columns of text and of booleans": """
        for label in df.index:
            if not pd.isna(df.loc[label, "gap"]):
                df.loc[label, "call"] = "buy" if df.loc[label, "gap"] > 0.5 else "sell"
            df.loc[label, "is_many"] = df.loc[label, "units"] > 2
    """,
    "whole numbers stay whole": """
        for label, gap in df["gap"].items():
            df.loc[label, "price"] += 2 * (gap > 0.5)
        for t in df.itertuples(index=True):
            df.at[t[0], "price"] = t[1] + 1
        for i in range(df.shape[0]):
            df.iloc[i, 2] = df.iloc[i, 0] // 1
    """,
    "windows leave out what is missing": """
        found = []
        for i in range(4, len(df)):
            part = df.iloc[i - 4 : i]
            gap, high = part["gap"], part[part.price > 0.3]
            found.append((gap.mean(), gap.std(), gap.max(), np.std(gap), (gap * part.units).sum()))
            kept = gap.count() / 1
            found.append((kept, high.price.sum(), high.gap.min(), gap.prod(), gap.var()))
        return [[float(value) for value in each] for each in found]
    """,
    "zip and enumerate": """
        total = 0
        for i, (price, units) in enumerate(zip(df["price"], df.units)):
            total += i * units * price + df["gap"].values[0] * 0 if units else max(df.price)
        return total
    """,
}
WITH_TEXT = {
    "text is compared, kept and assigned": """
        kinds = []
        for label, row in df.iterrows():
            if row["kind"] in ("van", "bike") and row.kind != "bike":
                df.loc[label, "kind"] = "lorry"
            kinds.append(row["kind"])
        return kinds
    """,
    "text is looked up": """
        for t in df.itertuples():
            df.at[t.Index, "price"] = RATES[t.kind] * t.units + RATES.get(t.kind, 0.0)
    """,
}
BY_NUMBER = {
    "a running balance": """
        df.loc[0, "balance"] = 10
        for i in range(1, len(df)):
            df.loc[i, "balance"] = df.loc[i - 1, "balance"] + df.loc[i - 3 : i, "price"].mean()
    """,
}
INDEXES = {
    "counted": lambda count, rng: pd.RangeIndex(count),
    "shuffled": lambda count, rng: rng.permutation(count) * 10**9 - 5,
    "dates": lambda count, rng: pd.date_range("2024-01-01", periods=count),
}


def make_frame(count=12, seed=0, index="counted", with_text=False):
    rng = np.random.default_rng(seed)
    columns = {
        "price": rng.random(count),
        "gap": np.where(rng.random(count) < 0.5, np.nan, rng.random(count)),
        "units": rng.integers(0, 5, count),
    }
    columns |= {"kind": rng.choice(["van", "bike"], count)} if with_text else {}
    return pd.DataFrame(columns, INDEXES[index](count, rng))


def compiled(folder, body, *args, target="cpu", parameters="df"):
    source = "import numpy as np\nimport pandas as pd\nRATES = {'van': 2.0, 'bike': 0.5}\n"
    source += f"def work({parameters}):{textwrap.indent(textwrap.dedent(body), '    ')}"
    work = load_module(folder / f"frames_{len(list(folder.iterdir()))}.py", source).work
    return Compiled(folder, work, target, args)


def assert_agrees(port, *args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    assert_same(port.function(*theirs), run_port(port, *ours))
    for found, expected in zip(ours, theirs, strict=True):
        equal = pd.testing.assert_frame_equal if found.ndim == 2 else pd.testing.assert_series_equal
        equal(found, expected, rtol=1e-13, atol=0)


def assert_falls_back(port, *args):
    before = copy.deepcopy(args[0])
    with pytest.raises(port.module.Fallback):
        run_port(port, *args)
    pd.testing.assert_frame_equal(args[0], before)


@pytest.mark.parametrize(
    ("index", "with_text"),
    [
        ("counted", False),
        pytest.param("shuffled", True, marks=pytest.mark.slow),
        pytest.param("dates", False, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("title", LOOPS)
def test_agrees_with_pandas(tmp_path, title, index, with_text):
    port = compiled(tmp_path, LOOPS[title], make_frame(12, 0, index, with_text)).interpret()
    for seed in range(4):
        assert_agrees(port, make_frame(5 + 4 * seed, seed, index, with_text))


@pytest.mark.parametrize("title", WITH_TEXT | BY_NUMBER)
def test_text_and_numbered_rows(tmp_path, title):
    body = (WITH_TEXT | BY_NUMBER)[title]
    port = compiled(tmp_path, body, make_frame(with_text=True)).interpret()
    assert_agrees(port, make_frame(9, 1, with_text=True))


@pytest.mark.parametrize(
    "target",
    [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)],
)
def test_independent_rows_run_in_parallel(tmp_path, target):
    port = compiled(tmp_path, LOOPS["iterrows into a new column"], make_frame(), target=target)
    assert any(note.text.startswith("iterations run in parallel") for note in port.port.notes)
    assert_agrees(port.load(), make_frame(300, 1))
    assert_agrees(port, make_frame(1).assign(due=1.0))


def test_a_series_is_assigned_in_place(tmp_path):
    body = "\nfor i in range(1, len(s)):\n    s.iloc[i] = s.iloc[i - 1] + s[i]"
    port = compiled(tmp_path, body, make_frame().price, parameters="s").interpret()
    assert_agrees(port, make_frame(7, 1).price)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda df: df.astype({"units": "Int64"}),
        lambda df: df.assign(note="text"),
        lambda df: df.assign(due=1),
        lambda df: df.drop(columns="gap"),
        lambda df: df.set_axis([0] * len(df)),
        lambda df: df[:0],
    ],
    ids=["nullable", "rows of objects", "another dtype", "missing", "repeated labels", "empty"],
)
def test_a_frame_unlike_the_capture_goes_back_to_the_original(tmp_path, spoil):
    port = compiled(tmp_path, LOOPS["iterrows into a new column"], make_frame()).interpret()
    assert_falls_back(port, spoil(make_frame()))


@pytest.mark.parametrize(
    "statement",
    [
        'df.loc[i + 1, "price"] = 1.0',
        'df.loc[i, "price"] = df.loc[i - 1, "gap"]',
        'df.loc[i, "units"] = i / 2',
        'df.loc[i, "new"] = df.loc[i, "new"] + 1',
    ],
    ids=["adds a row", "a negative label", "a fraction among integers", "not made yet"],
)
def test_what_pandas_would_do_otherwise_falls_back(tmp_path, statement):
    body = f"\nfor i in range(len(df)):\n    df.loc[i, 'gap'] = 0.0\n    {statement}"
    try:
        port = compiled(tmp_path, body, make_frame()).interpret()
    except Declined:
        assert "new" in statement
    else:
        assert_falls_back(port, make_frame())


def test_text_does_not_go_into_a_column_of_numbers_that_has_appeared(tmp_path):
    port = compiled(tmp_path, LOOPS["new columns of text and of booleans"], make_frame())
    assert_falls_back(port.interpret(), make_frame().assign(call=1.0))


def test_an_array_that_shares_an_assigned_column_falls_back(tmp_path):
    body = "\nfor i in range(1, len(df)):\n    df.loc[i, 'price'] = before[i - 1]"
    frame = make_frame()
    port = compiled(tmp_path, body, frame, np.zeros(12), parameters="df, before").interpret()
    run_port(port, frame, frame["gap"].to_numpy())
    assert_falls_back(port, frame, frame["price"].to_numpy())


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ('df["price"].iloc[i] = 1.0', "through a column"),
        ('kept = df["price"]; df.loc[i, "price"] = kept[0]', "kept under a name"),
        ('df.loc[i, "price"] = (df.gap.iloc[1:] - df.gap.iloc[:-1]).sum()', "match the labels"),
        ('df.loc[i, "price"] = "free"', "is given"),
        ('df.loc[i, "note"] = "a" if df.iloc[i]["units"] else "b"', "changes the dtype"),
    ],
)
def test_declines(tmp_path, statement, reason):
    with pytest.raises(Declined, match=reason):
        compiled(tmp_path, f"\nfor i in range(len(df)):\n    {statement}", make_frame())


AS_MATRICES = [
    "np.sum(df.mean() * w * 252) + np.sqrt(np.dot(w.T, np.dot(df.cov() * 252, w)))",
    "w @ df.corr() @ w + df.cov().dot(w).dot(s) + (s / df.std()).sum() + w.dot(s)",
    "(df * w).sum(axis=1).std() + (df - s).sum().iloc[1] + np.linalg.cholesky(df.cov())[1, 0]",
    "df.iloc[i].values[1] + np.dot(df.iloc[i], w) + (df.iloc[i] - s).sum() + df.iloc[1, i]",
    "df.iloc[1 : i + 2].values.sum() + (1 + df.iloc[1:] @ w).cumprod().cummax().iloc[-1]",
]


def returns(seed, labels="abc"):
    values = np.random.default_rng(seed).normal(size=(9, 3))
    values[0, 0] = np.nan
    return pd.DataFrame(values, pd.date_range("2020", periods=9), [*labels])


def weighing(folder, value):
    body = "\nfound = np.zeros(3)\nfor i in range(3):\n    w = np.arange(3.0) + i\n"
    body += f"    found[i] = {value}\nreturn found"
    return compiled(folder, body, returns(0), returns(0).max(), parameters="df, s").interpret()


@pytest.mark.parametrize("value", AS_MATRICES)
def test_a_frame_of_doubles_serves_as_a_matrix(tmp_path, value):
    assert_agrees(weighing(tmp_path, value), returns(1), returns(2).max())


def test_labels_that_pandas_would_match_fall_back(tmp_path):
    port = weighing(tmp_path, "(df.mean() * s).sum() + i")
    assert_agrees(port, returns(1, "cab"), returns(2, "cab").max())
    assert_falls_back(port, returns(1), returns(2, "cab").max())
    assert_falls_back(port, returns(1).astype({"b": "float32"}), returns(2).max())
