"""Names for generated code: the user's own wherever both Python and CUDA C++ allow them."""

import functools
import keyword
import re
import symtable
import unicodedata
from pathlib import Path

from ports import runtime
from ports.ir.knobs import SETTINGS
from ports.ir.nodes import CHECKS

_CPP = """
alignas alignof asm auto bool case catch char char16_t char32_t compl concept const constexpr
decltype default delete do double enum explicit export extern false float friend goto inline int
long mutable namespace new noexcept nullptr operator private protected public register requires
short signed sizeof static struct switch template this throw true typedef typeid typename union
unsigned using virtual void volatile xor bitand bitor blockDim blockIdx gridDim threadIdx warpSize
NULL INFINITY NAN assert int8 int16 int32 int64 uint8 uint16 uint32 uint64 complex64 complex128
"""
# What the printers and the CUDA prelude name, besides the definitions of `ports.runtime`.
_SUPPORT = """
BLOCKS BOUNDS Complex GENERIC INFINITE INLINE KNOWN_SIZES NOT_A_NUMBER THREADS abs acos acosh asin
asinh atan atan2 atanh atomic_add block_add block_ints block_rank block_reals block_size cbrt ceil
chunk chunks cmath complex conj copysign cos cosh cp cuda erf erfc exp exp2 expm1 fabs fault floor
floor_mod fmod hypot int_abs isfinite isinf isnan len lgamma list log log10 log1p log2 math max min
njit np port_result pow prange print range real_floor_divide real_mod rint sin sinh sqrt str tan
tanh block_sync team_fold tgamma thread_count thread_rank trunc tuple type cupyx scipy
"""


@functools.cache
def reserved() -> frozenset[str]:
    """The runtime's files are read and not imported, as their libraries may be absent."""
    names = {*_CPP.split(), *_SUPPORT.split(), *CHECKS, *SETTINGS, *keyword.kwlist}
    for path in Path(runtime.__file__).parent.rglob("*.py"):
        symbols = symtable.symtable(path.read_text("utf-8"), path.name, "exec").get_symbols()
        names |= {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
    return frozenset(names)


class Names:
    def __init__(self) -> None:
        self._taken = set(reserved())
        self._counts: dict[str, int] = {}  # up to which the numbered forms of a name are taken
        self.wanted: dict[str, str] = {}  # what each name would have been, had that been free
        self._written: dict[str, str] = {}  # and as the user has it, such as `grid.depth`

    def fresh(self, wanted: str, suffix: str = "") -> str:
        """A `suffix` is for the generated code alone: notes to the user leave it out."""
        wanted = re.sub(r"^<(\w+)[ \d]*>", r"\1", wanted)  # one that the front end made up
        base = re.sub(r"\W+", "_", "".join(map(_in_ascii, wanted + suffix))).strip("_") or "step"
        base = f"n{base}" if base[0].isdigit() else base
        count = self._counts.get(base, 1)
        name = base
        while name in self._taken:
            count += 1
            name = f"{base}_{count}"
        self._taken.add(name)
        self._counts[base] = count
        self.wanted[name], self._written[name] = base, wanted if wanted.strip("_") else base
        return name

    def spoken(self, name: str) -> str:
        """The user's name for a variable, or for the one that it says something about."""
        return self._written.get(name, name)


def _in_ascii(letter: str) -> str:
    """Drops an accent, and spells out a letter such as a Greek one."""
    plain = unicodedata.normalize("NFKD", letter)[0]
    return plain if plain.isascii() else unicodedata.name(letter, "x").split()[-1].lower()
