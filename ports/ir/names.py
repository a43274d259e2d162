"""Names for generated code: the user's own wherever both Python and CUDA C++ allow them."""

import keyword
import re
import unicodedata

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
_SUPPORT = """
ItemsOfList default_value drawn_numbers foreseen_numbers from_columns python_random skip_draws
stacked to_columns cholesky_factor gram_matrix matrix_product solve_together
print held_print BLOCKS THREADS KNOWN_SIZES BOUNDS block_add block_rank block_size
Plan RowSplit
BAD_ASSUMPTION Complex GENERIC HOST_FAULT INFINITE INLINE NOT_A_NUMBER abs acos acosh any_order_add
as_list asin asinh atan atan2 atanh atomic_add block_ints block_reals cbrt ceil chunk chunk_count
chunks cmath complex complex_product conj copysign cos cosh cp cuda element erf erfc exp exp2 expm1
fabs fault floor floor_divide floor_mod fma fmod fold_ints fold_reals fused_multiply fused_product
hypot int_abs int_power isfinite isinf isnan launch len lgamma library_result log log10 log1p log2
math max maximum min minimum multiply_mod njit np outer_value pow prange product python_max
python_min raise_fault range real_floor_divide real_mod require rint round_even round_exactly
run_chunks sin sinh slice_bound sqrt square tan tanh team_fold team_lanes team_sync tgamma
thread_count thread_rank trunc tuple type wrapping_add wrapping_multiply wrapping_subtract
x86_int32 x86_int64 require_numpy
"""
RESERVED = frozenset([*_CPP.split(), *_SUPPORT.split(), *CHECKS, *SETTINGS, *keyword.kwlist])


class Names:
    def __init__(self) -> None:
        self._taken = set(RESERVED)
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
