"""Random draws. They stay with the host's generator, so the stream of numbers is the original's.

A loop that draws single numbers of one kind gets them all beforehand, and can then be a kernel.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ports import ir
from ports.front import (
    arrays,
    effects,
    indexing,
    library,
    numpy_calls,
    shaping,
    tables,
)
from ports.front.builder import Builder, Draw
from ports.front.values import (
    NONE,
    NUMBER_0,
    NUMBER_1,
    Array,
    Opaque,
    Scalar,
    Static,
    Unsupported,
    Value,
    is_list,
    literal,
    number,
    whole,
)
from ports.ir import sizes

GENERATORS = {
    "numpy.random._generator.Generator": "Generator",
    "numpy.random.mtrand.RandomState": "RandomState",
    "random.Random": "Random",
}
_MODULES: dict[str, tuple[ir.Expr, str]] = {
    "numpy.random": (ir.Symbol("np", "random"), "RandomState"),
    "random": (ir.Call("runtime", "python_random"), "Random"),
}
_CONSTRUCTORS = {
    "default_rng": "Generator",
    "RandomState": "RandomState",
    "Random": "Random",
}
# NumPy gives the same numbers for these, whether it is asked for one at a time or for many.
_IN_BULK = frozenset({"randint", "integers", "poisson", "binomial", "gamma", "lognormal", "beta"})
_AS_THEY_ARE = _IN_BULK | {"random", "standard_normal", "choice", "permutation"}
_ZERO, _ONE = literal(0.0), literal(1.0)


class _Source:
    """A generator's methods, in terms of the few plain draws that the others are made from."""

    def __init__(self, b: Builder, owner: ir.Expr, kind: str) -> None:
        self.b, self.owner, self.kind = b, owner, kind

    def plain(
        self, method: str, size: Value, *args: Value, dtype: str = ir.FLOAT
    ) -> Scalar | Array:
        b = self.b
        given = tuple(library.boxed(b, number(arg)) for arg in args)
        shape = () if size == NONE else shaping.shape_of(b, size)
        target = b.buffer(method, dtype, shape) if shape else b.program.variable(method, dtype)
        draw = ir.MethodCall(self.owner, method, (*given, ir.Pack(shape)) if shape else given)
        value = ir.Call("xp", "asarray", (draw,)) if shape else draw
        b.emit(ir.Host, (target,), value, f"random.{method}")
        b.draws[target] = Draw(self.owner, method, given)
        if isinstance(target, ir.Buffer):
            b.unnamed.add(target)
            return whole(target)
        return Scalar(target, python=True)

    def scaled(self, method: str, offset: Value, scale: Value, size: Value) -> Value:
        """`offset + scale * draw`, for as many draws as NumPy would make."""
        b = self.b
        if not all(isinstance(value, Scalar) for value in (offset, scale)):
            raise Unsupported("an array is a parameter of a random draw")
        offset, scale = (arrays.steady(b, _as_float(b, value)) for value in (offset, scale))
        finite = ir.Op("isfinite", (scale.expr,), ir.BOOL)
        b.require(
            sizes.all_of(finite, ir.Op("greater_equal", (scale.expr, _ZERO.expr), ir.BOOL)),
            "a spread is negative",
        )
        value: Value = self.plain(method, size, *[_ZERO, _ONE] * (method == "gauss"))
        value = arrays.apply(b, "multiply", scale, value, operator=True) if scale != _ONE else value
        return arrays.apply(b, "add", offset, value, operator=True) if offset != _ZERO else value

    def uniform(self, low: Value = _ZERO, high: Value = _ONE, size: Value = NONE) -> Value:
        ends = [_as_float(self.b, end) for end in (high, low)]
        return self.scaled(
            "random", low, arrays.apply(self.b, "subtract", *ends, operator=True), size
        )

    def below(self, stop: Value, size: Value = NONE) -> Scalar | Array:
        method = {
            "Generator": "integers",
            "RandomState": "randint",
            "Random": "randrange",
        }[self.kind]
        return self.plain(method, size, NUMBER_0, stop, dtype=ir.INT)

    def numpy_methods(self) -> dict[str, Callable[..., Value]]:
        def shaped(method: str, *shape: Value) -> Value:
            return self.plain(method, shape or NONE)

        def normal(loc: Value = _ZERO, scale: Value = _ONE, size: Value = NONE) -> Value:
            return self.scaled("standard_normal", loc, scale, size)

        def exponential(scale: Value = _ONE, size: Value = NONE) -> Value:
            return self.scaled("standard_exponential", _ZERO, scale, size)

        legacy: dict[str, Callable[..., Value]] = {
            "rand": partial(shaped, "random"),
            "randn": partial(shaped, "standard_normal"),
            "random_sample": lambda size=NONE: self.plain("random", size),
        }
        return (legacy if self.kind == "RandomState" else {}) | {
            "random": lambda size=NONE: self.plain("random", size),
            "standard_normal": lambda size=NONE: self.plain("standard_normal", size),
            "uniform": self.uniform,
            "normal": normal,
            "exponential": exponential,
            "choice": self.numpy_choice,
            "permutation": self.permutation,
        }

    def numpy_choice(self, a: Value, size: Value = NONE, replace: Value = NUMBER_1) -> Value:
        if not shaping.flag(replace):
            raise shaping.NotApplicable
        if isinstance(a, Scalar):
            return self.below(a, size)
        pool = arrays.stored(
            self.b,
            "choices",
            shaping.asarray(self.b, a),
        )
        chosen = indexing.read(self.b, pool, self.below(Scalar(pool.shape[0], True), size))
        return arrays.astype(self.b, chosen, pool.dtype)

    def permutation(self, x: Value) -> Value:
        if isinstance(x, Scalar):
            raise shaping.NotApplicable
        array = arrays.dense(self.b, x)
        return indexing.read(
            self.b,
            array,
            self.as_it_is("permutation", [Scalar(array.shape[0], True)], {}),
        )

    def python_methods(self) -> dict[str, Callable[..., Value]]:
        b = self.b

        def randrange(start: Value, stop: Value = NONE) -> Value:
            ends = (NUMBER_0, start) if stop == NONE else (start, stop)
            return self.plain("randrange", NONE, *ends, dtype=ir.INT)

        def of_floats(function: Callable[..., Value], *args: Value) -> Value:
            if not all(number(arg).python and not number(arg).varying for arg in args):
                raise Unsupported("a NumPy number is a parameter of Python's `random`")
            return function(*args)

        return {
            "random": lambda: self.plain("random", NONE),
            "uniform": lambda low, high: of_floats(self.uniform, low, high),
            "gauss": lambda mu=_ZERO, sigma=_ONE: of_floats(
                partial(self.scaled, "gauss", size=NONE), mu, sigma
            ),
            "randrange": randrange,
            "randint": lambda low, high: randrange(
                low, arrays.apply(b, "add", high, NUMBER_1, operator=True)
            ),
            "choice": self.python_choice,
        }

    def python_choice(self, seq: Value) -> Value:
        if isinstance(seq, tuple):
            return indexing.from_sequence(self.b, seq, self.below(literal(len(seq))))
        if not is_list(seq):
            raise Unsupported("`random.choice` is compiled only for lists and tuples")
        return tables.item(seq, number(self.below(Scalar(tables.length(seq), True))).expr)

    def as_it_is(self, name: str, args: list[Value], keywords: dict[str, Value]) -> Value:
        """A call with the user's own arguments. NumPy says what it returns."""
        b = self.b
        stand_in = (
            np.random.default_rng(0) if self.kind == "Generator" else np.random.RandomState(0)
        )
        if self.kind == "Random" or name not in _AS_THEY_ARE or not hasattr(stand_in, name):
            raise Unsupported(f"`{name}` is not among the random draws that the compiler knows")
        draw = ir.MethodCall(self.owner, name, *effects.arguments(b, args, keywords))
        values = [*args, *keywords.values()]
        sample = library.try_on_stand_ins(b, getattr(stand_in, name), values, list(keywords))
        result = library.receive(b, f"random.{name}", draw, sample)
        if name in _IN_BULK and not keywords and len(args) <= 2 and isinstance(result, Scalar):
            assert isinstance(result.expr, ir.Var)
            b.draws[result.expr] = Draw(self.owner, name, tuple(library.boxed(b, a) for a in args))
        return result


def _as_float(b: Builder, value: Value) -> Scalar:
    return Scalar(number(arrays.astype(b, number(value), ir.FLOAT)).expr, python=True)


def call(
    b: Builder,
    source: Opaque | str,
    name: str,
    args: list[Value],
    keywords: dict[str, Value],
) -> Value:
    """A method of a generator, or a function of the module that `source` names."""
    owner, kind = (source.var, source.kind) if isinstance(source, Opaque) else _MODULES[source]
    b.program.has_effects = True
    if name == "seed" or (isinstance(source, str) and name in _CONSTRUCTORS):
        made = ir.MethodCall(owner, name, *effects.arguments(b, args, keywords))
        if name != "seed":
            return Opaque(b.host_object("generator", made), _CONSTRUCTORS[name])
        b.emit(ir.Host, (), made, "random.seed")
        return Static(None)
    generator = _Source(b, owner, kind)
    method = (generator.python_methods() if kind == "Random" else generator.numpy_methods()).get(
        name
    )
    if method is not None and numpy_calls.accepts(method, *args, **keywords):
        try:
            return method(*args, **keywords)
        except shaping.NotApplicable:
            pass
    return generator.as_it_is(name, args, keywords)
