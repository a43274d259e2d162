"""One NumPy or SciPy call, made by CuPy on the device's copies of its arrays."""

import importlib
from collections.abc import Callable
from typing import Any

import cupy as cp
import numpy as np

from ports.runtime.device_copies import DeviceCopies, Mirror
from ports.runtime.kernel_guards import require, require_elements
from ports.runtime.like_numpy import _is_sparse, on_host
from ports.runtime.numpy_version import require_cupy_like_numpy
from ports.runtime.reach import _SCALARS

# CuPy wants device arrays for these parameters, where NumPy also takes lists and numbers.
_DATA_PARAMETERS = frozenset({
    "a", "A", "ar", "ar1", "ar2", "arr", "array", "ary", "condition", "element", "footprint", "fp",
    "in1", "in2", "input", "structure", "test_elements", "v", "weights", "X", "XA", "XB", "x", "xp",
    "y",
})  # fmt: skip
_LIST_PARAMETERS = _DATA_PARAMETERS | {"b", "index", "m", "p", "values", "x1", "x2"}  # not numbers
# CuPy wants these on the host, where NumPy also takes arrays.
_HOST_PARAMETERS = frozenset({
    "axes", "axis", "dimensions", "indices_or_sections", "kth", "newshape", "offsets",
    "output_shape", "pad_width", "range", "reps", "shape", "shift", "sigma", "size", "zoom",
})  # fmt: skip
_HINTS = ("check_finite", "subok", "workers", "overwrite_")  # to the CPU's implementation
_SPARSE_PARTS = {"csr": "data indices indptr", "csc": "data indices indptr", "dia": "data offsets"}


class OnGpu:
    """CuPy's counterpart of a function, with what the op table says of it.

    `parameters` are the positional ones, and after a semicolon any others: those that mean the
    same on both sides. `access` is "writes" for one that changes its first argument, "shape" for
    one that reads no element of it, and "makes" for one that needs no array to be worth running.
    `needs` is "elements", "finite" or "floats" if CuPy's answer is the same only for such arrays.
    """

    def __init__(
        self, function: Any, parameters: str = "*;**", access: str = "", needs: str = ""
    ) -> None:
        self.function, self.access, self.needs = function, access, needs
        positional, _, others = parameters.partition(";")
        self.positional, self.keywords = positional.split(), {*f"{positional} {others}".split()}

    def named(self, args: Any, options: dict[str, Any]) -> list[tuple[str, Any]]:
        names = self.positional
        require(len(args) <= len(names) or "*" in names, "CuPy's takes other arguments")
        if options and "**" not in self.keywords:
            require(self.keywords.issuperset(options), "CuPy's takes other arguments")
        padded = names + [""] * (len(args) - len(names))
        return [*zip(padded, args, strict=False), *options.items()]


