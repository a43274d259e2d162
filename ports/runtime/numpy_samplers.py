"""Samplers for NumPy's `Generator`, which call NumPy's own C, and for `RandomState`.

NumPy does not export the samplers that only `RandomState` uses. It promises never to change what
they give, so they are written out here, with their arithmetic in the order that rounds alike.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ports.runtime.rewind import TWISTER_WORDS
from ports.runtime.seeded_streams import (
    OWN_LEGACY,
    OWN_PCG64,
    seed_legacy,
    seed_pcg64,
    seeding,
    stack_record,
)
from ports.runtime.streams import NumpyRoutine, check_parameters, sampler
from ports.runtime.twister import bits_in, next_unit, next_word, next_words, unit_of

_LARGEST_COUNT = 9.2e18
_WORDS_AT_ONCE = 1024

_uniform = NumpyRoutine("random_standard_uniform", "f")
_masked_up_to = NumpyRoutine("random_interval", "ii")
_lemire_up_to = NumpyRoutine("random_bounded_uint64", "iiiii")
_geometric_by_search = NumpyRoutine("random_geometric_search", "if")
_binomial = NumpyRoutine("random_binomial", "ifii")


def _from_numpy(name: str, types: str, is_valid: Callable[..., Any], *trials: Any) -> Any:
    """A sampler that is one C function. `types` is as for `NumpyRoutine`."""
    method = name.partition("_")[2]
    routine = NumpyRoutine(f"random_{'standard_uniform' if method == 'random' else method}", types)

    def draw(stream: Any, *args: Any) -> Any:
        check_parameters(is_valid(*args))
        return routine(stream[1].bits, *args)

    draw.__name__ = draw.__qualname__ = name  # Numba links by name
    return sampler(*trials)(draw)


@register_jitable
def _always() -> bool:
    return True


@register_jitable
def _is_positive(value: Any, second: Any = 1.0) -> Any:
    return value > 0 and second > 0


@register_jitable
def _is_spread(value: Any) -> Any:
    return value >= 0 and math.copysign(1.0, value) > 0


@register_jitable
def _has_spread(centre: Any, spread: Any) -> Any:
    return _is_spread(spread)


@register_jitable
def _is_rate(mean: Any) -> Any:
    return 0 <= mean < _LARGEST_COUNT


@register_jitable
def _is_chance(chance: Any) -> Any:
    return 0 < chance <= 1


@register_jitable
def _is_triangle(left: Any, mode: Any, right: Any) -> Any:
    return left <= mode <= right and left < right


generator_random = _from_numpy("generator_random", "f", _always)
generator_standard_normal = _from_numpy("generator_standard_normal", "f", _always)
generator_standard_exponential = _from_numpy("generator_standard_exponential", "f", _always)
generator_standard_cauchy = _from_numpy("generator_standard_cauchy", "f", _always)
generator_standard_gamma = _from_numpy("generator_standard_gamma", "ff", _is_spread, (0.4,), (3.0,))
generator_standard_t = _from_numpy("generator_standard_t", "ff", _is_positive, (3.0,))
generator_chisquare = _from_numpy("generator_chisquare", "ff", _is_positive, (3.0,))
generator_pareto = _from_numpy("generator_pareto", "ff", _is_positive, (3.0,))
generator_weibull = _from_numpy("generator_weibull", "ff", _is_spread, (3.0,))
generator_beta = _from_numpy("generator_beta", "fff", _is_positive, (0.4, 0.6), (2.0, 3.0))
generator_lognormal = _from_numpy("generator_lognormal", "fff", _has_spread, (1.0, 2.0))
generator_laplace = _from_numpy("generator_laplace", "fff", _has_spread, (1.0, 2.0))
generator_gumbel = _from_numpy("generator_gumbel", "fff", _has_spread, (1.0, 2.0))
generator_logistic = _from_numpy("generator_logistic", "fff", _has_spread, (1.0, 2.0))
generator_triangular = _from_numpy("generator_triangular", "ffff", _is_triangle, (0.0, 1.0, 3.0))
generator_poisson = _from_numpy("generator_poisson", "if", _is_rate, (3.0,), (40.0,))
generator_geometric = _from_numpy("generator_geometric", "if", _is_chance, (0.1,), (0.6,))

legacy_laplace = _from_numpy("legacy_laplace", "fff", _has_spread, (1.0, 2.0))
legacy_gumbel = _from_numpy("legacy_gumbel", "fff", _has_spread, (1.0, 2.0))
legacy_logistic = _from_numpy("legacy_logistic", "fff", _has_spread, (1.0, 2.0))
legacy_triangular = _from_numpy("legacy_triangular", "ffff", _is_triangle, (0.0, 1.0, 3.0))
legacy_poisson = _from_numpy("legacy_poisson", "if", _is_rate, (3.0,), (40.0,))


@register_jitable
def _highest_offset(low: Any, high: Any) -> Any:
    check_parameters(low < high and (low >= 0 or float(high) - float(low) < _LARGEST_COUNT))
    return high - 1 - low


@sampler((-2, 5), (0, 2**40))
def generator_integers(stream: Any, low: Any, high: Any) -> Any:
    return _lemire_up_to(stream[1].bits, low, _highest_offset(low, high), 0, 0)


@sampler((-2, 5), (0, 2**40))
def legacy_randint(stream: Any, low: Any, high: Any) -> Any:
    return low + _legacy_up_to(stream, _highest_offset(low, high))


@register_jitable(forceinline=True)
def _legacy_up_to(stream: Any, highest: Any) -> Any:
    if not 0 < highest < 2**32:
        return _masked_up_to(stream[1].bits, highest)
    mask = (1 << bits_in(highest)) - 1
    while True:
        value = next_word(stream) & mask
        if value <= highest:
            return value


@sampler()
def legacy_random(stream: Any) -> Any:
    return next_unit(stream)


# These fill an array. Each pass takes no more words than are sure to be used, and keeps the tries
# that pass without a branch, since a processor guesses those wrong.


@sampler((700,))
def legacy_many_random(stream: Any, count: Any) -> Any:
    numbers, words = np.empty(count), np.empty(min(2 * count, _WORDS_AT_ONCE), np.uint32)
    for done in range(0, count, _WORDS_AT_ONCE // 2):
        tries = min(count - done, _WORDS_AT_ONCE // 2)
        next_words(stream, words, 2 * tries)
        for at in range(tries):
            numbers[np.uintp(done + at)] = unit_of(words[2 * at], words[2 * at + 1])
    return numbers


@sampler((200, -2, 3), (3, 0, 2**40))
def legacy_many_randint(stream: Any, count: Any, low: Any, high: Any) -> Any:
    numbers, words = np.empty(count, np.int64), np.empty(min(count, _WORDS_AT_ONCE), np.uint32)
    highest, done = _highest_offset(low, high) if count else 0, 0
    while done < count and not 0 < highest < 2**32:
        numbers[done], done = low + _masked_up_to(stream[1].bits, highest), done + 1
    while done < count:
        tries, mask = min(count - done, _WORDS_AT_ONCE), (1 << bits_in(highest)) - 1
        next_words(stream, words, tries)
        for at in range(tries):
            value = np.int64(words[at]) & mask
            numbers[np.uintp(done)] = low + value
            done += int(value <= highest)
    return numbers


@sampler((300, 0.7), (5, 0.0), (9, 40.0))
def legacy_many_poisson(stream: Any, count: Any, mean: Any) -> Any:
    """For a small mean, it counts the uniform numbers whose product stays above a limit."""
    check_parameters(_is_rate(mean))
    numbers, done = np.empty(count, np.int64), 0
    while done < count and not 0 < mean < 10:
        numbers[done], done = legacy_poisson(stream, mean), done + 1
    limit, product, events = math.exp(-mean), 1.0, 0
    while done < count:
        for unit in legacy_many_random(stream, min(count - done, _WORDS_AT_ONCE)):
            product *= unit
            numbers[np.uintp(done)], goes_on = events, int(product > limit)
            done, events = done + 1 - goes_on, (events + 1) * goes_on
            product = max(product, float(1 - goes_on))
    return numbers


@sampler((101,), (6,))
def legacy_many_standard_normal(stream: Any, count: Any) -> Any:
    numbers, words = np.empty(count), np.empty(min(2 * count, _WORDS_AT_ONCE), np.uint32)
    done = 0
    while done < count:
        if stream[1].has_spare or done + 1 == count:
            numbers[done], done = legacy_standard_normal(stream), done + 1
            continue
        tries, first = min((count - done) // 2, _WORDS_AT_ONCE // 4), done
        next_words(stream, words, 4 * tries)
        for at in range(tries):
            across = 2.0 * unit_of(words[4 * at], words[4 * at + 1]) - 1.0
            up = 2.0 * unit_of(words[4 * at + 2], words[4 * at + 3]) - 1.0
            squared = across * across + up * up
            numbers[np.uintp(done)], numbers[np.uintp(done + 1)] = up, across
            done += 2 * int((squared > 0.0) & (squared < 1.0))
        for at in range(first, done, 2):
            up, across = numbers[np.uintp(at)], numbers[np.uintp(at + 1)]
            squared = across * across + up * up
            stretch = math.sqrt(-2.0 * math.log(squared) / squared)
            numbers[np.uintp(at)], numbers[np.uintp(at + 1)] = stretch * up, stretch * across
    return numbers


@sampler((20, 0.3), (500, 0.6))
def generator_binomial(stream: Any, trials: Any, chance: Any) -> Any:
    check_parameters(trials >= 0 and 0 <= chance <= 1)
    return _binomial(stream[1].bits, chance, trials, stream[1].setup_address)


@sampler()
def legacy_standard_normal(stream: Any) -> Any:
    """Marsaglia's polar method, which gives two at a time."""
    own = stream[1]
    if own.has_spare:
        spare, own.spare, own.has_spare = own.spare, 0.0, 0
        return spare
    while True:
        across, up = 2.0 * next_unit(stream) - 1.0, 2.0 * next_unit(stream) - 1.0
        squared = across * across + up * up
        if 0.0 < squared < 1.0:
            stretch = math.sqrt(-2.0 * math.log(squared) / squared)
            own.spare, own.has_spare = stretch * across, 1
            return stretch * up


