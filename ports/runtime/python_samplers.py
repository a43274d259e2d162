"""Samplers for Python's `random`. A stream is the Mersenne Twister and the spare normal."""

import math
from typing import Any

import numpy as np

from ports.runtime.rewind import TWISTER_WORDS
from ports.runtime.seeded_streams import OWN_TWISTER, seed_twister, seeding, stack_record
from ports.runtime.streams import check_parameters, sampler
from ports.runtime.twister import bits_in, next_unit, next_word

_RATIO_WIDTH = 4 * math.exp(-0.5) / math.sqrt(2.0)


@sampler()
def python_random(stream: Any) -> Any:
    return next_unit(stream)


@sampler((5,), (40,))
def python_getrandbits(stream: Any, count: Any) -> Any:
    check_parameters(0 <= count < 64)
    if count <= 32:
        return next_word(stream) >> (32 - count) if count else 0
    lower = next_word(stream)
    return lower | next_word(stream) >> (64 - count) << 32


@sampler((1,), (5,), (2**40 + 1,))
def python_randrange(stream: Any, stop: Any) -> Any:
    check_parameters(stop > 0)
    while True:
        value = python_getrandbits(stream, bits_in(stop))
        if value < stop:
            return value


@sampler((0.0, 1.0))
def python_gauss(stream: Any, mean: Any, sigma: Any) -> Any:
    """Box and Muller's method, which gives two at a time."""
    spare = stream[1]
    normal, spare.value = spare.value, math.nan
    if math.isnan(normal):
        angle = python_random(stream) * (2.0 * math.pi)
        radius = math.sqrt(-2.0 * math.log(1.0 - python_random(stream)))
        normal, spare.value = math.cos(angle) * radius, math.sin(angle) * radius
    return mean + normal * sigma


@sampler((0.0, 1.0))
def python_normalvariate(stream: Any, mean: Any, sigma: Any) -> Any:
    """Kinderman and Monahan's ratio of two uniform numbers."""
    while True:
        above, below = python_random(stream) - 0.5, 1.0 - python_random(stream)
        normal = _RATIO_WIDTH * above / below
        if normal * normal / 4.0 <= -math.log(below):
            return mean + normal * sigma


@sampler((1.0,))
def python_expovariate(stream: Any, rate: Any) -> Any:
    return -math.log(1.0 - python_random(stream)) / rate


@sampler((0.4, 2.0), (1.0, 2.0), (3.0, 2.0))
def python_gammavariate(stream: Any, shape: Any, scale: Any) -> Any:
    """Ahrens and Dieter's method below a shape of one, and Cheng's above."""
    check_parameters(0 < shape < 1e300 and scale > 0)
    if shape == 1.0:
        return python_expovariate(stream, 1.0) * scale
    while shape < 1.0:
        area = (math.e + shape) / math.e
        place, level = area * python_random(stream), python_random(stream)
        value = place ** (1.0 / shape) if place <= 1.0 else -math.log((area - place) / shape)
        if level <= (math.exp(-value) if place <= 1.0 else value ** (shape - 1.0)):
            return value * scale
    root = math.sqrt(2.0 * shape - 1.0)
    while True:
        first = python_random(stream)
        if 1e-7 < first < 0.9999999:
            level = first * first * (1.0 - python_random(stream))
            logit = math.log(first / (1.0 - first)) / root
            value = shape * math.exp(logit)
            room = shape - math.log(4.0) + (shape + root) * logit - value
            if room + (1.0 + math.log(4.5)) - 4.5 * level >= 0.0 or room >= math.log(level):
                return value * scale


@sampler((7,))
def python_permutation(stream: Any, count: Any) -> Any:
    order = np.arange(count)
    for last in range(count - 1, 0, -1):
        other = python_randrange(stream, last + 1)
        order[last], order[other] = order[other], order[last]
    return order


@sampler((21, 4), (22, 4), (85, 6), (86, 6))
def python_distinct(stream: Any, count: Any, wanted: Any) -> Any:
    """`sample` draws from a shrinking pool, or tries again if a set would be the smaller."""
    check_parameters(0 <= wanted <= count)
    found = np.empty(wanted, np.int64)
    table = 4 ** math.ceil(math.log(wanted * 3) / math.log(4)) if wanted > 5 else 0
    if count <= 21 + table:
        pool = np.arange(count)
        for at in range(wanted):
            pick = python_randrange(stream, count - at)
            found[at], pool[pick] = pool[pick], pool[count - at - 1]
        return found
    seen = {-1}
    for at in range(wanted):
        found[at] = -1
        while found[at] in seen:
            found[at] = python_randrange(stream, count)
        seen.add(found[at])
    return found


@sampler((np.array([1.0, 1.0, 3.5, 4.0]), 3))
def python_weighted(stream: Any, edges: Any, wanted: Any) -> Any:
    """`choices`, given the running totals of its weights."""
    check_parameters(len(edges) > 0 and 0 < edges[-1] < math.inf)
    found = np.empty(wanted, np.int64)
    for at in range(wanted):
        level, low, high = python_random(stream) * edges[-1], 0, len(edges) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if level < edges[middle] else (middle + 1, high)
        found[at] = low
    return found


@seeding
def python_seeded(tables: Any, seed: Any) -> Any:
    stream = seed_twister(stack_record(OWN_TWISTER), np.int64(seed))
    return stream, stream


@seeding
def python_state(stream: Any, at: Any) -> Any:
    last = float(stream[0].position) if at == TWISTER_WORDS else stream[1].value
    return float(stream[0].words[at]) if at < TWISTER_WORDS else last
