"""Printing and random draws. Both stay host code, in their original order, between the kernels.

The port's entry holds the output back, and rewinds the generators if the call falls back.
"""

import ast
from collections.abc import Callable

import numpy as np

from ports.kernels import ir
from ports.kernels.front import library
from ports.kernels.front.builder import Builder
from ports.kernels.front.values import Opaque, Static, Unsupported, Value

GENERATORS = {
    "numpy.random._generator.Generator": "Generator",
    "numpy.random.mtrand.RandomState": "RandomState",
}
_DRAWS = frozenset({
    "random", "random_sample", "rand", "randn", "randint", "integers", "uniform", "normal",
    "standard_normal", "exponential", "poisson", "binomial", "gamma", "lognormal", "beta",
})  # fmt: skip


def _host_object(b: Builder, name: str, code: ir.Py) -> ir.Var:
    var = b.program.variable(name, "object")
    b.emit(ir.Host, (var,), code)
    return var


def _call_text(b: Builder, function: ir.Py, args: list[Value], keywords: dict[str, Value]) -> ir.Py:
    values = [*args, *keywords.values()]
    if any(map(library.holds_array, values)):
        raise Unsupported("an array is printed, or is a parameter of a random draw")
    return library.call_text(b, function, values, list(keywords))


def print_(b: Builder, args: list[Value], keywords: dict[str, Value]) -> Value:
    if "file" in keywords:
        raise Unsupported("this writes to a file, which a port cannot take back")
    b.program.has_effects = True
    b.emit(ir.Host, (), _call_text(b, ir.Py("print"), args, keywords), "print")
    return Static(None)


def formatted(b: Builder, node: ast.JoinedStr, lower: Callable[[ast.expr], Value]) -> Opaque:
    """An f-string, as `str.format`."""
    template, values = "", []
    for part in node.values:
        match part:
            case ast.Constant(str(text)):
                template += text.replace("{", "{{").replace("}", "}}")
            case ast.FormattedValue(value, conversion, spec):
                converted = f"!{chr(conversion)}" if conversion >= 0 else ""
                template += f"{{{converted}:{{}}}}"
                values += [lower(value), lower(spec) if spec else Static("")]
    method = ir.Py("{}.format", (library.spelled(b, Static(template)),))
    return Opaque(_host_object(b, "text", _call_text(b, method, values, {})), "str")


def interpolated(b: Builder, template: Static, values: Value) -> Opaque:
    """`template % values`."""
    method = ir.Py("{}.__mod__", (library.spelled(b, template),))
    return Opaque(_host_object(b, "text", _call_text(b, method, [values], {})), "str")


def random(
    b: Builder, source: Opaque | None, name: str, args: list[Value], keywords: dict[str, Value]
) -> Value:
    """A method of a generator, or without one the function `np.random.<name>`."""
    owner = ir.Py("{}", (source.var,)) if source else ir.Py("np.random")
    text = _call_text(b, ir.Py(f"{{}}.{name}", (owner,)), args, keywords)
    b.program.has_effects = True
    if source is None and name in ("default_rng", "RandomState"):
        kind = "Generator" if name == "default_rng" else name
        return Opaque(_host_object(b, "generator", text), kind)
    modern = source is not None and source.kind == "Generator"
    stand_in = np.random.default_rng(0) if modern else np.random.RandomState(0)
    if name == "seed" and hasattr(stand_in, name):
        b.emit(ir.Host, (), text, "numpy.random.seed")
        return Static(None)
    if name not in _DRAWS or not hasattr(stand_in, name) or (source and source.kind == "str"):
        raise Unsupported(f"`{name}` is not among the random draws that the compiler knows")
    values = [*args, *keywords.values()]
    sample = library.try_on_stand_ins(b, getattr(stand_in, name), values, list(keywords))
    return library.receive(b, f"random.{name}", text, sample)