@sampler()
def legacy_standard_exponential(stream: Any) -> Any:
    return -math.log(1.0 - next_unit(stream))


@sampler((0.4,), (1.0,), (3.0,))
def legacy_standard_gamma(stream: Any, shape: Any) -> Any:
    """By rejection from an exponential below a shape of one, and Marsaglia and Tsang's above."""
    check_parameters(_is_spread(shape) and shape < math.inf)
    if shape == 0.0 or shape == 1.0:
        return legacy_standard_exponential(stream) if shape else 0.0
    while shape < 1.0:
        level, limit = next_unit(stream), legacy_standard_exponential(stream)
        tail = 0.0 if level <= 1.0 - shape else -math.log((1.0 - level) / shape)
        value = (level if level <= 1.0 - shape else 1.0 - shape + shape * tail) ** (1.0 / shape)
        if value <= limit + tail:
            return value
    centre = shape - 1.0 / 3.0
    width = 1.0 / math.sqrt(9.0 * centre)
    while True:
        normal = legacy_standard_normal(stream)
        root = 1.0 + width * normal
        if root > 0.0:
            cube, squared, level = root * root * root, normal * normal, next_unit(stream)
            if level < 1.0 - 0.0331 * squared * squared or (
                math.log(level) < 0.5 * normal * normal + centre * (1.0 - cube + math.log(cube))
            ):
                return centre * cube


