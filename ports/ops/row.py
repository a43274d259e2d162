"""What the table knows of one library function."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

OWN_NAME = "<own name>"  # in a primitive, the last part of the function's name


class Kind(Enum):
    """The kind of work, which is all that advice asks."""

    ELEMENTWISE = auto()  # it takes single numbers as readily as arrays
    LOOKUP = auto()  # the same for its `operand`, which it looks up in the other arguments
    REDUCTION = auto()  # one number, unless it is given an axis
    CREATION = auto()  # a new array from sizes, numbers or a sequence
    SELECTION = auto()  # the size of its result depends on the data
    TRANSFORM = auto()  # people call it only on large arrays, as they do an FFT
    ARRAY = auto()  # any other work on whole arrays
    PYTHON = auto()  # on Python's own numbers and sequences


class Access(Enum):
    """What it does to its arguments. Any function also writes an `out` that it is given."""

    READS = auto()
    READS_SHAPE = auto()  # and the dtype, but no element
    VIEWS = auto()  # its result may share the memory of its `operand`, or of a later argument
    VIEWS_IF_ASKED = auto()  # by `copy=False`
    WRITES = auto()  # to the first
    CALLS_BACK = auto()


class Split(Enum):
    """When running it on slabs of rows, one after another, gives the rows of its result."""

    NEVER = auto()
    ELEMENTWISE = auto()  # when all its arrays are cut alike
    OPERAND = auto()  # when its `operand` alone is cut
    ALLOCATION = auto()  # when it is asked for the slab's number of rows
    PRODUCT = auto()  # when the left factor is cut
    AXIS = auto()  # when `axis` is given, and is not the first
    LAST_AXIS = auto()  # the same, but `axis` is the last unless it is given


class Needs(Enum):
    """What CuPy's function needs of its arrays to answer as NumPy does. The port tests it."""

    NOTHING = auto()
    ELEMENTS = auto()  # given an empty array, it may read out of bounds
    FINITE_ELEMENTS = auto()  # it treats NaN and infinity in its own way, too
    FLOATS = auto()  # and it rounds or widens integers in its own way


class When(Enum):
    """The calls for which plain Python is better than the row's next lowering."""

    ALWAYS = auto()
    NUMBER = auto()  # in a loop, with one number as `operand`: a library call would stop a kernel
    ARRAY = auto()  # with an array as `operand`
    IN_LOOP = auto()  # at any size, since threads can share its elements
    SMALL_MATRIX = auto()  # in a loop, with float64 matrices of a few rows
    FEW_COLUMNS = auto()  # a window of float64 that has few columns, and no fewer rows
    WINDOW = auto()  # in a loop, with a few values, as in an image filter
    ONE_PASS = auto()  # the same, or on a CPU with any number, since one pass over them does it
    FEW_KINDS = auto()  # a window, or on a CPU what may be labels, of which few are different
    FLAT_WINDOW = auto()  # a window in one dimension, unless a tie would be likely to spoil it
    ITEMS = auto()  # with a list, an iterator or an option, so that items must come one by one
    LAST_POINT = auto()  # in a loop, where that is all that the code reads of a solution
    ITERATOR = auto()  # with anything but a tuple, a list or a vector


@dataclass(frozen=True)
class Primitive:
    """A function of the front end, which is given `constants` before the call's arguments."""

    name: str = OWN_NAME
    constants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inline:
    """Plain Python over simpler operations. Where one of its assertions fails, the port falls back.

    An assertion that the types alone refute passes the call to the row's next lowering instead.
    The compiler reads its source and never runs it, so its file imports NumPy only for type
    checking. It may use the table's other functions, tuples of numbers, and `intrinsics`.
    """

    function: Callable[..., Any]
    when: When = When.ALWAYS
    given: tuple[object, ...] = ()  # functions of the table, or constants, before the arguments


@dataclass(frozen=True)
class LibraryCall:
    """Host code calls NumPy's or SciPy's function, or CuPy's for arrays that are on a GPU."""


Lowering = Primitive | Inline | LibraryCall
PRIMITIVE, LIBRARY = Primitive(), LibraryCall()


@dataclass(frozen=True)
class Row:
    """`name` may go on with more functions of its module that are alike: "numpy.sin cos tan".

    `signatures` are argument lists with `|` between them, such as "matrix | matrix, axis=1". Each
    of these words stands for a value of its own, and every signature must compile:

        vector, matrix, cube   arrays of one, two and three dimensions, of any dtype
        square                 a symmetric, positive definite matrix
        rising, bins           a sorted vector, and one without NaN
        large                  a vector that is too long for one thread
        mask, indices          vectors of booleans, and of positions in a vector
        number, count          any of Python's or NumPy's numbers, and a small positive int
        items, text            a list of numbers, and a string
    """

    name: str  # dotted; "scipy.ndimage.*" is for all of a module that have no row of their own
    kind: Kind
    signatures: str = ""
    # The first that takes a call's arguments is used. With none, the call is not compiled.
    lowerings: tuple[Lowering, ...] = ()
    # For a class: makes an `intrinsics.record` of an instance that the region is given.
    adopt: Inline | None = None
    method: bool = False  # arrays have it as a method too
    access: Access = Access.READS
    operand: int = 0  # the position of the argument that the kind, the access and the split mean
    split: Split = Split.NEVER  # implied for an elementwise function, a lookup, or with `combine`
    combine: str = ""  # what joins the slabs' results of a reduction over rows: a ufunc, or "mean"
    # What CuPy 14 allocates beside the result, in arrays as large as the largest argument or
    # result, counting at least 8 bytes an element.
    workspace: float = 0
    # On a GPU it is spelled as `cupy_names` says, unless one of these is set.
    gpu_helper: str = ""  # the function of `ports.runtime` that stands in for it
    gpu_differs: str = ""  # why CuPy's would not give the same answer
    gpu_needs: Needs = Needs.NOTHING

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def primitive(self) -> Primitive | None:
        return next((one for one in self.lowerings if isinstance(one, Primitive)), None)
