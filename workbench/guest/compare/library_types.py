"""Values of other libraries, as an outline in words and the plain parts that they are made of."""

from __future__ import annotations

import array as stdlib_array
import contextlib
import io
from typing import Any

import numpy as np

from ..facts import drawn_image, image_behind, is_a
from .figures import drawn_parts, is_drawing

TENSOR_VALUES = "[...]"

Parts = tuple[str, dict[str, Any]]  # each part is named by what follows the value's own path


def parts_of(value: Any) -> Parts | None:
    if isinstance(value, np.ma.MaskedArray):
        zero: Any = np.zeros((), value.dtype)
        filled = np.array(value.filled(zero))
        return "", {".mask": np.ma.getmaskarray(value).copy(), ".filled(0)": filled}
    if isinstance(value, (bytearray, memoryview, stdlib_array.array)):
        return "", {"[:]": np.array(value)}
    if isinstance(value, (io.StringIO, io.BytesIO)):
        return "", {".getvalue()": value.getvalue()}
    if isinstance(value, (io.TextIOWrapper, io.BufferedWriter)):  # its content is a written file
        return "closed" if value.closed else "open", {}
    if is_a(value, "tqdm", "tqdm"):  # the rest is times and rates
        return f"{value.n} of {value.total}", {}
    is_access = type(value).__name__ == "PixelAccess"
    if image := image_behind(value) if is_access else drawn_image(value):
        return "", {".image": image}
    if is_a(value, "PIL.Image", "Image"):
        with contextlib.suppress(OSError, ValueError):  # it is closed
            pixels = {".pixels": np.array(value), ".getpalette()": value.getpalette()}
            return value.mode, pixels | {".info": value.info}
    if is_drawing(value):
        return "", drawn_parts(value)
    if is_sparse(value):
        return _sparse(value)
    if is_a(value, "pandas", "DataFrame"):
        return _frame(value)
    if is_a(value, "pandas", "Series"):
        return f"name {value.name!r}", _index(".index", value.index) | _column(".values", value)
    if is_a(value, "pandas", "Index"):
        return "", _index("", value)
    if is_a(value, "polars", "DataFrame"):
        columns = {f"[{column.name!r}]": column for column in value.get_columns()}
        return f"shape {value.shape}, columns {value.columns}", columns
    if is_a(value, "polars", "Series"):
        return f"name {value.name!r}, {value.dtype}", _polars_column(value)
    if is_a(value, "networkx", "Graph"):  # its other attributes are caches
        nodes, edges = list(value.nodes(data=True)), list(value.edges(data=True))
        return "", {".graph": value.graph, ".nodes": nodes, ".edges": edges}
    if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray):
        device = f" on {value.device.type}" if is_a(value, "torch", "Tensor") else ""
        return f"{value.dtype}{device}", {TENSOR_VALUES: on_host(value)}
    return None


def is_sparse(value: object) -> bool:
    return is_a(value, "scipy.sparse", "spmatrix") or is_a(value, "scipy.sparse", "sparray")


def on_host(tensor: Any) -> Any:
    if is_a(tensor, "torch", "Tensor"):
        host = tensor.detach().cpu()
        host = host.to_dense() if host.is_sparse else host.resolve_conj()
        return (host.float() if "bfloat16" in str(host.dtype) else host).numpy()
    return tensor.get() if is_a(tensor, "cupy", "ndarray") else np.array(tensor)


def _sparse(matrix: Any) -> Parts:
    """By its entries, whatever order they are stored in."""
    rows = matrix.tocsr(copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    pattern = {".indptr": rows.indptr.astype(np.int64), ".indices": rows.indices.astype(np.int64)}
    return f"shape {matrix.shape}", pattern | {".data": rows.data}


def _frame(frame: Any) -> Parts:
    parts = _index(".columns", frame.columns) | _index(".index", frame.index)
    for position, (label, column) in enumerate(frame.items()):
        name = f"[{label!r}]" if frame.columns.is_unique else f".iloc[:, {position}]"
        parts |= _column(name, column)
    return f"shape {frame.shape}", parts


def _polars_column(column: Any) -> dict[str, Any]:
    present = column.drop_nulls()
    is_plain = column.dtype.is_float() or column.dtype.is_temporal() or column.dtype.is_integer()
    fits_numpy = is_plain and "128" not in str(column.dtype)
    return {
        ".is_null()": np.array(column.is_null().to_numpy()),
        ".drop_nulls()": np.array(present.to_numpy()) if fits_numpy else present.to_list(),
    }


def _index(name: str, index: Any) -> dict[str, Any]:
    parts = {f"{name}.names": repr(list(index.names))}
    for level in range(index.nlevels):
        parts |= _column(f"{name}.level({level})", index.get_level_values(level))
    return parts


def _column(name: str, column: Any) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and not dtype.hasobject:
        return {name: np.array(column.to_numpy())}
    if dtype.name == "category":
        parts = {f"{name}.dtype": f"category, ordered={dtype.ordered}"}
        parts |= _column(f"{name}.categories", dtype.categories)
        return parts | {f"{name}.codes": np.array(column.array.codes)}
    present = column.dropna().to_numpy(dtype.base if dtype.kind == "M" else None)
    return {
        f"{name}.dtype": str(dtype),
        f"{name}.isna()": np.array(column.isna()),
        f"{name}.dropna()": np.array(present),
    }
