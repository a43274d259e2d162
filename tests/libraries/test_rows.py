"""A row-wise pandas `apply` as a compiled loop over columns, checked against pandas itself."""

import numpy as np
import pandas as pd
import pytest

from ports.port import Declined
from ports.registry import generate
from tests.support.kernel_ports import as_python
from tests.support.porting import CASES, facts_for

PRELUDE = """
import math
import pandas as pd
RATES = {"bike": 0.5, "van": 2, "lorry": 3.25}
TARIFF = {"bike": (1.0, 0.2), "van": (4.0, 1.5), "lorry": (9.0, 2.5)}
TOLLS = {("bike", "north"): 0.0, ("van", "north"): 2.5}
LIMIT = 7.5
"""

MUST_PORT = {
    "lookups and comparisons on text": """
def cost(row):
    kind = row["kind"]
    base, per_km = TARIFF[kind]
    if kind == "bike" or row.zone.startswith("s"):
        return base + per_km * row.km
    return RATES[kind] * row["km"] + TOLLS.get((kind, row.zone), 1.0) * row["stops"]
def hot(trips):
    return trips.apply(cost, axis=1)
""",
    "fixed strings as results": """
def band(row):
    if row["kind"] in ("van", "lorry") and row["km"] > LIMIT:
        return "long haul"
    return "many stops" if row["stops"] >= 3 else "short"
def hot(trips):
    return trips.apply(band, axis="columns")
""",
    "a lambda and a helper, with whole results": """
def legs(km, stops):
    return int(km) // 2 + stops
def hot(trips):
    return trips.apply(lambda r: int(legs(r.km, r.stops)), axis=1)
""",
    "an inner function, missing values and an awkward label": """
def hot(trips):
    def toll(row):
        if pd.isna(row["results"]) or pd.isnull(row.driver) or row.driver == "van":
            return LIMIT
        return row["results"] * 2.5
    gaps = trips.assign(results=trips.km.where(trips.stops > 1))
    gaps["driver"] = trips.kind.where(trips.km > 5)
    return gaps.apply(toll, axis=1)
""",
    "one series, with bool results": """
def hot(trips):
    return trips["km"].map(lambda km: math.sin(km) > 0.5)
""",
    "columns that the region makes, before and after": """
def pace(row):
    return 0 if row["stops"] == 0 else row["miles"] / row["stops"]
def hot(trips):
    trips["miles"] = trips["km"] / 1.609
    trips["pace"] = trips.apply(pace, axis=1)  # a comment
    return trips.groupby("zone")["pace"].sum()
""",
    "further arguments, defaults and helpers that take the row": """
def base(trip, rates):
    return rates[trip.kind] * trip.get("km", 0)
def cost(row, rates, fee, floor=2.0, tip=0.0):
    return max(floor, base(row, rates) + fee) + tip
def hot(trips):
    return trips.apply(cost, axis=1, args=(RATES, LIMIT / 2), tip=0.5)
""",
    "numbers and tables that the region makes": """
def hot(trips):
    usual = trips.groupby("kind")["km"].mean().to_dict()
    spread = trips["km"].std()
    def score(row):
        return (row.km - usual[row.kind]) / spread
    return trips.apply(score, axis=1)
""",
    "a method": """
class Meter:
    rates, start = RATES, 1.5
    def extra(self, row):
        return self.start * row.stops
    def fare(self, row):
        return self.rates[row.kind] * row.km + self.extra(row)
METER = Meter()
def hot(trips):
    return trips.apply(METER.fare, axis=1)
""",
    "dates and durations": """
def pace(row):
    start = row["left"]
    took = row["came"] - start
    if start.weekday() >= 5 or row.came.hour < 7:
        return None
    return row.km / took.total_seconds() + took.days
def hot(trips):
    timed = trips.copy()
    timed["left"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(trips.km // 1 * 17, "h")
    timed["came"] = timed["left"] + pd.to_timedelta(trips.stops * 7 + 1, "h")
    return timed.apply(pace, axis=1)
""",
    "a label that is set in branches": """
def band(km):
    km = km * 2
    label = None
    if km > 30:
        label = "far"
    elif km > LIMIT:
        label = "near"
    return label
def hot(trips):
    return trips["km"].apply(band)
""",
    "a count of turns": """
def halvings(km):
    left, turns = km, 0
    while left > 1:
        left, turns = left / 2, turns + 1
    return turns
def hot(trips):
    return trips.km.apply(halvings)
""",
    "a series for each row": """
def both(row):
    return pd.Series({"legs": row.stops + 1, "leg": row.km / (row.stops + 1)})
def hot(trips):
    return trips.apply(both, axis=1)
""",
    "a tuple that expands": """
def both(row):
    return row.km * 2, "a" if row.stops else "b"
def hot(trips):
    return trips.apply(both, axis=1, result_type="expand")
""",
    "rows of numbers, which round in NumPy's way": """
def hot(trips):
    return trips[["km", "stops"]].apply(lambda r: round(r.stops * 0.01 + 0.005, 2), axis=1)
""",
    "windows as arrays": """
def hot(trips):
    gaps = trips["km"].where(trips.stops > 0)
    return gaps.rolling(3).apply(lambda x: x[-1] - x.std() + LIMIT, raw=True).fillna(0)
""",
    "windows as series, centred and with gaps": """
def swing(part, weight):
    return (part - part.mean()).abs().max() * weight + part.std() + len(part)
def hot(trips):
    gaps = trips["km"].where(trips.stops > 0) / (trips.stops - 4)
    return gaps.rolling(5, min_periods=2, center=True).apply(swing, args=(2,))
""",
    "windows of time, over several columns": """
def hot(trips):
    scale = trips["km"].max()
    def rises(x):
        return sum(x[i] > x[i - 1] for i in range(1, len(x))) / scale
    timed = trips[["km", "stops"]].set_axis(pd.to_datetime(trips.km.cumsum(), unit="h"))
    return timed.rolling("2D").apply(rises, raw=True)
""",
    "an expanding window": """
def hot(trips):
    return trips.stops.expanding(2).apply(lambda x: x.iloc[-1] / x.median() + (x > 1).sum())
""",
    "a number for each group": """
import numpy as np
def hot(trips):
    return trips.groupby(["kind", "zone"]).apply(lambda g: np.average(g.km, weights=g["stops"] + 1))
""",
    "whole numbers for groups in the order of their first rows": """
def hot(trips):
    by_length = trips.groupby((trips.km // 3).where(trips.km > 1), sort=False)
    return by_length["stops"].apply(lambda s: s.max() - s[s > 0].count())
""",
    "a row for each group, from a loop over its rows": """
def summary(group):
    longest = 0.0
    for trip in group.itertuples():
        if trip.zone == "north":
            longest = max(longest, trip.km)
    return pd.Series({"trips": len(group), "longest": longest, "last": group.km.iloc[-1]})
def hot(trips):
    return trips.groupby("kind").apply(summary).reset_index()
""",
}

