"""Random draws. Each becomes a `Host` statement, which no pass drops, repeats, moves or shares out.

`schedule/draws.py` then decides where it runs. It is the user's generator that draws in any case.
"""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature

import numpy as np

from ports import ir
from ports.front import (
    arrays,
    frames,
    indexing,
    inlining,
    layouts,
    library,
    numpy_calls,
    shaping,
    tables,
)
from ports.front.builder import PROLOGUE, TOP_LEVEL, Builder
from ports.front.context import Context, Keywords
from ports.front.inputs import POOLS, Pool
from ports.front.values import (
    NONE,
    NUMBER_0,
    NUMBER_1,
    Array,
    Library,
    ListOf,
    Opaque,
    Scalar,
    Static,
    Table,
    Unsupported,
    Value,
    Word,
    describe,
    is_list,
    literal,
    mapped,
    number,
    whole,
)
from ports.front.word_arrays import WordArray
from ports.ir import folds, sizes, walk
from ports.ops import random as table
from ports.ops import random_composites, random_tasks

_MODULES: dict[str, tuple[ir.HostExpr, str]] = {
    "numpy.random": (ir.Symbol("np", "random"), "RandomState"),
    "random": (ir.Call("runtime", "random_module"), "Random"),
}
_NOT_DRAWS = ("shuffle", "permuted", "bytes", "spawn", "get_state", "set_state")
_ZERO, _ONE = literal(0.0), literal(1.0)


def call(
    cx: Context, node: ast.expr, source: Opaque | str, name: str, args: list[Value], named: Keywords
) -> Value:
    """A method of a generator, or a function of the module that `source` names."""
    b = cx.b
    if (made := _towards_generator(b, source, name, args, named)) is not None:
        return made
    rng = source if isinstance(source, Opaque) else _module(b, source)
    b.program.has_effects = True
    b.draws += 1
    if name == "seed" or (isinstance(source, str) and name in table.CONSTRUCTORS):
        return _seeded(b, rng, name, args, named)
    draws = _Draws(cx, node, rng)
    if name == table.TASK_UNIT and cx.frame.called_at:
        return draws.unit()
    if name == "sampler" and cx.frame.called_at:
        return draws.by_name(*args)
    if name == "shuffle" and len(args) == 1 and not named:
        return _shuffle(cx, node, draws, args[0])
    if draws.kind == table.PYTHON:
        if name == "random" and not args and not named:
            return draws.numbers(name, NONE, [])
        method = table.PYTHON_METHODS.get(name)
        if method is None or not numpy_calls.accepts(method, rng, *args, **named):
            raise Unsupported(f"`random.{name}` is not compiled with these arguments")
        if name == "sample" and args and isinstance(args[0], Array) and not is_list(args[0]):
            raise Unsupported("`random.sample` raises for an array")
        match args:
            case [Static(str(letters)), *rest]:
                args = [tuple(map(Static, letters)), *rest]
        return inlining.call_op(cx, node, method, [rng, *args], named)
    match name, args, [*named]:
        case "choice", [words], [] | ["p"] if _are_words(words):
            return inlining.call_op(cx, node, random_composites.word_of, [rng, words], named)
        case "choice", [words, *rest], _ if _are_words(words) and (rest or "size" in named):
            count = Scalar(tables.length(words), python=True)  # type: ignore[arg-type]
            return _words_at(cx, words, call(cx, node, rng, name, [count, *rest], named))
    if (drawn := _composite(cx, node, draws, name, args, named)) is not None:
        return drawn
    lowering = draws.numpy_method(name)
    if lowering and numpy_calls.accepts(lowering, *args, **named):
        with suppress(shaping.NotApplicable):
            return lowering(*args, **named)
    return _by_numpy(b, rng, name, args, named)


def _are_words(items: Value) -> bool:
    match items:
        case tuple([Static(str()) | Opaque(kind="str"), *_]):
            return True
        case Table(layouts.Word() | layouts.Block(text=True)):
            return True
    return False


