"""All that a call returns, changes, prints, writes or raises is compared."""

from tests.support.comparing import assert_verdict, each_of, right, untold, wrong

GLOBALS = """
    totals = np.zeros(50)
    calls = 0
    def work(x):
        global calls
        calls += 1
        totals[:] += x
        return x.sum()
    for _ in range(3):
        work(rng.normal(size=50))
"""
FILES = """
    def work(x, name):
        with open(name + ".txt", "w") as log:
            log.write(f"{x.size} rows, mean {x.mean():.3f}\\n")
        np.save(name + ".npy", x.cumsum() / 3)
        np.savetxt(name + ".csv", x[:20] / 3)
    work(rng.normal(size=20_000), "out")
"""
FILE_PORT = """
    def work(x, name):
        with open(name + ".txt", "w") as log:
            log.write(f"{{len(x)}} rows, mean {{x.sum() / len(x):.3f}}{end}")
        np.save(name + ".npy", (x / 3).cumsum(){cast})
        np.savetxt(name + ".csv", x[:20] * (1 / 3))
"""
RAISING = """
    def work(x):
        if (x < 0).any():
            raise ValueError("negative")
        return np.sqrt(x)
    work(rng.random(100))
    try:
        work(rng.normal(size=100))
    except ValueError:
        pass
"""
RAISING_PORT = """
    def work(x):
        if x.min() < 0:
            raise {}("below zero")
        return x ** 0.5
"""
VIEW = """
    def work(x):
        x *= 2
        return x[::2]
    work(rng.normal(size=100))
"""
NESTED = """
    def work(x):
        return {"mean": float(x.mean()), "ends": (x[0], x[-1]), "count": len(x), "ok": True}
    work(rng.normal(size=100))
"""
BUFFER = """
    class Field:
        def __init__(self):
            self.u = rng.normal(size=100)
    def work(field):
        field.u[:] = 0.5 * field.u + 1
    work(Field())
"""
DOUBLING = """
    def work(x):
        return 2 * x
    kept = [work(rng.normal(size=100)) for _ in range(3)]
"""
MASKED = """
    def work(x):
        return np.ma.masked_less(x, 0) * 3
    work(rng.normal(size=100))
"""
SPARSE = """
    import scipy.sparse as sp
    def work(a):
        return (a @ a.T).tocsr()
    work(sp.random(60, 60, 0.1, "csr", random_state=1))
"""
FRAME = """
    import pandas as pd
    def work(table):
        means = table.groupby("key", as_index=False)["value"].mean()
        return means.assign(size=pd.array(table.groupby("key").size(), "Int64"))
    work(pd.DataFrame({"key": rng.choice(list("abcd"), 500), "value": rng.normal(size=500)}))
"""
FRAME_PORT = """
    def work(table):
        groups = table.groupby("key")["value"]
        means = (groups.sum() / groups.count()).reset_index()
        return means.assign(size=groups.size().astype("Int64").array){}
"""
POINTS = """
    def work(points):
        return [(x * 0.1 + y, i) for i, (x, y) in enumerate(points)]
    work([tuple(row) for row in rng.normal(size=(5000, 2)).tolist()])
"""
BORDER = """
    def work(x):
        out = np.empty_like(x)
        out[1:-1] = x[2:] - x[:-2]
        return out
    work(rng.normal(size=30))
"""
HISTOGRAM = """
    def work(bins):
        return np.bincount(bins, minlength=100_000).astype(float)
    work(rng.integers(0, 100_000, 1000))
"""

