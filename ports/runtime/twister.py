"""The Mersenne Twister of `random` and of `RandomState`, stepped where its state lies."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import overload, register_jitable

from ports.runtime.rewind import TWISTER_WORDS

_TWISTER_LAG = 397


@register_jitable
def _twisted(word: Any, following: Any, lagged: Any) -> Any:
    joined = np.int64(np.uint32((word & 0x80000000) | (following & 0x7FFFFFFF)))
    return np.int64(lagged) ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF)


@register_jitable
def _twist(twister: Any) -> None:
    """In three stretches, so that no index has to wrap."""
    words, lead = twister.words, TWISTER_WORDS - _TWISTER_LAG
    for at in range(lead):
        words[at] = _twisted(words[at], words[at + 1], words[at + _TWISTER_LAG])
    for at in range(lead, TWISTER_WORDS - 1):
        words[at] = _twisted(words[at], words[at + 1], words[at - lead])
    words[-1] = _twisted(words[-1], words[0], words[_TWISTER_LAG - 1])


@register_jitable(forceinline=True)
def _tempered(stored: Any) -> Any:
    word = np.int64(stored)
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


@register_jitable(forceinline=True)
def next_word(stream: Any) -> Any:
    twister = stream[0]
    position = np.uint32(twister.position)
    if position >= TWISTER_WORDS:
        _twist(twister)
        position = np.uint32(0)
    twister.position = position + 1
    return _tempered(twister.words[position])


@register_jitable
def next_words(stream: Any, words: Any, count: Any) -> None:
    """Into the start of `words`, by loops that use vectors."""
    twister, done = stream[0], 0
    while done < count:
        if twister.position >= TWISTER_WORDS:
            _twist(twister)
            twister.position = 0
        first = int(twister.position)
        taken = min(TWISTER_WORDS - first, count - done)
        for at in range(taken):
            words[np.uintp(done + at)] = _tempered(twister.words[np.uintp(first + at)])
        twister.position, done = first + taken, done + taken


@register_jitable(forceinline=True)
def unit_of(upper: Any, lower: Any) -> Any:
    return (float(np.int32(upper >> 5)) * 2.0**26 + float(np.int32(lower >> 6))) * 2.0**-53


@register_jitable(forceinline=True)
def next_unit(stream: Any) -> Any:
    return unit_of(next_word(stream), next_word(stream))


def _with_instruction(function: Any) -> Any:
    count: Any = leading_zeros
    overload(function)(lambda number: lambda number: 64 - count(number))
    return function


@_with_instruction
def bits_in(number: Any) -> int:
    return int(number).bit_length()
