"""Each shop's takings, by a lazy Polars query."""

import sys

import numpy as np
import polars as pl


def totals(sales):
    paid = sales.lazy().filter(pl.col("amount") > 0.1)
    return paid.group_by("shop").agg(pl.col("amount").sum(), pl.len()).sort("shop").collect()


rng, rows = np.random.default_rng(0), int(sys.argv[1])
sales = pl.DataFrame({"shop": rng.integers(0, 1000, rows), "amount": rng.random(rows)})
for _ in range(5):
    print(totals(sales).height)
