"""The CUDA C++ that kernels use, in parts, so that a port holds only those that it needs."""

# The launch defines BLOCKS and THREADS, as numbers if it can.
CUDA_BASICS = r"""
typedef signed char int8;  typedef unsigned char uint8;
typedef short int16;       typedef unsigned short uint16;
typedef int int32;         typedef unsigned int uint32;
typedef long long int64;   typedef unsigned long long uint64;
#define INLINE __device__ __forceinline__
#define GENERIC template <class T> INLINE
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)
#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000LL)
GENERIC T square(T x) { return x * x; }
GENERIC T python_min(T a, T b) { return b < a ? b : a; }
GENERIC T python_max(T a, T b) { return b > a ? b : a; }
GENERIC T minimum(T a, T b) { return a < b || a != a ? a : b; }
GENERIC T maximum(T a, T b) { return a > b || a != a ? a : b; }
INLINE int64 wrapping_add(uint64 a, uint64 b) { return a + b; }
INLINE int64 wrapping_subtract(uint64 a, uint64 b) { return a - b; }
INLINE int64 wrapping_multiply(uint64 a, uint64 b) { return a * b; }
INLINE int64 block_rank() { return threadIdx.x; }
INLINE int64 block_size() { return THREADS; }
INLINE int64 thread_rank() {
    __builtin_assume(blockIdx.x < BLOCKS && threadIdx.x < THREADS);
    return blockIdx.x * block_size() + threadIdx.x;
}
INLINE int64 thread_count() { return BLOCKS * block_size(); }
GENERIC void atomic_add(T* place, T x) { atomicAdd(place, x); }
INLINE void atomic_add(float* place, float x) {  // atomicAdd takes subnormals for zero
    if (!(fabs(x) < 0x1p-100f)) return void(atomicAdd(place, x));
    for (int seen = __float_as_int(*place), old; x != 0;) {
        old = seen;
        seen = atomicCAS((int*)place, old, __float_as_int(__int_as_float(old) + x));
        if (seen == old) return;
    }
}
INLINE void atomic_add(int64* place, int64 x) { atomicAdd((uint64*)place, uint64(x)); }
"""

CUDA_COMPLEX = r"""
template <class T> struct alignas(2 * sizeof(T)) Complex {
    T real, imag;
    Complex() = default;
    INLINE Complex(T re, T im = 0) : real(re), imag(im) {}
    template <class U> INLINE explicit Complex(Complex<U> z) : real(z.real), imag(z.imag) {}
};
typedef Complex<float> complex64;
typedef Complex<double> complex128;
#define Z Complex<T>
GENERIC Z operator+(Z a, Z b) { return Z(a.real + b.real, a.imag + b.imag); }
GENERIC Z operator-(Z a, Z b) { return Z(a.real - b.real, a.imag - b.imag); }
GENERIC Z operator-(Z a) { return Z(-a.real, -a.imag); }
GENERIC Z operator*(Z a, Z b) {
    return Z(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real);
}
GENERIC Z fused_multiply(Z a, Z b) {
    return Z(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real));
}
GENERIC Z operator/(Z a, Z b) {  // Smith's method
    if (b.real == 0 && b.imag == 0) return Z(a.real / fabs(b.real), a.imag / fabs(b.real));
    if (fabs(b.real) < fabs(b.imag)) { a = Z(a.imag, -a.real); b = Z(b.imag, -b.real); }
    T ratio = b.imag / b.real, scale = 1 / (b.real + b.imag * ratio);
    return Z((a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale);
}
GENERIC bool operator==(Z a, Z b) { return a.real == b.real && a.imag == b.imag; }
GENERIC bool operator!=(Z a, Z b) { return !(a == b); }
GENERIC Z conj(Z a) { return Z(a.real, -a.imag); }
GENERIC T fabs(Z a) { return hypot(a.real, a.imag); }
GENERIC Z log(Z a) { return Z(log(fabs(a)), atan2(a.imag, a.real)); }
GENERIC Z exp(Z a) { T size = exp(a.real); return Z(size * cos(a.imag), size * sin(a.imag)); }
GENERIC Z sqrt(Z a) {
    T large = sqrt((fabs(a) + fabs(a.real)) / 2), small = large ? fabs(a.imag) / (2 * large) : 0;
    return a.real < 0 ? Z(small, copysign(large, a.imag)) : Z(large, copysign(small, a.imag));
}
GENERIC Z pow(Z a, Z b) {
    if (b.imag != 0 || b.real != floor(b.real) || fabs(b.real) >= 100)
        return a == Z(0) && b.real > 0 ? a : exp(b * log(a));
    Z result(1);
    for (int n = fabs(b.real); n; n >>= 1, a = a * a) if (n & 1) result = result * a;
    return b.real < 0 ? Z(1) / result : result;
}
GENERIC Z swap_with(int lane, Z a, unsigned members) {
    return Z(__shfl_xor_sync(members, a.real, lane), __shfl_xor_sync(members, a.imag, lane));
}
#undef Z
"""

