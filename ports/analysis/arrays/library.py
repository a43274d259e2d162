"""What calls to NumPy, SciPy and other libraries return, where examples cannot show it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from ports import ops
from ports.analysis.arrays.examples import describe, numpy_object, try_call
from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.values import (
    Array,
    Known,
    Library,
    Many,
    Plain,
    RandomSource,
    Sparse,
    Tuple,
    Unknown,
    Unsupported,
    holds_arrays,
    kind_of,
)
from ports.ops.row import Access, Row


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


OUTPUT_PARAMETERS = ("out", "output")

# Calls that only compute. All else in a library may have effects that a port could not take back.
PURE = words("""
    numpy.* scipy.* skimage.* math.* cmath.* struct.* random.* os.path.* itertools.* time.time
    time.perf_counter time.monotonic os.cpu_count multiprocessing.cpu_count pathlib.Path
""")
IMPURE = words("""
    *.shuffle numpy.*.as_strided numpy.ctypeslib.* numpy.f2py.* numpy.fromregex numpy.info
    numpy.lib.format.* numpy.lib.npyio.* numpy.ma.* numpy.memmap numpy.ndarray.* numpy.ndenumerate
    numpy.nditer numpy.printoptions numpy.random.set_* numpy.save* numpy.set[ebp_]* numpy.show_*
    numpy.test* random.seed scipy.datasets.* scipy.io.* scipy.sparse.save_npz skimage.data.*
    skimage.io.*