def _words_at(cx: Context, words: Value, places: Value) -> Value:
    b, listed = cx.b, mapped(cx.variables.inputs.as_word, words)
    if isinstance(listed, Table) and listed.layout != layouts.Word():
        cx.variables.inputs.make_room(layouts.Word(), listed)
    if isinstance(listed, tuple) and all(isinstance(each, Word) for each in listed):
        codes = arrays.dense(b, tuple(Scalar(each.code) for each in listed))  # type: ignore[union-attr]
    elif isinstance(listed, Table) and listed.layout == layouts.Word():
        codes = replace(listed.columns[0], base=None, host=None)
    else:
        raise Unsupported(f"strings are drawn from {describe(words)}")
    if not (isinstance(places, Array) and places.rank == 1):
        raise Unsupported("strings are drawn into more or less than a vector")
    picked = arrays.dense(b, indexing.read(b, codes, places))
    return WordArray(cx.variables.inputs, arrays.materialise(b, "words", picked))


def _towards_generator(
    b: Builder, source: Opaque | str, name: str, args: list[Value], named: Keywords
) -> Value | None:
    """The ways to a `Generator` that lead through other objects of NumPy's."""
    match source, name, [*args, *named.values()]:
        case "numpy.random", "default_rng" | "PCG64", [Pool() as pool] if b.in_loop:
            words = tuple(number(word).expr for word in pool)
            made = b.host_object("generator", ir.Call("runtime", table.POOLED, words))
            return Opaque(made, table.CONSTRUCTORS.get(name, name))
        case "numpy.random", "PCG64", [_] if b.in_loop:  # which stands for its `Generator`
            rng = _seeded(b, _module(b, "numpy.random"), "default_rng", args, named)
            assert isinstance(rng, Opaque)
            return Opaque(rng.var, name)
        case "numpy.random", "Generator", [Opaque(var, "PCG64")]:
            return Opaque(var, name)
        case "numpy.random", "SeedSequence", [Scalar() as seed] if args:
            sequence = ir.Call("np", "random.SeedSequence", (library.boxed(b, seed),))
            return Opaque(b.host_object("seeds", sequence), name)
        case Opaque(var, "SeedSequence"), "spawn", [Scalar() as count]:
            (length,) = shaping.shape_of(b, count)
            columns = [b.buffer("pool", ir.INT, (length,)) for _ in Pool.fields]
            spelled, children = layouts.spelled(POOLS), ir.MethodCall(var, name, (length,))
            pools = ir.Call("runtime", "to_columns", (ir.XP, ir.Object(spelled), children))
            b.emit(ir.Host, tuple(columns), pools)
            return Table(POOLS, tuple(map(whole, columns)))
        case Opaque(kind=kind), _, _ if kind not in table.KINDS:
            raise Unsupported(f"`{name}` of a {kind} is not compiled")
    return None


def _composite(
    cx: Context, node: ast.expr, draws: "_Draws", name: str, args: list[Value], named: Keywords
) -> Value | None:
    plain: Callable[..., object] | None = random_composites.METHODS.get(name)
    first: Value = literal(draws.kind == table.LEGACY)
    if name == "multivariate_normal" and (
        factor := draws.normal_factor(args[1] if args[1:] else named.get("cov", NONE))
    ):
        plain, first = random_composites.multivariate_normal, factor
    if plain is None or not numpy_calls.accepts(plain, draws.rng, first, *args, **named):
        return None
    checkpoint = cx.checkpoint()
    with suppress(shaping.NotApplicable):
        draws.require_known(name)
        return inlining.call_op(cx, node, plain, [draws.rng, first, *args], named)
    checkpoint.restore()
    return None


def _module(b: Builder, name: str) -> Opaque:
    module, kind = _MODULES[name]
    for earlier in b.scopes[PROLOGUE].statements:
        match earlier:
            case ir.Host((ir.Var() as var,), value) if value == module:
                return Opaque(var, kind)
    return Opaque(b.host_object(f"{table.KINDS[kind]}_source", module, PROLOGUE), kind)


def _seeded(b: Builder, rng: Opaque, name: str, args: list[Value], named: Keywords) -> Value:
    values = [*args, *named.values()]
    if any(map(library.holds_array, values)):
        raise Unsupported("an array is a generator's seed")
    made = ir.MethodCall(rng.var, name, *library.arguments(b, values, list(named)))
    if name != "seed":
        return Opaque(b.host_object("generator", made), table.CONSTRUCTORS[name])
    b.emit(ir.Host, (), made, "random.seed")
    return NONE


