"""Print a call of any kind: to the user's code, a built-in, a method, a pool or a library."""

import ast

from ports.analysis.arrays.calls import POOL_MAPS, PROGRESS_BARS
from ports.analysis.arrays.examples import numpy_object
from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.library import words
from ports.analysis.arrays.state import PARALLEL_CALL, USER_CALL
from ports.analysis.arrays.values import Array, Plain, RandomSource, Unknown, is_number
from ports.libraries.cupy.differences import HOST_STREAM
from ports.libraries.cupy.placement import Code, may_be_array
from ports.libraries.cupy.print_library import LibraryPrinter, keyword_of
from ports.libraries.splicing import as_operand

ITERATING_BUILTINS = words("all any enumerate iter list map max min reversed sorted sum tuple zip")


class CallPrinter(LibraryPrinter):
    def call(self, node: ast.Call) -> Code:
        callees = self.analysis.callees.get(node, {USER_CALL})
        if len(callees) > 1:
            self.decline(node, f"this calls different things: {', '.join(sorted(callees))}")
        (callee,) = callees
        if callee in (USER_CALL, "functools.partial"):
            return Code(self.with_arguments(node, self.value(node.func), self.value))
        if callee.startswith(".") and isinstance(node.func, ast.Attribute):
            return self._method(node, node.func.value, node.func.attr)
        if callee.startswith("builtins."):
            return self._builtin(node, short_name(callee))
        if callee in PROGRESS_BARS or callee.startswith("itertools."):
            return self._iterating(node, self.names.library(callee))
        if callee == PARALLEL_CALL:
            jobs = self.value(node.args[0])
            return Code(f"[{jobs[1:-1]}]" if isinstance(node.args[0], ast.GeneratorExp) else jobs)
        if callee == "joblib.delayed":
            return Code(as_operand(node.args[0], self.value(node.args[0])))
        return self.library_call(node, callee)

    def _builtin(self, node: ast.Call, name: str) -> Code:
        match name:
            case "abs":
                operand = self.operand(node.args[0])
                return Code(self.splicer.splice(node, {node.args[0]: operand.text}), operand.place)
            case "bool" | "complex" | "float" | "int":
                return Code(self.with_arguments(node, name, lambda part: self.operand(part).text))
            case "format" | "repr" | "str":
                return self.on_host(node, name)
            case "divmod":
                return self.on_host(node, name, "CuPy's is inexact for floats")
            case "print":
                if keyword_of(node, "file"):
                    self.decline(node, "output to a file could not be taken back")
                return self.on_host(node, f"{self.names.call}.print")
            case "open":
                self._refuse_writing(node)
        if name in ITERATING_BUILTINS and not (name in ("max", "min") and len(node.args) > 1):
            return self._iterating(node, name)
        return Code(self.with_arguments(node, name, self.value))

    def _iterating(self, node: ast.Call, function: str) -> Code:
        def place(argument: ast.expr) -> str:
            return self.iterable(argument) if argument in node.args else self.value(argument)

        return Code(self.with_arguments(node, function, place))

    def _refuse_writing(self, node: ast.Call) -> None:
        mode = keyword_of(node, "mode") or next(iter(node.args[1:]), None)
        if mode and not (isinstance(mode, ast.Constant) and set(str(mode.value)) <= set("rbt")):
            self.decline(node, "a written file could not be taken back if the port failed")

    def _method(self, node: ast.Call, owner: ast.expr, method: str) -> Code:
        match kind := self.type_of(owner):
            case Plain("pool") if method in POOL_MAPS:
                return self._pool_map(node, method)
            case Plain() | RandomSource():
                why = HOST_STREAM if isinstance(kind, RandomSource) else None
                return self.on_host(node, self.bound(node, owner, self.value), why)
            case Array() | Unknown() if numpy_object(f"numpy.ndarray.{method}"):
                return self.array_method(node, owner, method)
        text = self.with_arguments(node, self.bound(node, owner, self.value), self.value)
        return self.from_device(node, text) if may_be_array(kind) else Code(text)

    def _pool_map(self, node: ast.Call, method: str) -> Code:
        function, *rest = node.args
        iterables = [self.iterable(part) for part in rest if not is_number(self.type_of(part))]
        item = self.names.name("pool item", "item")
        several = len(iterables) > 1
        source = f"zip({', '.join(iterables)})" if several else iterables[0]
        spread = "*" if several or method == "starmap" else ""
        callee = as_operand(function, self.value(function))
        return Code(f"[{callee}({spread}{item}) for {item} in {source}]")