# Python's and NumPy's rules, where C has others.
CUDA_ARITHMETIC = r"""
GENERIC T int_abs(T x) { return x < 0 ? T(0 - uint64(x)) : x; }
GENERIC T floor_divide(T a, T b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
GENERIC T floor_mod(T a, T b) { T r = b ? a % b : 0; return r && (r < 0) != (b < 0) ? r + b : r; }
GENERIC T real_mod(T a, T b) {
    T r = fmod(a, b);
    return r == 0 ? copysign(T(0), b) : (r < 0) != (b < 0) ? r + b : r;
}
GENERIC T real_floor_divide(T a, T b) {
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
    int64 high = short_multiply_mod(short_multiply_mod(a, b >> 31, modulus), 1LL << 31, modulus);
    return ((high + short_multiply_mod(a, b & 0x7fffffff, modulus)) % modulus + term) % modulus;
}
INLINE int64 slice_bound(int64 bound, int64 size, int64 lowest) {
    return bound < 0 ? python_max(bound + size, lowest) : python_min(bound, size + lowest);
}
INLINE int64 x86_int32(double x) { return fabs(x) < 0x1p31 ? int64(x) : -(1LL << 31); }
INLINE int64 x86_int64(double x) { return fabs(x) < 0x1p63 ? int64(x) : int64(1ULL << 63); }
INLINE double round_exactly(double x, double error) {
    return rint(fabs(x - rint(x)) == 0.5 && error != 0 ? x + copysign(0.25, error) : x);
}
"""

# A failed check notes why in `*fault` and gives a harmless value, so the kernel can finish safely.
CUDA_CHECKS = r"""
enum { BAD_INDEX = 1, TOO_LARGE, BAD_NUMBER, BAD_ASSUMPTION };
GENERIC T unless(bool failed, T value, T harmless, int why, int* fault) {
    if (failed) *fault = why;
    return failed ? harmless : value;
}
INLINE int64 checked_index(int64 index, int64 size, int* fault) {
    if (index < 0) index += size;
    return unless(uint64(index) >= uint64(size), index, 0LL, BAD_INDEX, fault);
}
INLINE int64 checked_add(int64 a, int64 b, int* fault) {
    int64 sum = wrapping_add(a, b);
    return unless(((a ^ sum) & (b ^ sum)) < 0, sum, 0LL, TOO_LARGE, fault);
}
INLINE int64 checked_subtract(int64 a, int64 b, int* fault) {
    int64 gap = wrapping_subtract(a, b);
    return unless(((a ^ b) & (a ^ gap)) < 0, gap, 0LL, TOO_LARGE, fault);
}
INLINE int64 checked_multiply(int64 a, int64 b, int* fault) {
    int64 low = wrapping_multiply(a, b);
    return unless(__mul64hi(a, b) != low >> 63, low, 0LL, TOO_LARGE, fault);
}
INLINE int64 checked_power(int64 base, int64 exponent, int* fault) {
    bool failed = exponent < 0 || exponent * log2(fabs(double(base))) > 62.9;
    return unless(failed, int_power(base, exponent), 0LL, TOO_LARGE, fault);
}
INLINE int64 checked_int(double x, int* fault) {
    return int64(unless(!(fabs(x) < 9.2e18), x, 0.0, TOO_LARGE, fault));
}
INLINE int64 in_range(int64 value, int64 low, int64 high, int* fault) {
    return unless(value < low || value > high, value, 1LL, TOO_LARGE, fault);
}
INLINE int64 ensure(int64 size, bool holds, int* fault) {
    return unless(!holds, size, 0LL, BAD_ASSUMPTION, fault);
}
GENERIC T non_zero(T x, int* fault) { return unless(x == T(0), x, x, BAD_NUMBER, fault); }
GENERIC T non_negative(T x, int* fault) { return unless(x < 0, x, x, BAD_NUMBER, fault); }
GENERIC T positive(T x, int* fault) { return unless(x <= 0, x, x, BAD_NUMBER, fault); }
GENERIC T not_infinite(T x, int* fault) { return unless(isinf(x), x, x, BAD_NUMBER, fault); }
GENERIC T not_nan(T x, int* fault) { return unless(isnan(x), x, x, BAD_NUMBER, fault); }
INLINE double real_power(double base, double exponent, int* fault) {
    double result = pow(base, exponent);
    return unless(!isfinite(result), result, result, BAD_NUMBER, fault);
}
"""

