"""Print a call: to CuPy where that means the same, and otherwise to the original on the host."""

import ast
from collections.abc import Callable, Sequence

from ports.analysis.arrays.calls import POOL_MAPS, PROGRESS_BARS
from ports.analysis.arrays.examples import dtype_kind, numpy_object
from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.library import (
    CHANGE_FIRST_ARGUMENT,
    CHANGING_METHODS,
    OUTPUT_PARAMETERS,
    matches,
    words,
)
from ports.analysis.arrays.state import PARALLEL_CALL, USER_CALL
from ports.analysis.arrays.values import (
    Array,
    Function,
    Known,
    Plain,
    RandomSource,
    Sparse,
    Unknown,
    holds_arrays,
    is_number,
    is_sequence,
    kind_of,
)
from ports.libraries.cupy import differences
from ports.libraries.cupy.names import cupy_name
from ports.libraries.cupy.placement import Code, Place, Placement, may_be_array
from ports.libraries.cupy.splicing import Replaced, as_argument, as_operand

ITERATING_BUILTINS = words("all any enumerate iter list map max min reversed sorted sum tuple zip")
TEXT_BUILTINS = words("format print repr str")
CONVERSIONS = words("numpy.array numpy.asarray numpy.ascontiguousarray")
HOST_METHODS = words("item tobytes tolist")  # CuPy's own bring their result down
STABLE_SORTS = ("stable", "mergesort", True)