""")
DRAW_FROM_NUMPY = words("scipy.*.rvs scipy.sparse.rand*")  # its global generator, by default

LIKE_FIRST = Array("first")  # an array of the first argument's rank and kind
# The first pattern that matches a name gives its result.
RESULTS: dict[str, Known] = {
    "numpy.errstate": Plain(),
    "numpy.[fi]info": Plain(),
    "numpy.ndindex": Many(Many(Plain("i"))),
    "numpy.load": Unknown(),
    "numpy.loadtxt": Array(),
    "numpy.genfromtxt": Array(),
    "numpy.squeeze": Array(),
    "numpy.random.default_rng": RandomSource("Generator"),
    "numpy.random.Generator": RandomSource("Generator"),
    "numpy.random.RandomState": RandomSource("RandomState"),
    "numpy.random.[A-Z]*": Plain(),
    "numpy.random.seed": Plain("none"),
    "random.Random": RandomSource("Random"),
    "math.ceil": Plain("i"),
    "math.floor": Plain("i"),
    "math.prod": Plain(),
    "math.is*": Plain(),
    "math.*": Plain("f"),
    "cmath.*": Plain("c"),
    "*.cpu_count": Plain("i"),
    "pathlib.Path": Plain(),
    "struct.*": Plain(),
    "os.path.*": Plain(),
    "time.*": Plain("f"),
    "scipy.fft*.next_fast_len": Plain("i"),
    "scipy.fft*.*d[cs]t*": LIKE_FIRST,
    "scipy.linalg.expm": LIKE_FIRST,
    "scipy.linalg.solve_triangular": Array(),
    "scipy.linalg.*_solve": Array(),
    "scipy.ndimage.label": Tuple((Array("i"), Plain("i"))),
    "scipy.ndimage.*binary_*": Array("b"),
    "scipy.ndimage.distance_transform_edt": Unknown(),
    "scipy.ndimage.map_coordinates": Array(),
    **{
        f"scipy.ndimage.{pattern}": LIKE_FIRST
        for pattern in words("""
            *_filter *_filter1d *laplace convolve* correlate* sobel prewitt grey_* *_tophat zoom
            shift rotate affine_transform gaussian_gradient_magnitude fourier_*
        """)
    },
    **{
        f"scipy.signal.{pattern}": Array()
        for pattern in words("*convolve* correlate* *filtfilt hilbert* medfilt* detrend windows.*")
    },
    **{
        f"scipy.sparse.linalg.{solver}": Tuple((Array(None, 1), Plain("i")))
        for solver in words("cg cgs bicgstab gmres minres")
    },
    "scipy.sparse.linalg.spsolve*": Array(),
    "scipy.sparse.linalg.norm": Unknown(),
    "scipy.sparse.linalg.*": Unknown(),
    "scipy.sparse.csgraph.*": Unknown(),
    "scipy.sparse.is*": Plain("b"),
    "scipy.sparse.find": Many(Array(None, 1), 3),
    "scipy.sparse.*": Sparse(),
    "scipy.spatial.distance.cdist": Array("f", 2),
    "scipy.spatial.distance.pdist": Array("f", 1),
    "scipy.special.*softmax": LIKE_FIRST,
}
SPARSE_RESULTS: dict[str, Known] = {
    "shape": Tuple((Plain("i"), Plain("i"))),
    "nnz": Plain("i"),
    "dtype": Plain("dtype"),
    "data": Array(None, 1),
    "diagonal": Array(None, 1),
    "toarray": Array(None, 2),
    **dict.fromkeys(("indices", "indptr"), Array("i", 1)),
    **dict.fromkeys(
        words("T astype conj copy multiply power transpose tocoo tocsc tocsr"), Sparse()
    ),
    **dict.fromkeys(words("max mean min sum"), Unknown()),
}


def attribute_of(library: Library, name: str) -> Known:
    dotted = f"{library.name}.{name}"
    if library.name == "scipy.constants":
        return Plain("f")
    found = {"numpy": np, "math": math}.get(library.name)
    constant = getattr(found, name, library)
    return describe(constant) if isinstance(constant, float | None) else Library(dotted)


def call_result(name: str, args: Sequence[Known], keywords: Mapping[str, Known]) -> Known:
    """What the library function `name` returns. The result has no roots."""
    if not matches(name, PURE) or matches(name, IMPURE):
        raise Unsupported(f"`{name}` may have effects that a port could not take back")
    if name in ("numpy.fromfile", "numpy.frombuffer"):
        dtype = keywords.get("dtype", args[1] if len(args) > 1 else Library("builtins.float"))
        return Array(kind_of(try_call(np.empty, [Plain("i"), dtype], {})), 1)
    if name == "scipy.sparse.linalg.eigsh" and "return_eigenvectors" not in keywords:
        return Tuple((Array("f", 1), Array(None, 2, fortran=True)))
    for pattern, result in RESULTS.items():
        if fnmatchcase(name, pattern):
            return _like(args[:1]) if result is LIKE_FIRST else result
    if name.startswith("numpy.random."):
        return draw_result(RandomSource("RandomState"), short_name(name), args, keywords)
    if name.startswith(("random.", "itertools.")):
        return Unknown() if any(map(holds_arrays, args)) else Plain()
    return _by_example(name, args, keywords)


def draw_result(
    source: RandomSource, method: str, args: Sequence[Known], keywords: Mapping[str, Known]
) -> Known:
    if method == "shuffle" or "out" in keywords:
        raise Unsupported("random numbers are drawn on the host, so not in place in an array")
    if source.type_name == "Random":
        return Plain()
    is_legacy = source.type_name == "RandomState"
    generator = np.random.RandomState(0) if is_legacy else np.random.default_rng(0)
    if not callable(draw := getattr(generator, method, None)):
        raise Unsupported(f"`{method}` does not draw random numbers")
    return try_call(draw, args, keywords)


def matches(name: str, patterns: frozenset[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def may_view(name: str, keywords: Mapping[str, Known]) -> bool:
    """`name` is the last part of a function's, or a method's."""
    viewing = {Access.VIEWS, *[Access.VIEWS_IF_ASKED] * ("copy" in keywords)}
    return any(row.access in viewing for row in ops.by_last_name(name))


def writes_first(row: Row | None) -> bool:
    return row is not None and row.access is Access.WRITES


def _like(first: Sequence[Known]) -> Known:
    return replace(first[0], fortran=False) if first and isinstance(first[0], Array) else Array()


def _by_example(name: str, args: Sequence[Known], keywords: Mapping[str, Known]) -> Known:
    """Ask NumPy itself, or its nearest function to one of SciPy's."""
    module, _, function = name.rpartition(".")
    if name.startswith("numpy."):
        found = numpy_object(name)
        return try_call(found, args, keywords) if callable(found) else Unknown()
    if name == "scipy.special.logsumexp":
        return try_call(np.mean, args, _only(keywords, "axis", "keepdims"))
    if module == "scipy.special":
        return try_call(lambda *values: np.add(sum(values), 0.5), args, {})
    if module in ("scipy.fft", "scipy.fftpack") and hasattr(np.fft, function):
        return try_call(getattr(np.fft, function), args, _only(keywords, "axis", "axes"))
    if module == "scipy.linalg" and hasattr(np.linalg, function) and not keywords:
        return try_call(getattr(np.linalg, function), args, {})
    return Unknown()


def _only(keywords: Mapping[str, Known], *names: str) -> dict[str, Known]:
    return {name: keywords[name] for name in names if name in keywords}
