"""Gives each round of each loop a random stream of its own, so that no draw ties it to another.

One number from the program's generator is the *key* of a loop. A round's key is a hash of that and
its counter, and so on inwards, and a draw is a hash of its round's key and its place in the code.
So the numbers follow from the program's seed, whichever loops the threads come to share.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ports import ir
from ports.ir import walk
from ports.ir.program import Program
from ports.ops.random import CONSTRUCTORS, TASK_UNIT

# The constants of SplitMix64 (Steele, Lea and Flood), whose finaliser is the hash.
_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
_BITS = 52  # in a draw. It lies midway between two steps, so it is never 0 or 1


class _Stream(NamedTuple):
    key: ir.Expr
    places: Iterator[int]  # of the draws and the loops in one round


_Streams = dict[ir.Expr, _Stream]  # by generator


def with_task_streams(program: Program, block: ir.Block) -> ir.Block:
    done: list[ir.Statement] = []
    for statement in block:
        sources = _sources((statement,))
        if not sources:
            done.append(statement)
        elif _is_unit(statement):  # in a loop that seeds its generator anew
            done.append(_from_generator(statement))
        elif not isinstance(statement, ir.For | ir.While) or _is_reseeded(program, statement):
            done.append(walk.with_blocks(statement, lambda b: with_task_streams(program, b)))
        else:
            done += _Keys(program, statement.origin).of_loop(statement)
    return tuple(done)


def _is_unit(statement: ir.Statement) -> bool:
    value = statement.value if isinstance(statement, ir.Host) else None
    return isinstance(value, ir.Draw) and value.method == TASK_UNIT


def _from_generator(unit: ir.Statement) -> ir.Host:
    assert isinstance(unit, ir.Host) and isinstance(unit.value, ir.Draw)
    return replace(unit, value=replace(unit.value, method="random"), library="random.random")


def _sources(block: ir.Block) -> dict[ir.Expr, ir.Draw]:
    return {draw.source: draw for draw in walk.draws(block) if draw.method == TASK_UNIT}


def _own_seed(program: Program, statement: ir.Statement) -> ir.Expr | None:
    """The integer from which it makes a generator, if nothing but tasks' draws uses that."""
    match statement:
        case ir.Host((ir.Var() as made,), ir.MethodCall(_, name, args, named)) if (
            name in CONSTRUCTORS
        ):
            seeds = [getattr(each, "value", each) for each in args]
            seeds += [getattr(each.value, "value", None) for each in named]
            uses = [
                s
                for s in walk.statements(program.body)
                if made in walk.variables(*walk.own_expressions(s))
            ]
            is_kept = made in walk.variables(program.result, *program.attributes.values())
            if len(seeds) == 1 and all(map(_is_unit, uses)) and not is_kept:
                seed = ir.Const(seeds[0]) if type(seeds[0]) is int else seeds[0]
                return seed if getattr(seed, "dtype", None) == ir.INT else None
    return None


def _is_reseeded(program: Program, loop: ir.Statement) -> bool:
    sources = _sources((loop,))
    return any(
        (isinstance(s.value, ir.MethodCall) and s.value.name == "seed")
        or (sources.keys() & set(s.targets) and not _own_seed(program, s))
        for s in walk.find((loop,), ir.Host)
    )


def _op(name: str, left: ir.Expr, right: ir.Expr | int) -> ir.Expr:
    operand = ir.Const((right + 2**63) % 2**64 - 2**63) if isinstance(right, int) else right
    return ir.Op(name, (left, operand), ir.INT)


def _top_bits(word: ir.Expr, count: int) -> ir.Expr:
    return _op("bitwise_and", _op("right_shift", word, 64 - count), 2**count - 1)


