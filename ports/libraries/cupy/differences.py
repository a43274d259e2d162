"""Where a call to CuPy would not mean what the same call to NumPy or SciPy means."""

from collections.abc import Set

from ports import ops
from ports.analysis.arrays.inputs import short_name
from ports.analysis.arrays.library import matches, words
from ports.ops.cupy_names import argument_obstacle, cupy_name, cupy_parameters
from ports.ops.row import Access, Kind

HOST_STREAM = "it draws from the host's random stream"
# CuPy has these, but they stay on the host, for the reason given.
KEPT_ON_HOST = {
    "*.random*": HOST_STREAM,
    "scipy.sparse.rand": HOST_STREAM,
    "scipy.spatial.*": "CuPy's needs cuVS",
    "numpy.from[fbsi]*": "it reads on the host",
    "numpy.load*": "it reads on the host",
    "numpy.genfromtxt": "it reads on the host",
    "numpy.array[2_]str*": "it makes text",
}
DECLINED = {
    "numpy.put": "CuPy's `put` wraps indices that are out of range: assign to `a[i]` instead",
    "numpy.matrix": "CuPy has nothing like NumPy's matrix",
}
# Where CuPy differs in these, the port checks the call or makes up for it.
RECONCILED = words("argpartition argsort partition polyval take_along_axis")
# CuPy wants device arrays for these parameters, where NumPy also takes lists and scalars.
DATA_PARAMETERS = words("""
    a A ar ar1 ar2 arr array ary b condition element fp in1 in2 index input m p test_elements v
    values weights footprint structure X XA XB x x1 x2 xp y
""")
NUMBER_PARAMETERS = words("b index m p values")  # of those, where a number must stay one
SEQUENCE_PARAMETERS = words("arrays tup")
# CuPy wants these on the host, where NumPy also takes arrays.
HOST_PARAMETERS = words("""
    axes axis dimensions indices_or_sections kth newshape offsets output_shape pad_width range reps
    shape shift sigma size zoom
""")
# Hints to the CPU's implementation. CuPy's sorts are always stable.
IGNORED_KEYWORDS = words("check_finite subok workers")
SORT_KEYWORDS = words("kind stable")
RETURN_PYTHON_BOOL = words("numpy.allclose numpy.array_equal numpy.array_equiv")
# Methods whose arguments differ from those of the function of their name.
FREE_FORM_METHODS = words("astype clip copy reshape transpose")
AXIS_REDUCTIONS = words("numpy.max numpy.mean numpy.min numpy.sum")
# CuPy can choose the method of these for one dimension only.
NEED_METHOD = words("scipy.signal.convolve scipy.signal.correlate")
CHECKED_INDEXING = words("numpy.take numpy.take_along_axis numpy.put_along_axis")
# The only methods that CuPy's ufuncs implement for some operations.
UFUNC_METHODS = words("""
    numpy.*.outer numpy.add.accumulate numpy.add.reduce numpy.add.reduceat numpy.multiply.accumulate
    numpy.multiply.reduce
""")


def device_name(dotted: str) -> str | None:
    """CuPy's name for a function, or for a method of a ufunc."""
    owner, _, method = dotted.rpartition(".")
    if matches(dotted, UFUNC_METHODS) and cupy_parameters(owner):
        return f"{cupy_name(owner)}.{method}"
    return cupy_name("numpy.empty" if dotted == "numpy.ndarray" else dotted)


def gpu_helper(dotted: str) -> str:
    row = ops.find(dotted)
    return row.gpu_helper if row else ""


def is_maker(dotted: str, *unless: Access) -> bool:
    """Whether it makes a new array, and does not treat its arguments in one of those ways."""
    row = ops.find(dotted)
    return row is not None and row.kind is Kind.CREATION and row.access not in unless


def why_declined(dotted: str, options: Set[object], data_kind: str | None) -> str | None:
    """`options` are the call's literal arguments, and `data_kind` is of its first."""
    name = short_name(dotted)
    if dotted == "numpy.errstate" and options & {"raise", "call"}:
        return "a GPU cannot trap floating-point errors"
    if dotted.startswith("scipy.") and name[:2] != name[:2].lower():
        return f"`{name}` objects are not ported"
    if "unsafe" in options and name != "astype":
        return "an unsafe cast into `out` may round differently on a GPU"
    if name in ("flatten", "ravel", "reshape") and options & {"A", "K"}:
        return "this order depends on strides, which CuPy chooses differently"
    if name == "argsort" and data_kind in ("b", "i") and not options & {"stable", "mergesort"}:
        return (
            "the result depends on the order of equal integer keys, which this sort does not"
            ' promise and CuPy chooses differently: ask for kind="stable"'
        )
    if (row := ops.find(dotted)) and row.access is Access.CALLS_BACK:
        return f"`{name}` calls Python for every row or every element"
    return DECLINED.get(dotted)


def why_method_on_host(method: str, positional: int, keywords: list[str]) -> str | None:
    if cupy_name(f"numpy.ndarray.{method}") is None:
        return "CuPy does not have it"
    if method in FREE_FORM_METHODS:
        return None
    return argument_obstacle(f"numpy.{method}", positional, keywords)


def why_on_host(dotted: str, positional: int, keywords: list[str]) -> str | None:
    """Why this call cannot be handed to CuPy, or None if it can."""
    for pattern, reason in KEPT_ON_HOST.items():
        if matches(dotted, frozenset([pattern])):
            return reason
    if (row := ops.find(dotted)) and row.gpu_differs and row.last_name not in RECONCILED:
        return row.gpu_differs
    if device_name(dotted) is None:
        return "CuPy does not have it"
    return argument_obstacle(dotted, positional, keywords)


def positional_names(dotted: str) -> tuple[str, ...]:
    accepted = cupy_parameters(dotted)
    return accepted.positional if accepted else ()


def is_ignored(dotted: str, keyword: str | None) -> bool:
    return keyword in IGNORED_KEYWORDS or (keyword in SORT_KEYWORDS and dotted.endswith("sort"))