def _shuffle(cx: Context, node: ast.expr, draws: "_Draws", items: Value) -> Value:
    if is_list(items) or isinstance(items, ListOf):
        return inlining.call_op(cx, node, table.shuffle, [draws.rng, items], {})
    if not isinstance(items, Array) or (draws.kind == table.PYTHON and items.rank > 1):
        raise Unsupported(f"shuffling {describe(items)} is not compiled")
    arrays.assign(cx.b, items, arrays.materialise(cx.b, "shuffled", draws.permutation(items)))
    return NONE


def _by_numpy(b: Builder, rng: Opaque, name: str, args: list[Value], named: Keywords) -> Value:
    """A call by the host, with the user's own arguments. NumPy says what it returns."""
    stand_in = np.random.default_rng(0) if rng.kind == "Generator" else np.random.RandomState(0)
    method = getattr(stand_in, name, None)
    values = [*args, *named.values()]
    if name in _NOT_DRAWS or not callable(method) or any(map(library.holds_array, values)):
        raise Unsupported(f"the random generator's `{name}` is not compiled with these arguments")
    draw = ir.MethodCall(rng.var, name, *library.arguments(b, values, list(named)))
    sample = library.try_on_stand_ins(b, method, values, list(named))
    return library.receive(b, f"random.{name}", draw, sample)


