"""Streams that a `cpu` kernel seeds itself, as NumPy and Python seed their generators.

Such a stream lies on its thread's stack. For NumPy's samplers it holds a copy of the C structure
of a bit generator, whose routines are NumPy's own and whose state is the stream's.
"""

# mypy: disable-error-code="attr-defined,no-untyped-call"
# Numba's annotations do not cover its compiler.

import ctypes
import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

from ports.runtime.kernel_draws import generator_from_words
from ports.runtime.kernel_guards import require
from ports.runtime.rewind import TWISTER_WORDS
from ports.runtime.streams import bits_of, draws_as_installed, record_type

_LOW = 0xFFFFFFFF
_BITS = ("structure", np.intp, 5)  # the state's address, and four routines
_KEY = ("words", np.uint32, TWISTER_WORDS)
# `limbs` are the 128-bit state and step, lowest first. The rest is as in a caller's stream.
OWN_PCG64 = record_type(
    ("limbs", np.uint32, 8), ("limbs_address", np.intp), ("half_word", np.int64), _BITS,
    ("bits", np.intp), ("setup_address", np.intp), ("setup", "f8", 32), ("pool", np.int64, 4),
)  # fmt: skip
OWN_LEGACY = record_type(
    _BITS, _KEY, ("position", np.intc), ("has_spare", np.intc), ("spare", "f8"), ("bits", np.intp)
)
OWN_TWISTER = record_type(_KEY, ("position", np.intc), ("value", np.float64))
_PCG64_PLACES = tuple(OWN_PCG64.fields[n][1] for n in ("limbs_address", "structure", "setup"))
_KEY_PLACE = OWN_LEGACY.fields["words"][1]


def _in_callers_frame(function: Any) -> Any:
    type_callable(function)(lambda typing: lambda dtype: dtype.dtype)

    @lower_builtin(function, numba.types.DType)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        record = cgutils.alloca_once(builder, context.get_data_type(signature.return_type))
        record.align = 16
        return record

    return function


@_in_callers_frame
def stack_record(dtype: Any) -> Any:
    """It lasts until the kernel returns, so a function that hands it on has to be inlined."""
    return np.zeros(1, dtype)[0]


def _as_pointer(function: Any) -> Any:
    type_callable(function)(lambda typing: lambda record: numba.intp)
    lower_builtin(function, numba.types.Record)(
        lambda context, builder, _, values: builder.ptrtoint(values[0], cgutils.intp_t)
    )
    return function


@_as_pointer
def _record_address(record: Any) -> Any:
    return record.base.ctypes.data


def seeding(function: Any) -> Any:
    """For a function that gives a stream of its kernel's own."""
    return register_jitable(inline="always")(function)


@cache
def seeding_tables(seeded: Any, *samplers: Any) -> Any:
    """What `seeded` takes first: the C structure of one of NumPy's bit generators."""
    kind = seeded.__name__.partition("_")[0]
    model = np.random.PCG64(0) if kind == "generator" else np.random.MT19937(0)
    tables = np.array((ctypes.c_ssize_t * _BITS[2]).from_address(bits_of(model)), np.int64)
    words = {"generator": (7, 1, 0, 0, 0), "legacy": (7,), "python": (2**32 + 7,)}[kind]
    for each in samplers:
        theirs = generator_from_words(kind, *words)
        same = draws_as_installed(each, seeded(tables, *words), theirs)
        require(same, f"{each.__name__} differs from the installed library")
    return tables


@register_jitable
def _times(one: Any, two: Any) -> Any:
    return (int(one) * int(two)) & _LOW


@register_jitable
def _hashed(word: Any, factor: Any, step: Any) -> Any:
    """With the factor for the next word."""
    following = _times(factor, step)
    word = _times(word ^ factor, following)
    return word ^ (word >> 16), following


@register_jitable
def seed_pcg64(stream: Any, tables: Any, words: Any, are_mixed: Any) -> Any:
    """`words` are a `SeedSequence`'s entropy, or else the pool that it mixes from that."""
    pool, limbs, factor = stream.pool, stream.limbs, 0x43B0D7E5
    for at in range(4):
        mixed, factor = _hashed(words[at], factor, 0x931E8875)
        pool[at] = words[at] if are_mixed else mixed
    for giver in range(0 if are_mixed else 4):
        for taker in range(4):
            if giver != taker:
                mixed, factor = _hashed(pool[giver], factor, 0x931E8875)
                mixed = (_times(pool[taker], 0xCA01F9DD) - _times(mixed, 0x4973F715)) & _LOW
                pool[taker] = mixed ^ (mixed >> 16)
    factor, top_bit, carry = 0x8B51F9DD, np.int64(1), np.int64(0)
    for at in range(8):  # each number's high half comes first
        limbs[at ^ 2], factor = _hashed(pool[at % 4], factor, 0x58F38DED)
    for at in range(4):  # the step is made odd, and added to the state
        step = 2 * np.int64(limbs[4 + at]) + top_bit
        total = np.int64(limbs[at]) + (step & _LOW) + carry
        limbs[at], limbs[4 + at], top_bit, carry = (
            total & _LOW,
            step & _LOW,
            step >> 32,
            total >> 32,
        )
    start, (state, structure, setup) = _record_address(stream), _PCG64_PLACES
    _with_routines(stream, tables, start + state, start + structure)
    stream.limbs_address, stream.half_word = start, 0
    stream.setup_address, stream.setup[0] = start + setup, 0.0
    return stream


@register_jitable
def _with_routines(stream: Any, tables: Any, state: Any, structure: Any) -> None:
    for at in range(1, len(stream.structure)):
        stream.structure[at] = tables[at]
    stream.structure[0], stream.bits = state, structure


@register_jitable
def _fill_twister(stream: Any, word: Any) -> None:
    for at in range(TWISTER_WORDS):
        stream.words[at] = word
        word = (_times(word ^ (word >> 30), 1812433253) + at + 1) & _LOW
    stream.position = TWISTER_WORDS


@register_jitable
def seed_legacy(stream: Any, tables: Any, seed: Any) -> Any:
    _fill_twister(stream, seed & _LOW)
    _with_routines(stream, tables, _record_address(stream) + _KEY_PLACE, _record_address(stream))
    stream.has_spare, stream.spare = 0, 0.0
    return stream


@register_jitable
def seed_twister(stream: Any, seed: Any) -> Any:
    """Python stirs the seed's words into a fixed state, and then stirs that once more."""
    _fill_twister(stream, 19650218)
    words, halves, at = stream.words, 2 if seed >> 32 else 1, 1
    word = np.int64(words[0])
    for step in range(2 * TWISTER_WORDS - 1):
        half, is_first = step & (halves - 1), step < TWISTER_WORDS
        word = np.int64(words[at]) ^ _times(
            word ^ (word >> 30), 1664525 if is_first else 1566083941
        )
        word = (word + (((seed >> 32 * half) & _LOW) + half if is_first else -at)) & _LOW
        words[at] = word
        at = at + 1 if at + 1 < TWISTER_WORDS else 1
    words[0], stream.value = 0x80000000, math.nan
    return stream