@sampler((1.0, 2.0))
def legacy_lognormal(stream: Any, mean: Any, sigma: Any) -> Any:
    check_parameters(_is_spread(sigma))
    return math.exp(mean + sigma * legacy_standard_normal(stream))


@sampler()
def legacy_standard_cauchy(stream: Any) -> Any:
    return legacy_standard_normal(stream) / legacy_standard_normal(stream)


@sampler((3.0,))
def legacy_chisquare(stream: Any, freedom: Any) -> Any:
    check_parameters(freedom > 0)
    return 2.0 * legacy_standard_gamma(stream, freedom / 2.0)


@sampler((3.0,))
def legacy_standard_t(stream: Any, freedom: Any) -> Any:
    check_parameters(freedom > 0)
    above = math.sqrt(freedom / 2.0) * legacy_standard_normal(stream)
    return above / math.sqrt(legacy_standard_gamma(stream, freedom / 2.0))


@sampler((3.0,))
def legacy_pareto(stream: Any, shape: Any) -> Any:
    check_parameters(shape > 0)
    return math.exp(legacy_standard_exponential(stream) / shape) - 1.0


@sampler((3.0,))
def legacy_weibull(stream: Any, shape: Any) -> Any:
    check_parameters(_is_spread(shape))
    return legacy_standard_exponential(stream) ** (1.0 / shape) if shape else 0.0