PICKS = """
    def work(rows):
        return [row for row in rows if row[0] {} 2], rows[1][0]
    rows = [[0.5, 1], [1.5, 0], [2.5, 1]] * 9
    work(rows)
"""
PAIRS = [
    wrong(
        "global_not_counted", GLOBALS, "(__import__('app').totals.__iadd__(x), x.sum())[1]", "calls"
    ),
    right(
        "globals_updated",
        GLOBALS,
        """
        import app
        def work(x):
            app.calls += 1
            app.totals += x
            return x[::-1].sum()
        """,
        quick=True,
    ),
    right("files_alike", FILES, FILE_PORT.format(end="\\n", cast=""), quick=True),
    wrong("file_lacks_newline", FILES, FILE_PORT.format(end="", cast=""), "out.txt", quick=True),
    wrong("file_in_float32", FILES, FILE_PORT.format(end="\\n", cast=".astype('f4')"), "out.npy"),
    wrong("no_file", FILES, "None", "the port lacks it"),
    right("same_exception", RAISING, RAISING_PORT.format("ValueError")),
    wrong("other_exception", RAISING, RAISING_PORT.format("ArithmeticError"), "exception", True),
    wrong("no_exception", RAISING, "np.sqrt(x)", "exception"),
    right("same_view", VIEW, "np.add(x, x, out=x)[0::2]"),
    wrong("copy_for_view", VIEW, "np.add(x, x, out=x)[::2].copy()", "memory", quick=True),
    wrong(
        "numpy_float", NESTED, "dict(mean=x.mean(), ends=(x[0], x[-1]), count=100, ok=True)", "type"
    ),
    wrong(
        "list_for_tuple",
        NESTED,
        "dict(mean=float(x.mean()), ends=[x[0], x[-1]], count=100, ok=True)",
    ),
    wrong(
        "key_order", NESTED, "dict(count=100, mean=float(x.mean()), ends=(x[0], x[-1]), ok=True)"
    ),
    wrong(
        "int_for_bool", NESTED, "dict(mean=float(x.mean()), ends=(x[0], x[-1]), count=100, ok=1)"
    ),
    wrong("attribute_rebound", BUFFER, "setattr(field, 'u', 0.5 * field.u + 1)", "memory"),
    wrong("input_spoiled", DOUBLING, "np.multiply(x, 2, out=x).copy()", "x: "),
    right("library_logs", DOUBLING, "__import__('logging').warning('no GPU') or 2 * x"),
    wrong("extra_print", DOUBLING, "print('done') or 2 * x", "stdout"),
    wrong(
        "result_buffer_reused",
        DOUBLING,
        """
        out = np.zeros(100)
        def work(x):
            return np.multiply(x, 2, out=out)
        """,
        "overwrote",
    ),
    right("other_values_under_mask", MASKED, "np.ma.array(3 * np.abs(x), mask=x < 0)"),
    wrong("mask_dropped", MASKED, "np.ma.array(3 * x)", "mask"),
    right("sparse_built_otherwise", SPARSE, "type(a)(a.toarray() @ a.toarray().T)"),
    wrong("sparse_format", SPARSE, "(a @ a.T).tocsc()", "type"),
    wrong("sparse_transposed", SPARSE, "(a.T @ a).tocsr()"),
    right("frame_alike", FRAME, FRAME_PORT.format("")),
    wrong("frame_row_order", FRAME, FRAME_PORT.format(".iloc[::-1].reset_index(drop=True)")),
    wrong("frame_dtype", FRAME, FRAME_PORT.format(".astype({'size': 'int64'})")),
    wrong("frame_index", FRAME, FRAME_PORT.format(".set_axis([1, 2, 3, 4])"), "index"),
    right("points", POINTS, "[(y + x / 10, i) for i, (x, y) in enumerate(points)]"),
    wrong("one_point", POINTS, "[(y + x / 10, i or 1) for i, (x, y) in enumerate(points)]"),
    right("unset_border", BORDER, "np.r_[0, x[2:] - x[:-2], 0]", "uninitialised"),
    wrong(
        "empty_for_zeros",
        HISTOGRAM,
        """
        def work(bins):
            counts = np.empty(100_000)
            np.add.at(counts, bins, 1)
            return counts
        """,
        quick=True,
    ),
    untold(
        "unknown_type",
        """
        import threading
        def work(x):
            return x + 1, threading.Lock()
        work(rng.normal(size=10))
        """,
        "x + 1, __import__('threading').Lock()",
        "cannot be compared",
    ),
    untold(
        "only_raises",
        """
        def work(x):
            raise KeyError(x)
        try:
            work(3)
        except KeyError:
            pass
        """,
        "{}[x]",
        "only raised",
    ),
    right("picks_rows", PICKS.format("<"), PICKS.format("<").rpartition("rows =")[0]),
    wrong("picks_other_rows", PICKS.format("<"), PICKS.format(">").rpartition("rows =")[0]),
    untold(
        "does_nothing",
        """
        def work(x):
            x.sum()
        work(rng.normal(size=10))
        """,
        "None",
        "did nothing",
        quick=True,
    ),
]


@each_of(PAIRS)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)
