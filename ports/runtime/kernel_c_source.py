"""The arithmetic of kernels in CUDA C++, HIP and OpenCL C.

It is in parts, so that a port holds only those that it needs. Each definition starts a line with
a word that says for which types `T` it holds, and comes after those that it calls. In C++ they are
templates. For OpenCL C, `kernel_opencl` writes them out for each type.
"""

C_NUMBERS = r"""
GENERIC T square(T x) { return x * x; }
GENERIC T python_min(T a, T b) { return b < a ? b : a; }
GENERIC T python_max(T a, T b) { return b > a ? b : a; }
GENERIC T minimum(T a, T b) { return a < b || a != a ? a : b; }
GENERIC T maximum(T a, T b) { return a > b || a != a ? a : b; }
INLINE int64 wrapping_add(uint64 a, uint64 b) { return a + b; }
INLINE int64 wrapping_subtract(uint64 a, uint64 b) { return a - b; }
INLINE int64 wrapping_multiply(uint64 a, uint64 b) { return a * b; }
"""

# `Z` is the complex type whose parts have the type `T`.
C_COMPLEX = r"""
ON_COMPLEX Z complex_add(Z a, Z b) { return Z(a.real + b.real, a.imag + b.imag); }
ON_COMPLEX Z complex_subtract(Z a, Z b) { return Z(a.real - b.real, a.imag - b.imag); }
ON_COMPLEX Z complex_negative(Z a) { return Z(-a.real, -a.imag); }
ON_COMPLEX Z complex_conjugate(Z a) { return Z(a.real, -a.imag); }
ON_COMPLEX Z complex_multiply(Z a, Z b) {
    return Z(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real);
}
ON_COMPLEX Z complex_square(Z a) { return complex_multiply(a, a); }
ON_COMPLEX Z complex_fused_multiply(Z a, Z b) {
    return Z(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real));
}
ON_COMPLEX Z complex_divide(Z a, Z b) {  // Smith's method
    if (b.real == 0 && b.imag == 0) return Z(a.real / fabs(b.real), a.imag / fabs(b.real));
    if (fabs(b.real) < fabs(b.imag)) { a = Z(a.imag, -a.real); b = Z(b.imag, -b.real); }
    T ratio = b.imag / b.real, scale = 1 / (b.real + b.imag * ratio);
    return Z((a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale);
}
ON_COMPLEX bool complex_equal(Z a, Z b) { return a.real == b.real && a.imag == b.imag; }
ON_COMPLEX bool complex_not_equal(Z a, Z b) { return !complex_equal(a, b); }
ON_COMPLEX T complex_absolute(Z a) { return hypot(a.real, a.imag); }
ON_COMPLEX Z complex_log(Z a) { return Z(log(complex_absolute(a)), atan2(a.imag, a.real)); }
ON_COMPLEX Z complex_exp(Z a) {
    T size = exp(a.real);
    return Z(size * cos(a.imag), size * sin(a.imag));
}
ON_COMPLEX Z complex_sqrt(Z a) {
    T large = sqrt((complex_absolute(a) + fabs(a.real)) / 2);
    T small = large != 0 ? fabs(a.imag) / (2 * large) : 0;
    return a.real < 0 ? Z(small, copysign(large, a.imag)) : Z(large, copysign(small, a.imag));
}
ON_COMPLEX Z complex_power(Z a, Z b) {
    if (b.imag != 0 || b.real != floor(b.real) || fabs(b.real) >= 100) {
        if (complex_equal(a, Z(0, 0)) && b.real > 0) return a;
        return complex_exp(complex_multiply(b, complex_log(a)));
    }
    Z result = Z(1, 0);
    for (int n = fabs(b.real); n; n >>= 1, a = complex_square(a))
        if (n & 1) result = complex_multiply(result, a);
    return b.real < 0 ? complex_divide(Z(1, 0), result) : result;
}
#undef Z
"""