@sampler((0.4, 0.6), (2.0, 3.0))
def legacy_beta(stream: Any, a: Any, b: Any) -> Any:
    """Jöhnk's method for small shapes, and otherwise one gamma's share of two."""
    check_parameters(_is_positive(a, b))
    while a <= 1.0 and b <= 1.0:
        first, second = next_unit(stream) ** (1.0 / a), next_unit(stream) ** (1.0 / b)
        check_parameters(first + second > 0.0)  # NumPy goes on with logarithms
        if first + second <= 1.0:
            return first / (first + second)
    first, second = legacy_standard_gamma(stream, a), legacy_standard_gamma(stream, b)
    return first / (first + second)


@sampler((0.1,), (0.6,))
def legacy_geometric(stream: Any, chance: Any) -> Any:
    check_parameters(1e-15 < chance <= 1)
    if chance >= 1 / 3:
        return _geometric_by_search(stream[1].bits, chance)
    return math.ceil(math.log1p(-next_unit(stream)) / math.log(1.0 - chance))


@sampler((20, 0.3), (500, 0.6), (100_000, 0.2))
def legacy_binomial(stream: Any, trials: Any, chance: Any) -> Any:
    check_parameters(trials >= 0 and 0 <= chance <= 1)
    rarer = chance if chance <= 0.5 else 1.0 - chance
    if rarer * trials <= 30.0:
        count = _binomial_by_inversion(stream, trials, rarer)
    else:
        count = _binomial_by_rejection(stream, trials, rarer)
    return count if chance <= 0.5 else trials - count


@register_jitable(error_model="numpy")
def _binomial_by_inversion(stream: Any, n: Any, p: Any) -> Any:
    q = 1.0 - p
    most = int(min(float(n), n * p + 10.0 * math.sqrt(n * p * q + 1.0)))
    while True:
        level, mass = next_unit(stream), math.exp(n * math.log(q))
        for count in range(most + 1):
            if level <= mass:
                return count
            level, mass = level - mass, (n - count) * p * mass / ((count + 1) * q)


@register_jitable(error_model="numpy")
def _binomial_by_rejection(stream: Any, n: Any, p: Any) -> Any:
    """Kachitvichyanukul and Schmeiser's hat: a triangle, two parallelograms and two tails."""
    q, peak = 1.0 - p, n * p + p
    mode, half = math.floor(peak), math.floor(2.195 * math.sqrt(n * p * q) - 4.6 * q) + 0.5
    left, right, height = mode + 0.5 - half, mode + 0.5 + half, 0.134 + 20.5 / (15.3 + mode)
    rise, fall = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    rise, fall = rise * (1.0 + rise / 2.0), fall * (1.0 + fall / 2.0)
    middle = half * (1.0 + 2.0 * height)
    with_left = middle + height / rise
    while True:
        area, level = next_unit(stream) * (with_left + height / fall), next_unit(stream)
        if area <= half:
            return math.floor(mode + 0.5 - half * level + area)
        if area <= middle:
            place = left + (area - half) / height
            level = level * height + 1.0 - abs(mode - place + 0.5) / half
            if level > 1.0:
                continue
        elif level == 0.0:
            continue
        elif area <= with_left:
            place, level = left + math.log(level) / rise, level * (area - middle) * rise
        else:
            place, level = right - math.log(level) / fall, level * (area - with_left) * fall
        count = math.floor(place)
        if 0 <= count <= n and _is_under_binomial(level, count, mode, n, p):
            return count