class CupyCall:
    """It raises before anything is changed, so NumPy can then make the call."""

    def __init__(self, copies: DeviceCopies, callback: Callable[[Any], Any]) -> None:
        self._copies, self._callback = copies, callback
        self._sent: list[tuple[Any, Any, Mirror]] = []  # each host array, its twin and its mirror
        self._given: list[Any] = []  # to CuPy
        self.has_effects = False  # so it cannot be made again

    def run(self, on_gpu: OnGpu, args: Any, options: dict[str, Any]) -> Any:
        if options:
            options = {k: v for k, v in options.items() if not k.startswith(_HINTS)}
        given = self._given
        written: list[Any] = []
        for position, (name, value) in enumerate(on_gpu.named(args, options)):
            is_first = position == 0
            if name in ("out", "output") or (is_first and on_gpu.access in ("writes", "fills")):
                written += value if type(value) is tuple else [value]
            is_unread = is_first and on_gpu.access in ("shape", "fills")
            given.append(self._argument(name, value, is_unread))
        written = [array for array in written if type(array) is np.ndarray]
        for array in written:
            is_plain = array.ndim and array.flags.writeable
            require(is_plain and self._copies.can_keep(array), "NumPy has to write it")
        if on_gpu.needs:
            require_elements(cp, *given, finite=on_gpu.needs != "elements")
            require(on_gpu.needs != "floats" or given[0].dtype.kind in "fc", "it is not of floats")
        keywords = dict(zip(options, given[len(args) :], strict=True))
        result = on_gpu.function(*given[: len(args)], **keywords)
        for array, _, mirror in self._sent if written else ():
            if any(array is each for each in written):
                self.has_effects = True
                mirror.changed_on_device(*mirror.span_of(array))
                if mirror.owner is None:  # a callback has had everything brought back
                    mirror.bring_back(0, mirror.size)
                mirror.poison()
        return self._result(result)

    def _argument(self, name: str, value: Any, is_unread: bool = False) -> Any:
        kind = type(value)
        if name.startswith("overwrite_"):
            return False
        if kind in _SCALARS and kind is not range:
            return cp.asarray(value) if name in _DATA_PARAMETERS and value is not None else value
        if name in _HOST_PARAMETERS:
            self._copies.for_value(value := on_host(value), changes=False)
            return value.tolist() if type(value) is np.ndarray else value
        if kind is np.ndarray and not value.ndim:
            self._copies.for_host(value, changes=False)
            return self._argument(name, value[()])
        if kind is np.ndarray:
            return self._twin(value, is_unread)
        if kind in (list, tuple, range):
            inner = "a" if name in ("arrays", "tup") else ""
            items = value if kind is range else kind([self._argument(inner, x) for x in value])
            return cp.asarray(items) if name in _LIST_PARAMETERS else items
        if _is_sparse(value):
            return self._sparse(value)
        if name == "callback":
            return lambda *args: self._call_back(value, args)
        is_plain = isinstance(value, (cp.ndarray, slice, type, np.dtype)) or name == "file"
        require(is_plain or hasattr(value, "__fspath__"), f"CuPy takes no {kind.__name__}")
        return value

    def _twin(self, array: Any, is_unread: bool) -> Any:
        dtype, copies = array.dtype, self._copies
        is_held = dtype.char in "?bBhHiIlLqQefdFD" and dtype.isnative and array.flags.aligned
        require(is_held, "CuPy has no such arrays")
        if dtype.kind in "iu" and dtype != np.int64:
            require_cupy_like_numpy()
        if array.base is not None and not copies.can_keep(array):
            copies.for_host(array, changes=False)
        mirror = copies.mirror_for(array)
        if not (is_unread and array.flags.forc):
            mirror.send(*mirror.span_of(array))
        self._sent.append((array, twin := mirror.twin_of(array), mirror))
        return twin

    def _sparse(self, matrix: Any) -> Any:
        """As CSR, since CuPy would convert any other format again for every product."""
        is_usable = matrix.format == "dia" or getattr(matrix, "_has_canonical_format", False)
        if not (is_usable and matrix.format in _SPARSE_PARTS):
            self._copies.for_value([*vars(matrix).values()], changes=False)
            if matrix.format != "csr" or not matrix.has_canonical_format:
                matrix = matrix.tocsr(copy=True)
                matrix.sum_duplicates()
        names = _SPARSE_PARTS[matrix.format].split()
        make = getattr(importlib.import_module("cupyx.scipy.sparse"), f"{matrix.format}_matrix")
        twin = make(tuple(self._twin(getattr(matrix, n), False) for n in names), shape=matrix.shape)
        if matrix.format == "csr":
            twin.has_canonical_format = True  # or it would look again, and wait for the answer
        return twin.tocsr()

    def _call_back(self, function: Any, args: Any) -> Any:
        self.has_effects = True
        own = [each.copy() if isinstance(each, cp.ndarray) else each for each in args]
        return self._callback(function)(*self._result(own))

    def _result(self, value: Any) -> Any:
        """Only a lone new array stays CuPy's. A view of a twin becomes that view of its array."""
        if type(value) in _SCALARS or isinstance(value, np.dtype):
            return value
        if isinstance(value, (tuple, list)):
            own = [self._result(item) for item in value]  # of which some may share their memory
            own = [x.copy() if type(x) is cp.ndarray and x.base is not None else x for x in own]
            items = [real_value(item, self._copies) for item in own]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        if type(value) is dict:
            return dict(zip(value, self._result([*value.values()]), strict=True))
        require(type(value) is cp.ndarray, f"a {type(value).__name__} cannot leave the GPU")
        require(value.dtype.kind in "biufc", "CuPy has no such arrays")
        if not value.ndim:
            return value.get().view(value.dtype.str)[()]
        for array, twin, _ in self._sent:
            if value is twin:
                return array
        for array, _, mirror in self._sent if value.size else ():
            if 0 <= (offset := value.data.ptr - mirror.pointer) < mirror.size:
                require(mirror.owner is not None, "NumPy has to make this view")
                view = np.ndarray(
                    value.shape, value.dtype.str, mirror.owner().ravel("K"), offset, value.strides
                )
                view.flags.writeable &= array.flags.writeable
                return view
        return value if value.flags.c_contiguous or self._keeps_order(value) else value.copy()

    def _keeps_order(self, result: Any) -> bool:
        """Otherwise NumPy's result would be in C order, where CuPy's `einsum` or `eigh` is not."""
        arrays = [each for each in self._given if type(each) is cp.ndarray]
        is_asked = any(type(each) is str and each == "F" for each in self._given)
        return is_asked or any(
            not each.flags.c_contiguous or cp.may_share_memory(each, result) for each in arrays
        )


def real_value(value: Any, copies: DeviceCopies) -> Any:
    """A new array of CuPy's becomes one of the program's, with its elements left on the device."""
    if type(value) is not cp.ndarray:
        return value
    is_all = value.base is None or value.base.nbytes == value.nbytes
    is_dense = value.flags.c_contiguous or value.flags.f_contiguous
    return copies.adopt(value if is_all and is_dense else value.copy())
