"""Names for generated code: the user's own wherever both Python and CUDA C++ allow them."""

import keyword
import re
import unicodedata

from ports.kernels.ir import CHECKS

_CPP = """
alignas alignof asm auto bool case catch char char16_t char32_t compl concept const constexpr
decltype default delete do double enum explicit export extern false float friend goto inline int
long mutable namespace new noexcept nullptr operator private protected public register requires
short signed sizeof static struct switch template this throw true typedef typeid typename union
unsigned using virtual void volatile xor bitand bitor blockDim blockIdx gridDim threadIdx warpSize
NULL INFINITY NAN assert int8 int16 int32 int64 uint8 uint16 uint32 uint64 complex64 complex128
"""
_SUPPORT = """
abs acos acosh asin asinh atan atan2 atanh cbrt ceil cmath complex conj copysign cos cosh cp cuda
erf erfc exp exp2 expm1 fault floor fma fmod hypot isfinite isinf isnan len lgamma log log10 log1p
log2 math max min njit np pow prange range rint sin sinh sqrt tan tanh tgamma trunc type tuple
chunk chunks maximum minimum floor_divide floor_mod square product rounded either int_power
multiply_mod slice_bound round_even x86_int32 x86_int64 fused_multiply any_order_add workspace
wrapping_add wrapping_subtract wrapping_multiply thread_rank thread_count team_lanes team_sync
team_fold atomic_add atomic_min atomic_max require library_result outer_value run_chunks
chunk_count element launch python_min python_max int_abs real_mod real_floor_divide fabs fold_reals
fold_ints block_reals block_ints complex_product fused_product round_exactly raise_fault as_list INLINE
GENERIC INFINITE NOT_A_NUMBER BAD_ASSUMPTION HOST_FAULT Complex
"""
RESERVED = frozenset([*_CPP.split(), *_SUPPORT.split(), *CHECKS, *keyword.kwlist])


class Names:
    def __init__(self) -> None:
        self._taken = set(RESERVED)
        self.wanted: dict[str, str] = {}  # what each name would have been, had that been free

    def fresh(self, wanted: str) -> str:
        base = re.sub(r"\W+", "_", "".join(map(_in_ascii, wanted))).strip("_") or "step"
        base = f"n{base}" if base[0].isdigit() else base
        name, count = base, 1
        while name in self._taken:
            count += 1
            name = f"{base}_{count}"
        self._taken.add(name)
        self.wanted[name] = base
        return name


def _in_ascii(letter: str) -> str:
    """Drops an accent, and spells out a letter such as a Greek one."""
    plain = unicodedata.normalize("NFKD", letter)[0]
    return plain if plain.isascii() else unicodedata.name(letter, "x").split()[-1].lower()