# Python's and NumPy's rules, where C has others.
C_ARITHMETIC = r"""
ON_INTEGERS T int_abs(T x) { return x < 0 ? T(0 - uint64(x)) : x; }
ON_INTEGERS T floor_divide(T a, T b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
ON_INTEGERS T floor_mod(T a, T b) {
    T r = b ? a % b : 0;
    return r && (r < 0) != (b < 0) ? r + b : r;
}
ON_REALS T real_mod(T a, T b) {
    T r = fmod(a, b);
    return r == 0 ? copysign(T(0), b) : (r < 0) != (b < 0) ? r + b : r;
}
ON_REALS T real_floor_divide(T a, T b) {
    if (b == 0) return a / b;
    T r = fmod(a, b), q = (a - r) / b - (r != 0 && (r < 0) != (b < 0));
    return q == 0 ? copysign(T(0), a / b) : floor(q) + (q - floor(q) > T(0.5));
}
INLINE int64 int_power(int64 base, int64 exponent) {
    uint64 result = 1;
    for (uint64 x = base; exponent > 0; exponent >>= 1, x *= x) if (exponent & 1) result *= x;
    return result;
}
INLINE int64 short_multiply_mod(int64 a, int64 b, int64 modulus) {
    uint64 quotient = double(a) * double(b) / double(modulus);
    return floor_mod(int64(uint64(a) * b - quotient * modulus), modulus);
}
INLINE int64 multiply_mod(int64 a, int64 b, int64 term, int64 modulus) {
    term = floor_mod(term, modulus);
    if (fabs(double(a) * double(b)) < 4e18) return floor_mod(a * b + term, modulus);
    a = floor_mod(a, modulus), b = floor_mod(b, modulus);
    int64 high = short_multiply_mod(a, b >> 31, modulus);
    high = short_multiply_mod(high, int64(1) << 31, modulus);
    return ((high + short_multiply_mod(a, b & 0x7fffffff, modulus)) % modulus + term) % modulus;
}
INLINE int64 slice_bound(int64 bound, int64 size, int64 lowest) {
    return bound < 0 ? python_max(bound + size, lowest) : python_min(bound, size + lowest);
}
INLINE int64 x86_int32(double x) { return fabs(x) < 0x1p31 ? int64(x) : -(int64(1) << 31); }
INLINE int64 x86_int64(double x) { return fabs(x) < 0x1p63 ? int64(x) : int64(uint64(1) << 63); }
INLINE double round_exactly(double x, double error) {
    return rint(fabs(x - rint(x)) == 0.5 && error != 0 ? x + copysign(0.25, error) : x);
}
"""

# A failed check notes why in `*fault` and gives a harmless value, so the kernel can finish safely.
C_CHECKS = r"""
enum { BAD_INDEX = 1, TOO_LARGE, BAD_NUMBER, BAD_ASSUMPTION };
GENERIC T unless(bool failed, T value, T harmless, int why, Fault fault) {
    if (failed) *fault = why;
    return failed ? harmless : value;
}
INLINE int64 checked_index(int64 index, int64 size, Fault fault) {
    if (index < 0) index += size;
    return unless(uint64(index) >= uint64(size), index, int64(0), BAD_INDEX, fault);
}
INLINE int64 checked_add(int64 a, int64 b, Fault fault) {
    int64 sum = wrapping_add(a, b);
    return unless(((a ^ sum) & (b ^ sum)) < 0, sum, int64(0), TOO_LARGE, fault);
}
INLINE int64 checked_subtract(int64 a, int64 b, Fault fault) {
    int64 gap = wrapping_subtract(a, b);
    return unless(((a ^ b) & (a ^ gap)) < 0, gap, int64(0), TOO_LARGE, fault);
}
INLINE int64 checked_multiply(int64 a, int64 b, Fault fault) {
    int64 low = wrapping_multiply(a, b);
    return unless(__mul64hi(a, b) != low >> 63, low, int64(0), TOO_LARGE, fault);
}
INLINE int64 checked_power(int64 base, int64 exponent, Fault fault) {
    bool failed = exponent < 0 || exponent * log2(fabs(double(base))) > 62.9;
    return unless(failed, int_power(base, exponent), int64(0), TOO_LARGE, fault);
}
INLINE int64 checked_int(double x, Fault fault) {
    return int64(unless(!(fabs(x) < 9.2e18), x, 0.0, TOO_LARGE, fault));
}
INLINE int64 in_range(int64 value, int64 low, int64 high, Fault fault) {
    return unless(value < low || value > high, value, int64(1), TOO_LARGE, fault);
}
INLINE int64 ensure(int64 size, bool holds, Fault fault) {
    return unless(!holds, size, int64(0), BAD_ASSUMPTION, fault);
}
GENERIC T non_zero(T x, Fault fault) { return unless(x == T(0), x, x, BAD_NUMBER, fault); }
GENERIC T non_negative(T x, Fault fault) { return unless(x < 0, x, x, BAD_NUMBER, fault); }
GENERIC T positive(T x, Fault fault) { return unless(x <= 0, x, x, BAD_NUMBER, fault); }
ON_REALS T not_infinite(T x, Fault fault) { return unless(isinf(x), x, x, BAD_NUMBER, fault); }
ON_REALS T not_nan(T x, Fault fault) { return unless(isnan(x), x, x, BAD_NUMBER, fault); }
INLINE double real_power(double base, double exponent, Fault fault) {
    double result = pow(base, exponent);
    return unless(!isfinite(result), result, result, BAD_NUMBER, fault);
}
"""
