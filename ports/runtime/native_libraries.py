"""Says which library functions have quick forms in C, and tries each as the port loads."""

import contextlib
import copy
import ctypes
import functools
import heapq
import logging
import math
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

_MATH_FORMS = "floor ceil sqrt exp log sin cos tanh fabs atan2 pow"
_UFUNC_FORMS = (
    "sqrt exp log log2 log10 sin cos tan tanh arctan arctan2 arccos hypot absolute fabs floor ceil "
    "sign square maximum minimum add subtract multiply divide"
)
_REDUCTIONS = (
    "max min sum amax amin argmax argmin mean any all count_nonzero var std prod cumsum "
    "flatnonzero where"
)
UNLIKE_INSTALLED: list[Any] = []  # the functions that are left to their libraries for that
_MOST_TEXTS = 100_000
_Trials = Sequence[tuple[Any, ...]]


def _quicken(
    module: Any,
    function: Any,
    form: str,
    trials: _Trials = (),
    parameters: str = "",
    make_owner: Callable[[], Any] | None = None,
) -> None:
    """A method's trials are made in turn on one new generator, whose state they end with."""

    def outcome(call: Callable[..., Any]) -> str:
        owner = [make_owner()] if make_owner else []
        given = copy.deepcopy(trials)
        results = [call(*owner, *arguments) for arguments in given]
        changed = [arguments[0] for arguments in given if arguments and owner]
        plain = [(type(e), e.tolist() if hasattr(e, "dtype") else e) for e in results + changed]
        return repr((plain, [each.random() for each in owner]))

    module.quicken(function, form, tuple(parameters.split()))
    if trials and outcome(function) != outcome(functools.partial(module.call, function)):
        module.quicken(function, "", ())
        UNLIKE_INSTALLED.append(function)


def quicken_python(module: Any) -> None:
    others = copy.deepcopy, heapq.heappush, heapq.heappop, logging.Logger.debug
    for function in (len, abs, complex, int, float, round, sum, isinstance, str, format, *others):
        _quicken(module, function, function.__name__)
    _quicken(module, pow, "power")
    for extreme in (min, max):
        _quicken(module, extreme, extreme.__name__, (), "- - - - key")
    for name in _MATH_FORMS.split():
        _quicken(module, getattr(math, name), name)
    for method in (list.append, list.index, list.remove, list.count, list.pop, set.add, dict.get):
        _quicken(module, method, method.__name__)
    items = [*range(30)]
    draws: dict[str, tuple[str, _Trials]] = {
        "random": ("", [()]),
        "randint": ("", [(1, 6), (0, 0), (-5, 1000)]),
        "randrange": ("", [(4,), (3, 1000)]),
        "uniform": ("", [(-1, 2.5)]),
        "expovariate": ("", [(0.3,)]),
        "gauss": ("", [(1, 2.5)] * 3),
        "normalvariate": ("", [(1, 2.5)] * 3),
        "choice": ("", [(items,), ("ab",)]),
        "shuffle": ("", [(items,)]),
        "sample": ("- - k", [(items, 3), (items, 9)]),
        "choices": ("- - weights - k", [(items,), (items, items)]),
    }
    for name, (parameters, trials) in draws.items():
        method = getattr(random.Random, name)
        _quicken(module, method, name, trials, parameters, lambda: random.Random(5))


