"""The Mojo that every kernel may use."""

# The counterparts of `kernel_math`. A failed check notes why in `fault`, and the kernel goes on.
MOJO_SUPPORT = """
from std import math
from std.atomic import Atomic
from std.memory import bitcast
from std.os import abort
from std.python import PythonObject
from std.python.bindings import PythonModuleBuilder
from max.gpu import global_idx
from max.gpu.host import DeviceContext

comptime Array[T: DType] = Pointer[Scalar[T], MutAnyOrigin]
comptime Fault = Array[DType.int32]
comptime Flag = Scalar[DType.bool]
comptime BLOCK = 256
comptime BAD_INDEX = 1
comptime TOO_LARGE = 2
comptime BAD_NUMBER = 3
comptime BAD_ASSUMPTION = 4

def array[T: DType](address: PythonObject) raises -> Array[T]:
    return Array[T](unsafe_from_address=Int(py=address))
def blocks(threads: Int64) -> Int:
    return (Int(threads) + BLOCK - 1) // BLOCK

def unless[T: DType](
    failed: Bool, x: Scalar[T], safe: Scalar[T], why: Int32, fault: Fault
) -> Scalar[T]:
    if failed:
        fault[unsafe_offset=0] = why
    return safe if failed else x
def checked_index(index: Int64, size: Int64, fault: Fault) -> Int64:
    var at = index + size if index < 0 else index
    return unless(at < 0 or at >= size, at, 0, BAD_INDEX, fault)
def if_fits(value: Int64, roughly: Float64, fault: Fault) -> Int64:
    return unless(not abs(roughly) < 9.2e18, value, 0, TOO_LARGE, fault)
def checked_add(a: Int64, b: Int64, fault: Fault) -> Int64:
    return if_fits(a + b, Float64(a) + Float64(b), fault)
def checked_subtract(a: Int64, b: Int64, fault: Fault) -> Int64:
    return if_fits(a - b, Float64(a) - Float64(b), fault)
def checked_multiply(a: Int64, b: Int64, fault: Fault) -> Int64:
    return if_fits(a * b, Float64(a) * Float64(b), fault)
def checked_int(x: Float64, fault: Fault) -> Int64:
    return if_fits(Int64(x), x, fault)
def checked_power(base: Int64, exponent: Int64, fault: Fault) -> Int64:
    var whole = if_fits(int_power(base, exponent), int_power(Float64(base), exponent), fault)
    return unless(exponent < 0, whole, 0, TOO_LARGE, fault)
def in_range(x: Int64, low: Int64, high: Int64, fault: Fault) -> Int64:
    return unless(x < low or x > high, x, 1, TOO_LARGE, fault)
def ensure(size: Int64, holds: Bool, fault: Fault) -> Int64:
    return unless(not holds, size, 0, BAD_ASSUMPTION, fault)
def non_zero[T: DType](x: Scalar[T], fault: Fault) -> Scalar[T]:
    return unless(x == 0, x, x, BAD_NUMBER, fault)
def non_negative[T: DType](x: Scalar[T], fault: Fault) -> Scalar[T]:
    return unless(x < 0, x, x, BAD_NUMBER, fault)
def positive[T: DType](x: Scalar[T], fault: Fault) -> Scalar[T]:
    return unless(x <= 0, x, x, BAD_NUMBER, fault)
def not_infinite[T: DType](x: Scalar[T], fault: Fault) -> Scalar[T]:
    return unless(Bool(math.isinf(x)), x, x, BAD_NUMBER, fault)
def not_nan[T: DType](x: Scalar[T], fault: Fault) -> Scalar[T]:
    return unless(Bool(math.isnan(x)), x, x, BAD_NUMBER, fault)
def real_power(base: Float64, exponent: Float64, fault: Fault) -> Float64:
    var result = power(base, exponent)
    return unless(not math.isfinite(result), result, result, BAD_NUMBER, fault)

def python_min[T: DType](a: Scalar[T], b: Scalar[T]) -> Scalar[T]:
    return b if b < a else a
def python_max[T: DType](a: Scalar[T], b: Scalar[T]) -> Scalar[T]:
    return b if b > a else a
def minimum[T: DType](a: Scalar[T], b: Scalar[T]) -> Scalar[T]:
    return a if a < b or not a == a else b
def maximum[T: DType](a: Scalar[T], b: Scalar[T]) -> Scalar[T]:
    return a if a > b or not a == a else b
def floor_divide(a: Int64, b: Int64) -> Int64:
    return 0 if b == 0 else a // b
def remainder(a: Int64, b: Int64) -> Int64:
    return 0 if b == 0 else a % b
def real_remainder(a: Float64, b: Float64) -> Float64:
    var rest = math.fma(-math.floor(a / b), b, a)
    return rest + b if rest * b < 0 else rest
def slice_bound(bound: Int64, size: Int64, lowest: Int64) -> Int64:
    return max(bound + size, lowest) if bound < 0 else min(bound, size + lowest)
def round_exactly(x: Float64, error: Float64) -> Float64:
    var halfway = abs(x - round(x)) == 0.5 and error != 0
    return round(x + math.copysign(Float64(0.25), error) if halfway else x)
def int_power[T: DType](var base: Scalar[T], var exponent: Int64) -> Scalar[T]:
    var result = Scalar[T](1)
    while exponent > 0:
        if exponent % 2 == 1:
            result *= base
        base *= base
        exponent >>= 1
    return result

# Mojo's own versions of these are approximate, or missing, for Float64 on NVIDIA's GPUs.
# Each constant is split in two, the second part being what the first was rounded by.
comptime LN2 = Float64(0.6931471805599453)
comptime LN2_REST = Float64(2.3190468138462996e-17)
comptime HALF_PI = Float64(1.5707963267948966)
comptime HALF_PI_REST = Float64(6.123233995736766e-17)

def two_to(n: Int64) -> Float64:
    return bitcast[DType.float64]((n + 1023) << 52)
def exp(x: Float64) -> Float64:
    if not abs(x) < 750:
        return 0 if x < 0 else x * math.inf[DType.float64]()
    var n = round(x / LN2)
    var rest = math.fma(-n, LN2_REST, math.fma(-n, LN2, x))
    var series = Float64(1)
    comptime for k in range(14, 0, -1):
        series = math.fma(series, rest * (1 / Float64(k)), 1)
    return series * two_to(Int64(n) // 2) * two_to(Int64(n) - Int64(n) // 2)
def log(x: Float64) -> Float64:
    if not (x > 0 and math.isfinite(x)):
        return -math.inf[DType.float64]() if x == 0 else x if x > 0 else math.nan[DType.float64]()
    var shift = Int64(64) if x < 1e-300 else Int64(-2) if x > 1e300 else Int64(0)
    var normal = x * two_to(shift)
    var n = (bitcast[DType.int64](normal * math.sqrt(Float64(2))) >> 52) - 1023
    var near_one = normal * two_to(-n)
    var s = (near_one - 1) / (near_one + 1)
    var series = Float64(0)
    comptime for k in range(23, 0, -2):
        series = math.fma(series, s * s, 2 / Float64(k))
    return math.fma(Float64(n - shift), LN2, math.fma(Float64(n - shift), LN2_REST, s * series))
def sine_from(x: Float64, quarter_turns: Int64) -> Float64:
    if not abs(x) < 1e15:
        return math.nan[DType.float64]()
    var n = round(x / HALF_PI)
    var rest = math.fma(-n, HALF_PI_REST, math.fma(-n, HALF_PI, x))
    var quadrant = (Int64(n) + quarter_turns) % 4
    var odd = 1 - quadrant % 2
    var series = Float64(1)
    comptime for k in range(18, 0, -2):
        series = 1 - series * rest * rest / Float64((Int64(k) + odd) * (Int64(k) + odd - 1))
    return (series * rest if odd == 1 else series) * Float64(1 if quadrant < 2 else -1)
def sin(x: Float64) -> Float64:
    return sine_from(x, 0)
def cos(x: Float64) -> Float64:
    return sine_from(x, 1)
def hypot(a: Float64, b: Float64) -> Float64:
    var large = max(abs(a), abs(b))
    var scale = two_to(600) if large > 1e150 else two_to(-600) if large < 1e-150 else Float64(1)
    return scale * math.sqrt((a / scale) * (a / scale) + (b / scale) * (b / scale))
def power(base: Float64, exponent: Float64) -> Float64:
    var whole = math.floor(abs(exponent))
    var fraction = abs(exponent) - whole
    var result = int_power(base, Int64(min(whole, 9e18)))
    if not fraction == 0:
        result *= math.sqrt(base) if fraction == 0.5 else exp(fraction * log(base))
    return 1 / result if exponent < 0 else result
"""

MOJO_MODULE = """
@export
def PyInit_mojo_kernels() abi("C") -> PythonObject:
    try:
        var module = PythonModuleBuilder("mojo_kernels")
        {exports}
        return module.finalize()
    except error:
        abort(String(error))
"""
