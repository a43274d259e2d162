"""Run JAX code on the GPU, under `jax.jit` where that gives the same result."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy

MAX_COMPILATIONS = 8  # of one function: past this, compiling costs more than it saves


def on_jax_device(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` on JAX's best device, and give the result back where the inputs were."""
    best = jax.devices()[0]
    arrays = [leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array)]
    home = next(iter(arrays[0].devices())) if arrays else jax.config.jax_default_device or best
    if home == best:
        return jax.block_until_ready(function(*arguments))
    # A GPU would otherwise round float32 products to TF32.
    with jax.default_device(best), jax.default_matmul_precision("highest"):
        result = function(*(_put_on(best, argument) for argument in arguments))
    return jax.block_until_ready(_put_on(home, result))


@functools.cache
def jitted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, with all but arrays and floats static. What cannot be traced runs as it is."""
    variants: dict[Any, Callable[..., Any] | None] = {}

    def call(*arguments: Any, **keywords: Any) -> Any:
        leaves, structure = jax.tree.flatten((arguments, keywords))
        fixed = tuple(None if _is_traced(leaf) else (type(leaf), leaf) for leaf in leaves)
        try:
            key = (structure, fixed, *_outer_values([function, *leaves], set()))
            if key not in variants and len(variants) < MAX_COMPILATIONS:
                variants[key] = jax.jit(functools.partial(_trace, function, structure, fixed))
            if compiled := variants.get(key):
                return compiled([leaf if _is_traced(leaf) else None for leaf in leaves])
        except (TypeError, jax.errors.JAXIndexError):  # unhashable, or it needs concrete values
            variants.update(dict.fromkeys([*variants, *range(MAX_COMPILATIONS)]))
        return function(*arguments, **keywords)

    return call


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, (jax.Array, numpy.ndarray, float))


def _trace(function: Callable[..., Any], structure: Any, fixed: Any, traced: Any) -> Any:
    leaves = [static[1] if static else leaf for static, leaf in zip(fixed, traced, strict=True)]
    arguments, keywords = jax.tree.unflatten(structure, leaves)
    result = function(*arguments, **keywords)
    for leaf in jax.tree.leaves(result):
        if not isinstance(leaf, jax.Array) or (leaf.weak_type and not leaf.ndim):
            raise TypeError("jit would turn a Python number into an array")
    return result


def _outer_values(functions: Any, seen: set[Any]) -> Iterator[Any]:
    """The globals that tracing bakes in, so that a change to one compiles the function again."""
    for function in functions:
        if inspect.isfunction(function) and function not in seen:
            seen.add(function)
            values = [function.__globals__.get(name) for name in function.__code__.co_names]
            values += [cell.cell_contents for cell in function.__closure__ or ()]
            yield from (_SameObject(value) for value in values)
            own = [v for v in values if getattr(v, "__module__", None) == function.__module__]
            yield from _outer_values(own, seen)


class _SameObject:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SameObject) and other._value is self._value


def _put_on(device: Any, value: Any) -> Any:
    if not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        return value  # the caller's own list or dict, which the function may change
    return jax.tree.map(
        lambda leaf: jax.device_put(leaf, device) if isinstance(leaf, jax.Array) else leaf, value
    )