# A team is up to 32 neighbouring threads, a block, or the grid. Its size says which.
CUDA_TEAMS = r"""
// How many of a team's threads should share each of `count` iterations, whose own loops have
// `inner` iterations. If those run `in_rows` through memory, a warp reads them best.
INLINE int64 team_lanes(int64 size, int64 count, int64 inner, bool in_rows) {
    int64 block = THREADS, wanted = python_min(size, 1LL << 18) / python_max(count, 1LL);
    if (size > block && wanted >= 16 * block && inner >= 4 * size) return size;
    if (in_rows)
        wanted = python_max(wanted, inner >= 16 * block ? block : python_min(inner / 2, 32LL));
    wanted = python_min(python_min(wanted, inner), size);
    if (size >= block && 2 * wanted >= block) return block;
    int64 lanes = 1;
    while (lanes < 32 && 2 * lanes <= wanted) lanes *= 2;
    return lanes;
}

__device__ unsigned grid_arrivals;  // its top bit flips each time that all the blocks have arrived
__device__ double2 grid_parts[2][2048];

INLINE unsigned warp_members(int size) {
    return size == 32 ? ~0u : ((1u << size) - 1) << (threadIdx.x & 31 & -size);
}
// Only a block's first thread calls this.
INLINE void wait_for_all_blocks() {
    unsigned share = blockIdx.x ? 1 : (1u << 31) - (BLOCKS - 1), before, now;
#if __CUDA_ARCH__ >= 700
    asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], %2;"
                 : "=r"(before) : "l"(&grid_arrivals), "r"(share) : "memory");
    for (now = before + share; !((before ^ now) >> 31);)
        asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(&grid_arrivals) : "memory");
#else
    __threadfence();
    before = atomicAdd(&grid_arrivals, share);
    do now = atomicAdd(&grid_arrivals, 0u); while (!((before ^ now) >> 31));
    __threadfence();
#endif
}
INLINE void team_sync(int64 size) {
    if (size == 1) return;
    if (size <= 32) return __syncwarp(warp_members(size));
    if (size == THREADS) return __syncthreads();
    __syncthreads();
    if (threadIdx.x == 0) wait_for_all_blocks();
    __syncthreads();
}

// Shared memory adds 32-bit integers directly, and wider ones only by trial and error.
GENERIC void block_add(T* place, T x) { atomic_add(place, x); }
INLINE void block_add(int64* place, int64 x) {
    unsigned *halves = (unsigned*)place, low = x, high = x >> 32;
    high += atomicAdd(halves, low) + low < low;
    if (high) atomicAdd(halves + 1, high);
}

GENERIC T swap_with(int lane, T x, unsigned members) { return __shfl_xor_sync(members, +x, lane); }
template <class T, class Fold> INLINE T warp_fold(int size, T x, Fold fold) {
    unsigned members = warp_members(size);
    for (int lane = size / 2; lane; lane /= 2) x = fold(x, swap_with(lane, x, members));
    return x;
}
template <class T, class Fold> INLINE T block_fold(T x, Fold fold) {
    __shared__ double2 room[32];
    T* parts = (T*)room;
    x = warp_fold(32, x, fold);
    __syncthreads();
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = x;
    __syncthreads();
    int warps = THREADS / 32;
    return warp_fold(warps, parts[threadIdx.x & (warps - 1)], fold);
}
// Every member's `x` folded together, for all of them. It is a barrier too.
template <class T, class Fold> INLINE T team_fold(int64 size, T x, T nothing, Fold fold) {
    if (size == 1) return x;
    if (size <= 32) { team_sync(size); return warp_fold(size, x, fold); }
    x = block_fold(x, fold);
    if (size == THREADS) return x;
    __shared__ unsigned turn;  // blocks may still be reading the parts of the fold before
    if (threadIdx.x == 0) {
        turn = *(volatile unsigned*)&grid_arrivals >> 31;
        ((T*)grid_parts[turn])[blockIdx.x] = x;
    }
    team_sync(size);
    x = nothing;
    T* parts = (T*)grid_parts[turn];
    for (int at = threadIdx.x % 32; at < BLOCKS; at += 32) x = fold(x, parts[at]);
    return warp_fold(32, x, fold);
}
"""