class _Keys:
    def __init__(self, program: Program, origin: ir.Origin) -> None:
        self._program, self._origin = program, origin
        self._before: list[ir.Statement] = []  # the loop
        self._seed_keys: dict[str, ir.Var] = {}  # for each kind of generator that is made in it

    def of_loop(self, loop: ir.Statement) -> ir.Block:
        made = walk.declared((loop,))
        streams = {
            source: _Stream(self._drawn_key(draw), itertools.count(1))
            for source, draw in _sources((loop,)).items()
            if source not in made
        }
        keyed = self._block((loop,), streams, [])
        return (*self._before, *keyed)

    def _let(self, done: list[ir.Statement], name: str, value: ir.Expr) -> ir.Var:
        return self._program.let(done, self._origin, name, value)

    def _drawn_key(self, draw: ir.Draw) -> ir.Var:
        drawn = self._program.variable("drawn", ir.FLOAT)
        self._before.append(_from_generator(ir.Host((drawn,), draw, origin=self._origin)))
        scaled = ir.Op("multiply", (drawn, ir.Const(2.0**53, ir.FLOAT)), ir.FLOAT)
        return self._let(self._before, "key", ir.Op("cast", (scaled,), ir.INT))

    def _seed_key(self, making: ir.MethodCall, draw: ir.Draw) -> ir.Var:
        """From a generator of that kind, so that a check which varies the seeds varies it too."""
        if making.name not in self._seed_keys:
            made = self._program.variable("generator", ir.OBJECT)
            first = replace(making, args=(ir.Object(0),), keywords=())
            self._before.append(ir.Host((made,), first, origin=self._origin))
            self._seed_keys[making.name] = self._drawn_key(replace(draw, source=made))
        return self._seed_keys[making.name]

    def _hashed(self, done: list[ir.Statement], word: ir.Expr) -> ir.Expr:
        for shift, factor in _ROUNDS:
            var = self._let(done, "key", word)
            word = _op("bitwise_xor", var, _top_bits(var, 64 - shift))
            word = _op("wrapping_multiply", word, factor) if factor != 1 else word
        return word

    def _forked(self, done: list[ir.Statement], key: ir.Expr, counter: ir.Expr) -> _Stream:
        word = _op("bitwise_xor", key, _op("wrapping_multiply", counter, _GOLDEN))
        return _Stream(self._let(done, "key", self._hashed(done, word)), itertools.count(1))

    def _block(self, block: ir.Block, streams: _Streams, keys: list[ir.Statement]) -> ir.Block:
        """`keys` work out those of `streams`. They go far in, to keep nests whole."""
        is_nest = len(block) == 1 and isinstance(block[0], ir.For)
        done, inner = ([], keys) if is_nest else (keys, [])
        streams = dict(streams)

        def next_place(source: ir.Expr) -> ir.Expr:
            return _op("wrapping_add", streams[source].key, next(streams[source].places) * _GOLDEN)

        for at, statement in enumerate(block):
            sources, self._origin = _sources((statement,)), statement.origin
            match statement:
                case ir.Host((ir.Var() as var,), ir.Draw(source)) if sources:
                    bits = _top_bits(self._hashed(done, next_place(source)), _BITS)
                    steps = ir.Op("cast", (bits,), ir.FLOAT), ir.Const(0.5, ir.FLOAT)
                    unit = ir.Op("add", steps, ir.FLOAT), ir.Const(2.0**-_BITS, ir.FLOAT)
                    done.append(ir.Let(var, ir.Op("multiply", unit, ir.FLOAT), origin=self._origin))
                case ir.Host((ir.Var() as made,), ir.MethodCall() as making) if (
                    draw := _sources(block[at:]).get(made)
                ) and (seed := _own_seed(self._program, statement)):
                    is_seed = ir.Op("greater_equal", (seed, ir.ZERO), ir.BOOL)
                    done.append(ir.Require(is_seed, "a seed is negative", origin=self._origin))
                    streams[made] = self._forked(done, self._seed_key(making, draw), seed)
                case ir.For(body=body) | ir.While(body=body) if sources:
                    opening = [*inner]
                    if isinstance(statement, ir.For):
                        counter = statement.var
                    else:
                        counter = self._let(done, "rounds", ir.ZERO)
                        later = _op("add", counter, 1)
                        opening.append(ir.Assign(counter, later, origin=self._origin))
                    own = {
                        source: self._forked(opening, next_place(source), counter)
                        for source in sources
                        if source in streams
                    }
                    done.append(replace(statement, body=self._block(body, own, opening)))
                case _:
                    done.append(walk.with_blocks(statement, lambda b: self._block(b, streams, [])))
        return tuple(done)
