"""Print a library call: to CuPy where that means the same, else to the original on the host."""

import ast
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ports import ops
from ports.analysis.arrays.examples import dtype_kind, numpy_object
from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.library import (
    OUTPUT_PARAMETERS,
    words,
    writes_first,
)
from ports.analysis.arrays.values import (
    Array,
    Function,
    Known,
    Unknown,
    holds_arrays,
    is_number,
    is_sequence,
    kind_of,
)
from ports.front.numpy_rules import widens_singles
from ports.libraries.cupy import differences
from ports.libraries.cupy.placement import Code, Place, Placement, may_be_array
from ports.libraries.splicing import Replaced, as_argument
from ports.ops.cupy_names import cupy_name
from ports.ops.row import Access, Needs

CONVERSIONS = words("numpy.array numpy.asarray numpy.ascontiguousarray")
HOST_METHODS = words("item tobytes tolist")  # CuPy's own bring their result down

Placer = Callable[[ast.expr], str]


class LibraryPrinter(Placement):
    def library_call(self, node: ast.Call, name: str) -> Code:
        if replacement := self.context.options.replacements.get(name):
            self.context.has_replaced = True
            self.names.imports.update(replacement.imports)
            text = self.with_arguments(node, replacement.expression, self.value)
            return self.from_device(node, text)
        self._refuse_differences(node, name, node.args)
        from_sizes = differences.is_maker(name, Access.READS_SHAPE)
        makes_array = from_sizes and holds_arrays(self.type_of(node))
        if not makes_array and not any(holds_arrays(self.type_of(a)) for a in arguments_of(node)):
            return self.on_host(node, self.names.library(name))
        if special := self._special(node, name, node.args):
            return special
        helper = differences.gpu_helper(name)
        is_lacking = not cupy_name(name) or name.startswith("scipy.spatial.")
        if helper and is_lacking and not keyword_of(node, "out"):
            function = self.names.helper(helper)
            return self._on_device(node, function, name, differences.positional_names(name))
        if reason := differences.why_on_host(name, len(node.args), _keyword_names(node, name)):
            self._refuse_on_host(node, name, reason)
            return self.on_host(node, self.names.library(name), reason)
        if helper and (name.startswith("scipy.") or kind_of(self.type_of(node)) in ("f", None)):
            function = self.names.helper(helper)
        else:
            function = self.names.library(differences.device_name(name) or "")
        code = self._on_device(node, function, name, differences.positional_names(name))
        return Code(f"bool({code.text})") if name in differences.RETURN_PYTHON_BOOL else code

    def array_method(self, node: ast.Call, owner: ast.expr, method: str) -> Code:
        """Treated as the function of the same name, with the array as its first argument."""
        name, args = f"numpy.{method}", [owner, *node.args]
        self._refuse_differences(node, name, args)
        if special := self._special(node, name, args):
            return special
        if reason := differences.why_method_on_host(method, len(args), _keyword_names(node, name)):
            self._refuse_on_host(node, name, reason)
            return self.on_host(node, self.bound(node, owner, self.host), reason)
        function = self.bound(node, owner, self.value)
        code = self._on_device(node, function, name, differences.positional_names(name)[1:])
        return Code(code.text) if method in HOST_METHODS else code

    def with_arguments(self, node: ast.Call, function: str, place: Placer) -> str:
        placed: Replaced = {argument: place(argument) for argument in arguments_of(node)}
        return self.splicer.splice(node, {node.func: function, **placed})

    def bound(self, node: ast.Call, owner: ast.expr, place: Placer) -> str:
        return self.splicer.splice(node.func, {owner: place(owner)})

    def on_host(self, node: ast.Call, function: str, why: str | None = None) -> Code:
        if why and holds_arrays(self.type_of(node)):
            self.note(node, "host", f"stays on the CPU, since {why}")
        return Code(self.with_arguments(node, function, self.host), Place.HOST)

    def _on_device(self, node: ast.Call, function: str, name: str, names: Sequence[str]) -> Code:
        parameters = dict(zip(node.args, names, strict=False))
        parameters |= {keyword.value: keyword.arg or "" for keyword in node.keywords}

        widens = self.context.old_numpy and widens_singles(name)

        def place(argument: ast.expr) -> str:
            text = self._argument(argument, name, parameters.get(argument, ""))
            is_data = argument is arguments_of(node)[0] and may_be_array(self.type_of(argument))
            return self.wrap("in_double", argument, text) if widens and is_data else text

        kept = [item for item in node.keywords if not differences.is_ignored(name, item.arg)]
        added = ['method="direct"'] * self._needs_method(node, name, parameters.values())
        if kept == node.keywords and not added:
            return self.from_device(node, self.with_arguments(node, function, place))
        texts = _texts(node.args, kept, place) + added
        return self.from_device(node, f"{function}({', '.join(texts)})")

    def _needs_method(self, node: ast.Call, name: str, given: Iterable[str]) -> bool:
        if name not in differences.NEED_METHOD or "method" in given:
            return False
        data = self.type_of(arguments_of(node)[0])
        return not (isinstance(data, Array) and data.ndim == 1)

    def _argument(self, node: ast.expr, function: str, parameter: str) -> str:
        if parameter in differences.HOST_PARAMETERS:
            return self.host(node)
        if function.startswith("scipy.sparse.linalg.") and parameter in ("A", "a", "M"):
            return self.wrap("for_products", node, self.value(node))
        if parameter in differences.SEQUENCE_PARAMETERS and isinstance(node, ast.Tuple | ast.List):
            return self.splicer.splice(node, {item: self._data(item) for item in node.elts})
        if parameter in ("x1", "x2") or function in ("numpy.where", "numpy.clip"):
            return self.array_operand(node)
        if parameter not in differences.DATA_PARAMETERS or function in CONVERSIONS:
            return self.value(node)
        row = ops.find(function)
        if row and row.gpu_needs is not Needs.NOTHING:
            test = "not_empty" if row.gpu_needs is Needs.ELEMENTS else "finite"
            return self.wrap(test, node, self._data(node))
        stays = parameter in differences.NUMBER_PARAMETERS and is_number(self.type_of(node))
        return self.value(node) if stays else self._data(node)

    def _data(self, node: ast.expr) -> str:
        kind = self.type_of(node)
        if is_sequence(kind) or is_number(kind):
            return self.as_array(node, self.operand(node).text)
        return self.value(node)

    def _special(self, node: ast.Call, name: str, args: list[ast.expr]) -> Code | None:
        printers = self._cast, self._checked, self._along_axis, self._where
        return next(filter(None, (printer(node, name, args) for printer in printers)), None)

    def _where(self, node: ast.Call, name: str, args: list[ast.expr]) -> Code | None:
        """`np.divide(a, b, out=c, where=mask)`, which CuPy's ufuncs do not take."""
        out, mask = keyword_of(node, "out"), keyword_of(node, "where")
        is_ufunc = isinstance(numpy_object(name), np.ufunc) if name.startswith("numpy.") else False
        inexact = differences.gpu_helper(name) or not cupy_name(name)
        if not (is_ufunc and out and mask and len(node.keywords) == 2) or inexact:
            return None
        operands = ", ".join(as_argument(arg, self.array_operand(arg)) for arg in args)
        values = f"{self.names.library(cupy_name(name) or '')}({operands})"
        rest = ", ".join(_texts([], node.keywords, self.value))
        return self.from_device(node, f"{self.names.helper('stored_where')}({values}, {rest})")

    def _along_axis(self, node: ast.Call, name: str, args: list[ast.expr]) -> Code | None:
        """A reduction along an axis, which CuPy may do with few of the GPU's threads."""
        given = {keyword.arg for keyword in node.keywords}
        has_axis = len(args) + ("axis" in given) == 2 and given <= {"axis", "dtype", "keepdims"}
        if not (name in differences.AXIS_REDUCTIONS and args and has_axis):
            return None
        kind = self.type_of(args[0])
        if not isinstance(kind, Array) or kind.ndim == 1:
            return None
        array = self.wrap("along_axis", args[0], self.value(args[0]))
        texts = _texts(args[1:], node.keywords, self.value)
        return self.from_device(node, f"{array}.{short_name(name)}({', '.join(texts)})")

    def _cast(self, node: ast.Call, name: str, args: list[ast.expr]) -> Code | None:
        """A conversion that may be of floats to integers, or one such as `np.int16(array)`."""
        given = keyword_of(node, "dtype") or next(iter(args[1:]), None)
        if _is_scalar_type(name):
            dtype = self.names.library(name)
        elif given and name in {"numpy.astype", *CONVERSIONS}:
            if not may_cast_to_integer(self.type_of(args[0]), self.type_of(node)):
                return None
            dtype = self.value(given)
        else:
            return None
        helper = self.names.helper("cast_like_numpy")
        return self.from_device(node, f"{helper}({self.value(args[0])}, {dtype})")

    def _checked(self, node: ast.Call, name: str, args: list[ast.expr]) -> Code | None:
        """A call that takes indices, which CuPy would wrap."""
        owner, _, method = name.rpartition(".")
        ufunc = cupy_name(owner) if method == "at" else None
        if not (args and (ufunc or name in differences.CHECKED_INDEXING)):
            return None
        if any(keyword.arg not in ("indices", "values", "axis") for keyword in node.keywords):
            self.decline(node, f"CuPy's `{method}` treats indices out of range differently")
        array = self.wrap("checked", args[0], self._data(args[0]))
        texts = [self.names.library(ufunc)] if ufunc else []
        texts += _texts(args[1:], node.keywords, self.value)
        return self.from_device(node, f"{array}.{method}({', '.join(texts)})")

    def _refuse_differences(self, node: ast.Call, name: str, args: list[ast.expr]) -> None:
        options = {item.value for item in arguments_of(node) if isinstance(item, ast.Constant)}
        if isinstance(stable := keyword_of(node, "stable"), ast.Constant) and stable.value:
            options.add("stable")
        data_kind = kind_of(self.type_of(args[0])) if args else None
        if reason := differences.why_declined(name, options, data_kind):
            self.decline(node, reason)

    def _refuse_on_host(self, node: ast.Call, name: str, reason: str) -> None:
        """The host would work on copies, so changes to them and calls back with them are lost."""
        result = self.type_of(node)
        is_view = isinstance(result, Array) and result.roots != {node}
        if (
            any(keyword_of(node, parameter) for parameter in OUTPUT_PARAMETERS)
            or (is_view and not result.roots.isdisjoint(self.analysis.changed))
            or any(map(writes_first, ops.by_last_name(short_name(name))))
        ):
            self.decline(node, f"`{name}` works in place, and cannot run on the GPU: {reason}")
        if any(isinstance(self.type_of(part), Function) for part in arguments_of(node)):
            self.decline(node, f"`{name}` calls back, and cannot run on the GPU: {reason}")


def may_cast_to_integer(source: Known, target: Known) -> bool:
    """Whether floats on the device may become integers."""
    floats = isinstance(source, Array | Unknown) and kind_of(source) in ("f", None)
    return floats and kind_of(target) in ("i", None)


def arguments_of(node: ast.Call) -> list[ast.expr]:
    return [*node.args, *(keyword.value for keyword in node.keywords)]


def keyword_of(node: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in node.keywords if keyword.arg == name), None)


def _keyword_names(node: ast.Call, function: str) -> list[str]:
    names = (keyword.arg or "**" for keyword in node.keywords)
    return [name for name in names if not differences.is_ignored(function, name)]


def _is_scalar_type(name: str) -> bool:
    found = numpy_object(name) if name.startswith("numpy.") else None
    return isinstance(found, type) and dtype_kind(found) is not None


def _texts(args: Sequence[ast.expr], keywords: Sequence[ast.keyword], place: Placer) -> list[str]:
    positional = [as_argument(argument, place(argument)) for argument in args]
    return positional + [(f"{k.arg}=" if k.arg else "**") + place(k.value) for k in keywords]