MUST_DECLINE = {
    "`rank` of": "def hot(t):\n    return t.groupby('kind').km.apply(lambda s: s.rank())",
    "used whole": "def hot(trips):\n    return trips.apply(lambda row: row.count(), axis=1)",
    "not a number": "def hot(trips):\n    return trips.apply(lambda r: r.kind + r.zone, axis=1)",
    "not make numbers": "def hot(t):\n    return t.apply(lambda r: r.km > 1 or 2.5, axis=1)",
}


def make_trips(count=200, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "kind": rng.choice(["bike", "van", "lorry"], count),
        "zone": rng.choice(["north", "south"], count),
        "km": rng.uniform(0, 20, count),
        "stops": rng.integers(0, 5, count),
    }
    return pd.DataFrame(columns, index=rng.permutation(count))


@pytest.mark.parametrize("by_numba", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("title", MUST_PORT)
def test_the_kernel_gives_what_pandas_does(define, ported, title, by_numba):
    hot = define(PRELUDE + MUST_PORT[title]).hot
    port = ported("cpu", hot, make_trips())
    if not by_numba:
        as_python(port.module)
    theirs, ours = make_trips(77, seed=1), make_trips(77, seed=1)
    expected = hot(theirs)
    port.module.kernel_or_pandas = lambda kernel, _, *args: kernel(*args)
    assert_equal = {1: pd.testing.assert_series_equal, 2: pd.testing.assert_frame_equal}
    assert_equal[expected.ndim](port(ours), expected, rtol=1e-14)
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-14)


@pytest.mark.parametrize("reason", MUST_DECLINE)
def test_what_cannot_be_a_kernel_is_declined(define, reason):
    with pytest.raises(Declined, match=reason):
        generate("cpu", *facts_for(define(PRELUDE + MUST_DECLINE[reason]).hot, (make_trips(),)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda trips: trips.assign(kind="tractor"),
        lambda trips: trips.assign(stops=trips["stops"].astype("Int64")),
        lambda trips: trips.assign(km=trips["km"].astype(str)),
        lambda trips: trips.drop(columns="zone"),
        lambda trips: trips[:0],
    ],
    ids=["unknown key", "nullable column", "text for numbers", "missing column", "no rows"],
)
def test_data_unlike_the_capture_goes_back_to_the_original(define, ported, spoil):
    hot = define(PRELUDE + MUST_PORT["lookups and comparisons on text"]).hot
    with pytest.raises(Exception) as raised:
        ported("cpu", hot, make_trips())(spoil(make_trips()))
    assert raised.type.__name__ == "Fallback"


def test_pandas_takes_over_where_other_code_has_already_run(define, ported):
    hot = define(PRELUDE + MUST_PORT["columns that the region makes, before and after"]).hot
    ours, theirs = (make_trips().assign(stops=0) for _ in range(2))  # every result is the int 0
    pd.testing.assert_series_equal(ported("cpu", hot, make_trips())(ours), hot(theirs))
    pd.testing.assert_frame_equal(ours, theirs)


def test_the_taxi_tariff_is_ported_to_the_cent(define, ported, monkeypatch):
    monkeypatch.setattr("sys.argv", ["taxi", "--scale", "0.01"])
    app = define((CASES / "work" / "taxi_fare_audit.py").read_text())
    fares = ported("cpu", app.expected_fares, app.trips)(app.trips)
    pd.testing.assert_series_equal(fares, app.expected_fares(app.trips), check_exact=True)