class CallPrinter(Placement):
    def call(self, node: ast.Call) -> Code:
        callees = self.analysis.callees.get(node, {USER_CALL})
        if len(callees) > 1:
            self.decline(node, f"this calls different things: {', '.join(sorted(callees))}")
        (callee,) = callees
        if callee.startswith(".") and isinstance(node.func, ast.Attribute):
            return self._method(node, node.func.value, node.func.attr)
        if callee.startswith("builtins."):
            return self._builtin(node, short_name(callee))
        if callee == PARALLEL_CALL:
            jobs = self.value(node.args[0])
            return Code(f"[{jobs[1:-1]}]" if isinstance(node.args[0], ast.GeneratorExp) else jobs)
        if callee in PROGRESS_BARS or callee.startswith("itertools."):
            function = self.names.library(callee)
            return Code(self._with_arguments(node, function, self._iterated_if_positional(node)))
        if callee == "joblib.delayed":
            return Code(as_operand(node.args[0], self.value(node.args[0])))
        if callee == USER_CALL or callee == "functools.partial":
            return Code(self._with_arguments(node, self.value(node.func), self.value))
        return self._library(node, callee)

    def _with_arguments(
        self, node: ast.Call, function: str, place: Callable[[ast.expr], str]
    ) -> str:
        placed: Replaced = {argument: place(argument) for argument in _arguments(node)}
        return self.splicer.splice(node, {node.func: function, **placed})

    def _builtin(self, node: ast.Call, name: str) -> Code:
        if name == "abs":
            operand = self.operand(node.args[0])
            return Code(self.splicer.splice(node, {node.args[0]: operand.text}), operand.place)
        if name in ("bool", "complex", "float", "int"):
            return Code(self._with_arguments(node, name, lambda part: self.operand(part).text))
        if name in ITERATING_BUILTINS and not (name in ("max", "min") and len(node.args) > 1):
            return Code(self._with_arguments(node, name, self._iterated_if_positional(node)))
        if name == "divmod":
            return self._on_host(node, name, "CuPy's `divmod` is inexact for floats")
        if name == "open":
            self._refuse_writing(node)
        if name == "print":
            if _keyword(node, "file"):
                self.decline(node, "output to a file could not be taken back if the port failed")
            return Code(
                self._with_arguments(node, f"{self.names.name('call', 'gpu')}.print", self.host)
            )
        return Code(
            self._with_arguments(node, name, self.host if name in TEXT_BUILTINS else self.value)
        )

    def _iterated_if_positional(self, node: ast.Call) -> Callable[[ast.expr], str]:
        return lambda part: self.iterable(part) if part in node.args else self.value(part)

    def _refuse_writing(self, node: ast.Call) -> None:
        mode = _keyword(node, "mode") or next(iter(node.args[1:]), None)
        if mode and not (isinstance(mode, ast.Constant) and set(str(mode.value)) <= set("rbt")):
            self.decline(node, "a written file could not be taken back if the port failed")

    def _library(self, node: ast.Call, name: str) -> Code:
        if replacement := self.printing.replacements.get(name):
            self.names.imports.update(replacement.imports)
            return self.from_device(
                node, self._with_arguments(node, replacement.expression, self.value)
            )
        self._refuse_differences(node, name, node.args)
        given = [self.type_of(part) for part in _arguments(node)]
        makes_array = matches(name, differences.MAKERS) and holds_arrays(self.type_of(node))
        if not makes_array and not any(map(holds_arrays, given)):
            return self._on_host(node, self.names.library(name), None)
        if special := self._cast(node, name, node.args) or self._checked(node, name, node.args):
            return special
        keywords = [
            item.arg or "**" for item in node.keywords if not differences.is_ignored(name, item.arg)
        ]
        if reason := differences.why_on_host(name, len(node.args), keywords):
            self._refuse_on_host(node, name, reason)
            return self._on_host(node, self.names.library(name), reason)
        if name in differences.FLOORED_DIVISIONS and kind_of(self.type_of(node)) in ("f", None):
            function = self.names.helper(differences.FLOORED_DIVISIONS[name])
        else:
            function = self.names.library(differences.device_name(name) or "")
        text = self._on_device(node, function, name, differences.positional_names(name))
        if name in differences.RETURN_PYTHON_BOOL:
            return Code(f"bool({self.from_device(node, text).text})")
        if short_name(name) in CHANGE_FIRST_ARGUMENT or name in (
            "numpy.ndim",
            "numpy.shape",
            "numpy.size",
        ):
            return Code(self.from_device(node, text).text)
        return self.from_device(node, text)

    def _method(self, node: ast.Call, owner: ast.expr, method: str) -> Code:
        kind = self.type_of(owner)
        if kind == Plain("pool") and method in POOL_MAPS:
            return self._pool_map(node, method)
        if isinstance(kind, RandomSource | Plain):
            drawing = (
                "it draws from the host's random stream" if isinstance(kind, RandomSource) else None
            )
            return self._on_host(node, self._bound(node, owner, self.value(owner)), drawing)
        name = f"numpy.{method}"
        if isinstance(kind, Sparse) or not may_be_array(kind) or not _is_array_method(method):
            text = self._with_arguments(
                node, self._bound(node, owner, self.value(owner)), self.value
            )
            return self.from_device(node, text) if may_be_array(kind) else Code(text)
        args = [owner, *node.args]
        self._refuse_differences(node, name, args)
        if special := self._cast(node, name, args) or self._checked(node, name, args):
            return special
        keywords = [
            item.arg or "**" for item in node.keywords if not differences.is_ignored(name, item.arg)
        ]
        free_form = method in (
            "astype",
            "clip",
            "copy",
            "reshape",
            "transpose",
        )  # unlike the function
        reason = None if free_form else differences.argument_obstacle(name, len(args), keywords)
        if cupy_name(f"numpy.ndarray.{method}") is None:
            reason = "CuPy does not have it"
        if reason:
            self._refuse_on_host(node, name, reason)
            return self._on_host(node, self._bound(node, owner, self.host(owner)), reason)
        function = self._bound(node, owner, self.value(owner))
        text = self._on_device(node, function, name, differences.positional_names(name)[1:])
        code = self.from_device(node, text)
        return Code(text) if method in HOST_METHODS | CHANGING_METHODS else code

    def _bound(self, node: ast.Call, owner: ast.expr, text: str) -> str:
        return self.splicer.splice(node.func, {owner: text})

    def _on_host(self, node: ast.Call, function: str, why: str | None) -> Code:
        if why and holds_arrays(self.type_of(node)):
            self.note(node, "host", f"stays on the CPU, since {why}")
        return Code(self._with_arguments(node, function, self.host), Place.HOST)

    def _on_device(
        self, node: ast.Call, function: str, name: str, positional: Sequence[str]
    ) -> str:
        parameters = dict(zip(node.args, positional, strict=False))
        parameters |= {keyword.value: keyword.arg or "" for keyword in node.keywords}
        placed: Replaced = {
            part: self._argument(part, name, parameters.get(part, "")) for part in _arguments(node)
        }
        kept = [item for item in node.keywords if not differences.is_ignored(name, item.arg)]
        if len(kept) == len(node.keywords):
            return self.splicer.splice(node, {node.func: function, **placed})
        return _call_text(function, node.args, kept, placed.__getitem__)

    def _argument(self, node: ast.expr, function: str, parameter: str) -> str:
        kind = self.type_of(node)
        if parameter in differences.HOST_PARAMETERS:
            return self.host(node)
        if function.startswith("scipy.sparse.linalg.") and parameter in ("A", "a", "M"):
            return self.wrap("for_products", node, self.value(node))
        if parameter in differences.SEQUENCE_PARAMETERS and isinstance(node, ast.Tuple | ast.List):
            return self.splicer.splice(node, {item: self._data(item) for item in node.elts})
        if parameter in ("x1", "x2") or function in ("numpy.where", "numpy.clip"):
            return self.array_operand(node)
        is_data = parameter in differences.DATA_PARAMETERS and function not in CONVERSIONS
        if is_data and function in differences.NEED_FINITE_DATA:
            return self.wrap("finite", node, self._data(node))
        takes_number = parameter in ("b", "index", "m", "p", "values") and is_number(kind)
        return self._data(node) if is_data and not takes_number else self.value(node)

    def _data(self, node: ast.expr) -> str:
        kind = self.type_of(node)
        if is_sequence(kind) or is_number(kind):
            return self.as_array(node, self.operand(node).text)
        return self.value(node)

    def _cast(self, node: ast.Call, name: str, args: list[ast.expr]) -> Code | None:
        """A conversion of floats to integers."""
        target = numpy_object(name) if name.count(".") == 1 and name.startswith("numpy.") else None
        if (
            isinstance(target, type)
            and dtype_kind(target) in ("b", "i", "f", "c")
            and name != "numpy.dtype"
        ):
            dtype = self.names.library(name)
        elif name == "numpy.astype" or name in CONVERSIONS:
            given = _keyword(node, "dtype") or next(iter(args[1:]), None)
            if not (given and may_cast_to_integer(self.type_of(args[0]), self.type_of(node))):
                return None
            dtype = self.value(given)
        else:
            return None
        helper = self.names.helper("cast_like_numpy")
        return Code(self.from_device(node, f"{helper}({self.value(args[0])}, {dtype})").text)

    def _checked(self, node: ast.Call, name: str, args: list[ast.expr]) -> Code | None:
        """A call that takes indices, which CuPy would wrap."""
        ufunc, _, method = name.rpartition(".")
        is_scatter = method == "at" and cupy_name(ufunc) is not None
        plain = all(keyword.arg in ("indices", "values", "axis") for keyword in node.keywords)
        if not (is_scatter or name in differences.CHECKED_INDEXING) or not args:
            return None
        if not plain:
            self.decline(node, f"CuPy's `{method}` treats indices out of range differently")
        function = f"{self.wrap('checked', args[0], self._data(args[0]))}.{method}"
        first = [self.names.library(cupy_name(ufunc) or "")] if is_scatter else []
        text = _call_text(function, args[1:], node.keywords, self.value, first)
        code = self.from_device(node, text)
        return Code(text) if method in CHANGE_FIRST_ARGUMENT else code

    def _pool_map(self, node: ast.Call, method: str) -> Code:
        function, *rest = node.args
        iterables = [self.iterable(part) for part in rest if not is_number(self.type_of(part))]
        item = self.names.name("pool item", "item")
        several = len(iterables) > 1
        source = f"zip({', '.join(iterables)})" if several else iterables[0]
        spread = "*" if several or method == "starmap" else ""
        callee = as_operand(function, self.value(function))
        return Code(f"[{callee}({spread}{item}) for {item} in {source}]")

    def _refuse_differences(self, node: ast.Call, name: str, args: list[ast.expr]) -> None:
        constants = {
            keyword.arg: keyword.value.value
            for keyword in node.keywords
            if isinstance(keyword.value, ast.Constant)
        }
        if name in differences.DECLINED:
            self.decline(node, differences.DECLINED[name])
        if name == "numpy.errstate" and {"raise", "call"} & set(constants.values()):
            self.decline(node, "a GPU cannot trap floating-point errors")
        if name.startswith("scipy.") and short_name(name)[:2] != short_name(name)[:2].lower():
            self.decline(node, f"`{short_name(name)}` objects are not ported")
        if constants.get("casting") == "unsafe" and name != "numpy.astype":
            self.decline(node, "an unsafe cast into `out` may round differently on a GPU")
        if name in ("numpy.ravel", "numpy.flatten", "numpy.reshape") and constants.get("order") in (
            "A",
            "K",
        ):
            self.decline(node, "this order depends on strides, which CuPy chooses differently")
        stable = constants.get("kind", constants.get("stable")) in STABLE_SORTS
        if (
            name == "numpy.argsort"
            and args
            and kind_of(self.type_of(args[0])) in ("b", "i")
            and not stable
        ):
            self.decline(
                node,
                "the result depends on the order of equal integer keys, which this sort does not"
                ' promise and CuPy chooses differently: ask for kind="stable"',
            )

    def _refuse_on_host(self, node: ast.Call, name: str, reason: str) -> None:
        """The host would work on copies, so changes to them and calls back with them are lost."""
        outputs = any(_keyword(node, parameter) for parameter in OUTPUT_PARAMETERS)
        result = self.type_of(node)
        shared = isinstance(result, Array) and not result.roots.isdisjoint(self.analysis.changed)
        aliases = shared and result.roots != {node}
        if outputs or aliases or short_name(name) in CHANGE_FIRST_ARGUMENT | CHANGING_METHODS:
            self.decline(node, f"`{name}` works in place, and cannot run on the GPU: {reason}")
        if any(isinstance(self.type_of(part), Function) for part in _arguments(node)):
            self.decline(
                node, f"`{name}` calls back into Python, and cannot run on the GPU: {reason}"
            )


def may_cast_to_integer(source: Known, target: Known) -> bool:
    """Whether floats on the device may become integers."""
    floats = isinstance(source, Array | Unknown) and kind_of(source) in ("f", None)
    return floats and kind_of(target) in ("i", None)


def _is_array_method(name: str) -> bool:
    return numpy_object(f"numpy.ndarray.{name}") is not None


def _arguments(node: ast.Call) -> list[ast.expr]:
    return [*node.args, *(keyword.value for keyword in node.keywords)]


def _keyword(node: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in node.keywords if keyword.arg == name), None)


def _call_text(
    function: str,
    args: Sequence[ast.expr],
    keywords: Sequence[ast.keyword],
    place: Callable[[ast.expr], str],
    first: Sequence[str] = (),
) -> str:
    texts = [*first, *(as_argument(part, place(part)) for part in args)]
    texts += [
        f"{item.arg}={place(item.value)}" if item.arg else f"**{place(item.value)}"
        for item in keywords
    ]
    return f"{function}({', '.join(texts)})"