@register_jitable(error_model="numpy")
def _is_under_binomial(level: Any, count: Any, mode: Any, n: Any, p: Any) -> Any:
    """Whether `level` is at most the chance of `count` over that of the mode."""
    q, gap = 1.0 - p, abs(count - mode)
    variance, odds, ratio = n * p * q, p / q, 1.0
    if not 20 < gap < variance / 2.0 - 1.0:
        for step in range(min(count, mode) + 1, max(count, mode) + 1):
            factor = odds * (n + 1) / step - odds
            ratio = ratio * factor if mode < count else ratio / factor
        return level <= ratio
    slack = gap / variance * ((gap * (gap / 3.0 + 0.625) + 1.0 / 6.0) / variance + 0.5)
    normal, logged = -gap * gap / (2.0 * variance), math.log(level)
    if not normal - slack <= logged <= normal + slack:
        return logged < normal
    hits, usual_hits = count + 1.0, mode + 1.0
    misses, usual_misses = n + 1.0 - count, n + 1.0 - mode
    bound = (mode + 0.5) * math.log(usual_hits / hits)
    bound += (n - mode + 0.5) * math.log(usual_misses / misses)
    bound += (count - mode) * math.log(misses * p / (hits * q))
    for size in (usual_hits, usual_misses, hits, misses):  # Stirling's corrections
        series = 140.0
        for coefficient in (99.0, 132.0, 462.0, 13680.0):
            series = coefficient - series / (size * size)
        bound += series / size / 166320.0
    return logged <= bound


@sampler((7,))
def generator_permutation(stream: Any, count: Any) -> Any:
    order = np.arange(count)
    for last in range(count - 1, 0, -1):
        other = _masked_up_to(stream[1].bits, last)
        order[last], order[other] = order[other], order[last]
    return order


@sampler((7,))
def legacy_permutation(stream: Any, count: Any) -> Any:
    order = np.arange(count)
    for last in range(count - 1, 0, -1):
        other = _legacy_up_to(stream, last)
        order[last], order[other] = order[other], order[last]
    return order


@sampler((7, 4))
def generator_distinct(stream: Any, count: Any, wanted: Any) -> Any:
    """Floyd's method and then a shuffle, or for much of a large range only a shuffle's end."""
    check_parameters(0 <= wanted <= count)
    if count > 10_000 and wanted > count // 50:
        found = np.arange(count)
    else:
        found, seen = np.empty(wanted, np.int64), {-1}
        for at in range(wanted):
            highest = count - wanted + at
            pick = _lemire_up_to(stream[1].bits, 0, highest, 0, 0)
            found[at] = highest if pick in seen else pick
            seen.add(found[at])
    first = len(found) - wanted
    for last in range(len(found) - 1, max(first, 1) - 1, -1):
        other = _lemire_up_to(stream[1].bits, 0, last, 0, 0)
        found[last], found[other] = found[other], found[last]
    return found[first:].copy()


@sampler((7, 4))
def legacy_distinct(stream: Any, count: Any, wanted: Any) -> Any:
    check_parameters(0 <= wanted <= count)
    return legacy_permutation(stream, count)[:wanted].copy()


@seeding
def generator_seeded(tables: Any, a: Any, b: Any, c: Any, d: Any, are_mixed: Any) -> Any:
    words = np.int64(a), np.int64(b), np.int64(c), np.int64(d)
    own = seed_pcg64(stack_record(OWN_PCG64), tables, words, are_mixed)
    _uniform(own.bits)  # seeding ends with one step
    return own, own


@seeding
def legacy_seeded(tables: Any, seed: Any) -> Any:
    own = seed_legacy(stack_record(OWN_LEGACY), tables, np.int64(seed))
    return own, own


@seeding
def legacy_state(stream: Any, at: Any) -> Any:
    own = stream[1]
    last = float(own.position) if at == TWISTER_WORDS else own.spare
    last = last if at == TWISTER_WORDS or own.has_spare else math.nan
    return float(own.words[at]) if at < TWISTER_WORDS else last
