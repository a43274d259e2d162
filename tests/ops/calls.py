"""Turns a row's signatures into functions to compile, and into arguments to call them with."""

import ast
import copy
import importlib
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

# Arrays get that dtype. Single numbers are Python's own for the first four, else NumPy's.
PYTHON_TYPES = (float, int, complex, bool)
TYPES = (*PYTHON_TYPES, np.float64, np.float32, np.int64, np.int32, np.uint8, np.complex64)
SHAPES = {
    "vector": (5,), "matrix": (3, 4), "cube": (2, 3, 2), "square": (5, 5), "rising": (5,),
    "mask": (5,), "indices": (5,), "items": (5,), "number": (), "count": (),
    "text": (5,),
    "bins": (5,), "large": (513,),
}  # fmt: skip
SUBPACKAGES = ("scipy.spatial.distance.", "scipy.sparse.linalg.", "scipy.linalg.lapack.")
METHOD_OWNERS = (
    "numpy.ndarray.",
    "builtins.list.",
    "builtins.int.",
    "builtins.str.",
    "builtins.float.",
)


@dataclass(frozen=True)
class Call:
    """`text` calls a row's function with `p0`, `p1` ..., which are values of these `sorts`."""

    module: str
    text: str
    sorts: tuple[str, ...]

    @property
    def parameters(self):
        return [f"p{at}" for at in range(len(self.sorts))]

    def run(self, args):
        """The library's own answer."""
        importlib.import_module(self.module)
        package = self.module.partition(".")[0]
        scope = {"np": np, package: importlib.import_module(package)}
        with warnings.catch_warnings(action="ignore"):
            return eval(self.text, scope | dict(zip(self.parameters, args, strict=True)))

    def takes(self, args):
        try:
            self.run(copy.deepcopy(args))
        except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
            return False
        return True

    def gives_array_of_no_dimensions(self, args):
        result = self.run(copy.deepcopy(args)) if self.takes(args) else None
        return isinstance(result, np.ndarray) and not result.ndim

    def arguments(self, kind, values="ordinary", seed=0):
        """`values` is "ordinary", "edges" or "empty"."""
        rng = np.random.default_rng(seed)
        return tuple(_argument(sort, kind, values, rng) for sort in self.sorts)


def each_row(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def row_family(row):
    """SciPy's rows are many and slow to try, so each package's are told apart only by lowering."""
    if not row.name.startswith("scipy."):
        return row.name
    return row.name.split(".")[1], type(row.lowerings[0])


def calls_of(row):
    signatures = [" ".join(text.split()) for text in row.signatures.split("|") if text]
    as_method = row.name.startswith(METHOD_OWNERS)
    calls = [_call(row, signature, as_method) for signature in signatures]
    return calls + [_call(row, signature, True) for signature in signatures[:1] if row.method]


def _call(row, signature, as_method):
    function = row.name.removeprefix("builtins.").replace("numpy.ufunc.", "numpy.add.")
    tree, sorts = ast.parse(f"{function}({signature})", mode="eval").body, []
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in SHAPES)
    for node in sorted(names, key=lambda node: node.col_offset):
        sorts.append(node.id)
        node.id = f"p{len(sorts) - 1}"
    if as_method:
        tree.func = ast.Attribute(tree.args.pop(0), row.last_name)
    depth = 1 + function.startswith("scipy.") + function.startswith(SUBPACKAGES)
    return Call(".".join(row.name.split(".")[:depth]), ast.unparse(tree), tuple(sorts))


def _argument(sort, kind, values, rng):
    shape, dtype = SHAPES[sort], np.dtype(kind)
    if values == "empty" and shape:
        shape = (0, 0) if sort == "square" else (0, *shape[1:])
    if sort == "count":
        return {"empty": 0, "edges": int(rng.integers(-1, 8))}.get(values, 3)
    if sort == "text":
        letters = " \t\x1c/09:@AZ[`az{\xdf\xb2" if values == "edges" else "aB3 "
        return "".join(rng.choice(list(letters), shape))
    if sort == "mask":
        return rng.permutation(np.arange(shape[0]) % 2 == 0)
    if sort == "indices":
        return rng.integers(*((-6, 6) if values == "edges" else (0, 5)), shape)
    numbers = np.asarray((_edges if values == "edges" else _ordinary)(dtype, shape, rng), dtype)
    if sort == "square" and values != "edges":
        return (numbers + numbers.conj().T + np.diag(40 + 15 * np.arange(len(numbers)))).astype(
            dtype
        )
    if sort in ("rising", "bins"):
        return np.sort(
            numbers if sort == "rising" else np.where(numbers == numbers, numbers, kind(1))
        )
    if sort == "items":
        return numbers.tolist() if kind in PYTHON_TYPES else list(numbers)
    return numbers if shape else kind(numbers[()])


def _ordinary(dtype, shape, rng):
    """Within most functions' domains."""
    if dtype.kind in "biu":
        return rng.integers(0, 2, shape) if dtype.kind == "b" else rng.integers(1, 6, shape)
    real, imaginary = rng.uniform(0.05, 0.95, (2, *shape)) * rng.choice([1, 1, 3])
    return real + 1j * imaginary if dtype.kind == "c" else real


def _edges(dtype, shape, rng):
    """Ties, zeros of both signs, halves, the type's limits and what is not finite."""
    if dtype.kind == "b":
        return np.full(shape, rng.integers(2))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        pool = np.array([0, 0, 1, 2, 7, max(limits.min, -1), max(limits.min, -7)], dtype)
        extremes = np.array([limits.min, limits.max], dtype)
        if shape:  # not both, whose sum would depend on the order of its terms
            extremes = rng.choice(extremes, 1)
    else:
        pool = np.array([0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3, 2, 40])
        extremes = np.array([np.nan, np.inf, -np.inf, np.finfo(dtype).smallest_normal / 2])
    if dtype.kind == "c":  # what is not finite has no agreed meaning among complex numbers
        return rng.choice(pool, shape) + 1j * rng.choice(pool, shape)
    rare = rng.random(shape) < (rng.choice([0, 0.3]) if shape else 0.4)
    return np.where(rare, rng.choice(extremes, shape), rng.choice(pool, shape))