def quicken_numpy(module: Any) -> None:
    np = sys.modules["numpy"]
    if (major := int(np.__version__.partition(".")[0])) > 2:
        return
    core = sys.modules[f"numpy.{'_' * (major == 2)}core._multiarray_umath"]
    kinds = (np.float64, np.int64, np.bool_)
    # Under NumPy 1, a narrow integer's arithmetic depends on the other operand's value.
    narrow = (np.int8, np.uint8, np.int16, np.int32, np.object_) * (major == 2)
    given = kinds + narrow, (np.False_, np.True_), tuple(map(np.dtype, kinds)), major == 2
    module.use_arrays(core._ARRAY_API, np.ndarray, np.str_, _array_text(), *given)
    orders = (np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal)
    module.use_ufuncs((np.add, np.subtract, np.multiply, np.divide), orders, np.square)
    short, long = np.array([0.3, 0.71, 0.9]), np.sqrt(np.arange(1.0, 20.0)) / 7
    for name in _UFUNC_FORMS.split():
        ufunc = getattr(np, name)
        _quicken(module, ufunc, "ufunc", [(x, 0.6)[: ufunc.nin] for x in (*short, short, long)])
    for name in _REDUCTIONS.split():
        form = f"array_{name[-3:]}" if name.removeprefix("a") in ("max", "min", "sum") else name
        for owner in (np, np.ndarray)[: 1 + hasattr(np.ndarray, name)]:
            _quicken(module, getattr(owner, name), form, [(short,), (long,), (long**9,)])
    _quicken(module, np.array, "array", [(short,), ([1, 2], float)], "- dtype")
    _quicken(module, np.ndarray.copy, "copy", [(short,)])
    for function in (np.dot, np.ndarray.dot):
        _quicken(module, function, "dot", [(short, short), (long, long)])
    _quicken(module, np.zeros_like, "zeros_like", [(short,)])
    _quicken(module, np.cross, "cross", [(short, long[:3])])
    _quicken(module, np.isclose, "isclose", [(1, 1.00001), (0, 2e-8)])
    _quicken(module, np.linalg.norm, "norm", [(short,), (long,)])
    for function in (np.zeros, np.ones):
        _quicken(module, function, function.__name__, [(3,)])
    _quicken(module, np.clip, "clip", [(5, 0, 3), (1, 0.5, 3)])
    with contextlib.suppress(AttributeError):  # a build that does not publish its samplers
        _quicken_generators(module, np, np.random)


def _array_text() -> Callable[[Any], str] | None:
    """`str`, remembered while the options for printing stay the same."""
    options = getattr(sys.modules.get("numpy._core.printoptions"), "format_options", None)
    texts, current = dict[object, str](), [None]

    def text(array: Any) -> str:
        now = options.get()  # type: ignore[union-attr]
        if array.size > 64 or array.dtype.kind not in "fib" or now["formatter"]:
            return str(array)
        if now != current[0] or len(texts) > _MOST_TEXTS:
            texts.clear()
            current[0] = now.copy()
        if (key := (array.tobytes(), array.dtype, array.shape)) not in texts:
            texts[key] = str(array)
        return texts[key]

    return text if options else None


def _quicken_generators(module: Any, np: Any, generators: Any) -> None:
    weighed = 3, None, True, [0.2, 0.5, 0.3]
    choices = [(5,), ([0.5, 2],), (["a", "bc"],), (range(2, 9), 3), weighed]
    integers: tuple[str, str, _Trials] = "integers", "- low high size", [(7,), (1, 2), (-3, 900, 4)]
    shared: dict[str, tuple[str, str, _Trials]] = {
        "random": ("random", "- size", [(), (3,)]),
        "uniform": ("uniform", "- low high size", [(), (-1, 2.5, 3)]),
        "choice": ("choice", "- a size replace p", choices),
        "shuffle": ("shuffle", "", [([*range(9)],), (np.arange(9),)]),
        "normal": ("normal", "- loc scale size", [(), (1, 2.5, 2)]),
        "exponential": ("exponential", "- scale size", [(), (2.5, 2)]),
        "poisson": ("poisson", "- lam size", [(), (3.5, 4)]),
    }
    legacy = shared | {
        "random_sample": shared["random"],
        "rand": ("rand", "", [(), (3,)]),
        "randn": ("randn", "", [(), (2,)]),
        "binomial": ("binomial", "- n p size", [(0, 0.5), (1, 0.1, 9), (20, 0.7, 3), (3, 0)]),
        "randint": integers,
    }
    library = ctypes.CDLL(sys.modules["numpy.random._generator"].__file__)
    routines = library.random_standard_normal, library.random_standard_exponential
    samplers = [ctypes.cast(routine, ctypes.c_void_p).value for routine in routines]
    for make, draws in (
        (generators.RandomState, legacy),
        (generators.default_rng, shared | {"integers": integers}),
    ):
        generator, is_legacy = make(5), draws is legacy
        module.use_generator(generator, generator._bit_generator.capsule, is_legacy, *samplers)
        for name, (form, parameters, trials) in draws.items():
            method, new = getattr(type(generator), name), functools.partial(make, 5)
            _quicken(module, method, f"np_{form}", trials, parameters, new)