class _Draws:
    """A generator's methods, in terms of the samplers."""

    def __init__(self, cx: Context, node: ast.expr, rng: Opaque) -> None:
        self.b, self.rng, self.kind = cx.b, rng, table.KINDS[rng.kind]
        self._inlined = partial(inlining.call_op, cx, node)

    def unit(self) -> Value:
        draw = ir.Draw(self.rng.var, self.kind, table.TASK_UNIT)
        return self._emit(self.b.program.variable("drawn", ir.FLOAT), draw)

    def require_known(self, method: str) -> None:
        if self.kind == table.GENERATOR:
            check = ir.Call("runtime", "require_known_draws", (ir.Object(method),))
            self.b.emit(ir.Host, (), check, depth=PROLOGUE)

    def normal_factor(self, covariance: Value) -> Array | None:
        """It takes LAPACK, so the host makes it: before the loops, if the array is there."""
        b = self.b
        if not isinstance(covariance, Array | Table | tuple):
            return None
        matrix = arrays.dense(b, covariance)
        if matrix.rank != 2:
            return None
        inner = (s for scope in b.scopes[TOP_LEVEL + 1 :] for s in scope.statements)
        is_early = matrix.whole and matrix.base not in walk.declared(inner) | b.renewed
        factor = b.buffer("factor", ir.FLOAT, (ir.Const(2), *matrix.shape))
        given = ir.Object(self.kind), arrays.on_host(b, matrix)
        made = ir.Call("xp", "asarray", (ir.Call("runtime", "normal_factor", given),))
        b.emit(ir.Host, (factor,), made, "numpy.linalg.svd", depth=TOP_LEVEL if is_early else -1)
        return whole(factor)

    def _by_task(
        self, method: str, shape: ir.Index, parameters: list[Value], dtype: str
    ) -> Scalar | Array:
        b, sampler = self.b, random_tasks.SAMPLERS[method]
        if not shape:
            drawn = arrays.astype(
                b, number(self._inlined(sampler, [self.rng, *parameters], {})), dtype
            )
            return Scalar(number(drawn).expr, python=True)
        lengths = tuple(Scalar(length, python=True) for length in shape)
        given = [frames.op_value(sampler, b.origin), self.rng, lengths, Library(f"numpy.{dtype}")]
        return arrays.dense(b, self._inlined(random_tasks.array_of, [*given, *parameters], {}))

    def _emit(self, target: ir.Var | ir.Buffer, draw: ir.Draw) -> Scalar | Array:
        self.b.emit(ir.Host, (target,), draw, f"random.{draw.method}")
        if isinstance(target, ir.Var):
            return Scalar(target, python=True)
        self.b.unnamed.add(target)
        # A name in a loop gets a copy, which a kernel can carry into the next round.
        return (
            Array(target.shape, target.dtype, whole(target).at) if self.b.in_loop else whole(target)
        )

    def _shape(self, size: Value, parameters: list[Value]) -> ir.Index:
        if size == ():
            raise shaping.NotApplicable
        if size != NONE:
            return shaping.shape_of(self.b, size)
        shapes = [each.shape for each in parameters if isinstance(each, Array)]
        return arrays.broadcast_shape(self.b, shapes) if shapes else ()

    def _parameter(self, value: Value, dtype: str = ir.FLOAT) -> Scalar | Array:
        b, value = self.b, arrays.numeric(self.b, value)
        if dtype == ir.INT and (not folds.is_integer(value.dtype) or value.dtype == "uint64"):
            raise shaping.NotApplicable
        value = arrays.astype(b, value, dtype)
        if isinstance(value, Scalar):
            return Scalar(b.snapshot("parameter", value.expr), python=True)
        return arrays.dense(b, value)

    def _spread(self, parameter: Value, shape: ir.Index) -> Scalar | Array:
        if not isinstance(parameter, Array):
            return number(parameter)
        if parameter.rank > len(shape):
            raise Unsupported("a random draw's parameter has more dimensions than its size")
        return arrays.broadcast_to(self.b, parameter, shape)

    def numbers(
        self, method: str, size: Value, parameters: list[Value], dtype: str = ir.FLOAT
    ) -> Scalar | Array:
        return self._shaped(method, self._shape(size, parameters), parameters, dtype)

    def _shaped(
        self, method: str, shape: ir.Index, parameters: list[Value], dtype: str = ir.FLOAT
    ) -> Scalar | Array:
        b = self.b
        spread = [self._spread(each, shape) for each in parameters]
        if b.program.task_streams and (shape or b.in_loop):
            return self._by_task(method, shape, [*spread], dtype)
        args = tuple(self._operand(each, shape) for each in spread)
        target = b.buffer("drawn", dtype, shape) if shape else b.program.variable("drawn", dtype)
        return self._emit(target, ir.Draw(self.rng.var, self.kind, method, args, shape))

    def _operand(self, value: Scalar | Array, shape: ir.Index) -> ir.Expr:
        if isinstance(value, Scalar):
            return value.expr
        if value.shape != shape:
            raise Unsupported("a random draw's parameter may not have the shape of its size")
        return arrays.on_host(self.b, arrays.materialise(self.b, "parameter", value))

    def positions(self, method: str, *args: Value) -> Array:
        (length,) = shaping.shape_of(self.b, args[-1])
        if self.b.program.task_streams and self.b.in_loop:
            sampler = random_tasks.SAMPLERS[method]
            given = [self.rng, *args[:-1], Scalar(length, python=True)]
            return arrays.dense(self.b, self._inlined(sampler, given, {}))
        first = [
            self._operand(each, each.shape) if isinstance(each, Array) else number(each).expr
            for each in args[:-1]
        ]
        draw = ir.Draw(self.rng.var, self.kind, method, (*first, length))
        return arrays.dense(self.b, self._emit(self.b.buffer("drawn", ir.INT, (length,)), draw))

    def by_name(self, name: Value, *args: Value) -> Value:
        """For the plain Python of the op table."""
        assert isinstance(name, Static) and isinstance(name.value, str)
        method, b = name.value, self.b
        if method == "weighted":
            return self.positions(method, self._parameter(args[0]), args[1])
        if method not in (*table.POSITIONS, "randrange", "getrandbits"):
            return self.numbers(method, NONE, [self._parameter(arg) for arg in args])
        counts: list[Value] = [
            Scalar(b.snapshot("count", indexing.integer(arg, "a count to draw from")), python=True)
            for arg in args
        ]
        if method in table.POSITIONS:
            return self.positions(method, *counts)
        return self.numbers(method, NONE, counts, ir.INT)

    def numpy_method(self, name: str) -> Callable[..., Value] | None:
        if name in table.NUMPY_SAMPLERS:
            return partial(self._from_table, name)
        methods: dict[str, Callable[..., Value]] = {
            "uniform": self.uniform,
            "normal": self.normal,
            "lognormal": self.lognormal,
            "exponential": self.exponential,
            "gamma": self.gamma,
            "choice": self.choice,
            "permutation": self.permutation,
        }
        if self.kind == table.GENERATOR:
            return (methods | {"integers": self.integers}).get(name)
        methods |= dict.fromkeys(
            ("random_sample", "sample", "ranf"), partial(self._from_table, "random")
        )
        methods["rand"] = lambda *shape: self.numbers("random", shape or NONE, [])
        methods["randn"] = lambda *shape: self.numbers("standard_normal", shape or NONE, [])
        methods["random_integers"] = lambda low, high, size=NONE: self.integers(
            low, high, size, endpoint=NUMBER_1
        )
        return (methods | {"randint": self.randint}).get(name)

    def _from_table(self, method: str, /, *args: Value, **named: Value) -> Value:
        sampler = table.NUMPY_SAMPLERS[method]
        names = (*sampler.parameters, "size")
        known: list[Value] = [*map(literal, sampler.defaults), NONE]
        defaults: Keywords = dict(zip(names[::-1], known[::-1], strict=False))
        signature = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])
        try:
            given = defaults | signature.bind_partial(*args, **named).arguments
        except TypeError:
            raise shaping.NotApplicable from None
        if len(given) < len(names):
            raise shaping.NotApplicable
        parameters: list[Value] = [
            self._parameter(given[name], ir.INT if name == "n" else ir.FLOAT) for name in names[:-1]
        ]
        return self.numbers(
            method, given["size"], parameters, ir.INT if sampler.counts else ir.FLOAT
        )

    def _scaled(self, method: str, size: Value, offset: Value, scale: Value, *own: Value) -> Value:
        """`offset + scale * draw`. So the draw is alike in every round, whatever those are."""
        b = self.b
        shape = self._shape(size, [offset, scale, *own])
        value: Value = self._shaped(method, shape, [*own])
        for name, by, neutral in ("multiply", scale, _ONE), ("add", offset, _ZERO):
            if by != neutral:
                value = arrays.apply(b, name, self._spread(by, shape), value, operator=True)
        return value

    def _as_spread(self, value: Value, may_be_negative: bool = False) -> Scalar | Array:
        b, spread = self.b, self._parameter(value)

        def is_valid(item: ir.Expr) -> ir.Expr:
            if isinstance(item, ir.Const) and 0 < item.value.real < np.inf:
                return ir.TRUE
            sign = ir.Op("copysign", (_ONE.expr, item), ir.FLOAT)
            has_sign = ir.TRUE if may_be_negative else ir.Op("greater", (sign, _ZERO.expr), ir.BOOL)
            return sizes.all_of(ir.Op("isfinite", (item,), ir.BOOL), has_sign)

        if isinstance(spread, Scalar):
            valid = is_valid(spread.expr)
        else:
            index = tuple(b.program.variable("i") for _ in spread.shape)
            every = ir.Reduce("and", index, spread.shape, is_valid(spread.at(index)), ir.BOOL)
            valid = b.let("valid", every)
        b.require(valid, "a random draw's spread is negative, or is not finite")
        return spread

    def uniform(self, low: Value = _ZERO, high: Value = _ONE, size: Value = NONE) -> Value:
        low, high = self._parameter(low), self._parameter(high)
        width = arrays.apply(self.b, "subtract", high, low, operator=True)
        return self._scaled("random", size, low, self._as_spread(width, self.kind == table.LEGACY))

    def normal(self, loc: Value = _ZERO, scale: Value = _ONE, size: Value = NONE) -> Value:
        return self._scaled("standard_normal", size, self._parameter(loc), self._as_spread(scale))

    def lognormal(self, mean: Value = _ZERO, sigma: Value = _ONE, size: Value = NONE) -> Value:
        """A CPU's vector `exp` would change last digits, and a GPU makes only the normals."""
        if self.b.on_cpu and not self.b.program.task_streams:
            return self.numbers("lognormal", size, [self._parameter(mean), self._parameter(sigma)])
        value = arrays.apply(self.b, "exp", self.normal(mean, sigma, size))
        return Scalar(value.expr, python=True) if isinstance(value, Scalar) else value

    def exponential(self, scale: Value = _ONE, size: Value = NONE) -> Value:
        return self._scaled("standard_exponential", size, _ZERO, self._as_spread(scale))

    def gamma(self, shape: Value, scale: Value = _ONE, size: Value = NONE) -> Value:
        spread = self._as_spread(scale)
        return self._scaled("standard_gamma", size, _ZERO, spread, self._parameter(shape))

    def integers(
        self,
        low: Value,
        high: Value = NONE,
        size: Value = NONE,
        dtype: Value = NONE,
        endpoint: Value = NUMBER_0,
    ) -> Value:
        if dtype != NONE and shaping.dtype_of(dtype) != ir.INT:
            raise shaping.NotApplicable  # narrow numbers share the generator's words
        low, high = (NUMBER_0, low) if high == NONE else (low, high)
        ends: list[Value] = [self._parameter(end, ir.INT) for end in (low, high)]
        if shaping.flag(endpoint):
            ends[1] = self._parameter(
                arrays.apply(self.b, "add", ends[1], NUMBER_1, operator=True), ir.INT
            )
        is_legacy = self.kind == table.LEGACY
        value = self.numbers("randint" if is_legacy else "integers", size, ends, ir.INT)
        python = is_legacy if dtype == NONE else dtype == Library("builtins.int")
        return Scalar(value.expr, python) if isinstance(value, Scalar) else value

    def randint(
        self, low: Value, high: Value = NONE, size: Value = NONE, dtype: Value = NONE
    ) -> Value:
        return self.integers(low, high, size, dtype)

    def choice(
        self,
        a: Value,
        size: Value = NONE,
        replace: Value = NUMBER_1,
        p: Value = NONE,
        axis: Value = NUMBER_0,
    ) -> Value:
        if axis != NUMBER_0:
            raise shaping.NotApplicable
        b, repeats = self.b, shaping.flag(replace)
        pool = None if isinstance(a, Scalar) else arrays.dense(b, a)
        if pool and pool.rank > 1 and self.kind == table.LEGACY:
            raise shaping.NotApplicable
        count = number(self._parameter(Scalar(pool.shape[0]) if pool else a, ir.INT))
        if repeats and p == NONE:
            picked = self.integers(count, size=size, dtype=Library("builtins.int"))
        else:
            picked = self._picks(count, self._shape(size, []), p, repeats)
        if pool is None:
            return picked
        pool = arrays.complete(b, Array(pool.shape, pool.dtype, pool.at))
        chosen = indexing.read(b, pool, picked)
        return arrays.astype(b, chosen, pool.dtype)

    def _picks(self, count: Scalar, shape: ir.Index, chances: Value, repeats: bool) -> Value:
        wanted = Scalar(sizes.product(shape), python=True)
        if chances == NONE:
            flat = self.positions("distinct", count, wanted)
        else:
            chances = self._parameter(chances)
            if not isinstance(chances, Array) or chances.rank != 1:
                raise Unsupported("the probabilities of a random choice are not a vector")
            self.b.require(
                sizes.equal(chances.shape[0], count.expr), "the probabilities do not fit"
            )
            self.require_known("choice")
            if repeats and not shape and self.b.in_loop:
                return self._inlined(random_composites.one_by_weight, [self.rng, chances], {})
            plain = (
                random_composites.many_by_weight
                if repeats
                else random_composites.distinct_by_weight
            )
            flat = arrays.dense(self.b, self._inlined(plain, [self.rng, chances, wanted], {}))
        if not shape:
            return Scalar(self.b.let("pick", flat.at((ir.ZERO,))), python=True)
        return Array(shape, ir.INT, lambda index: flat.at((sizes.flatten(index, shape),)))

    def permutation(self, x: Value) -> Array:
        if isinstance(x, Scalar):
            if x.dtype != ir.INT:
                raise shaping.NotApplicable
            return self.positions("permutation", x)
        array = arrays.dense(self.b, x)
        order = self.positions("permutation", Scalar(array.shape[0], python=True))
        return Array(array.shape, array.dtype, lambda at: array.at((order.at(at[:1]), *at[1:])))
