"""What kernels use of CUDA itself, in parts, so that a port holds only those that it needs."""

# The launch defines BLOCKS and THREADS, as numbers if it can.
CUDA_BASICS = r"""
typedef signed char int8;  typedef unsigned char uint8;
typedef short int16;       typedef unsigned short uint16;
typedef int int32;         typedef unsigned int uint32;
typedef long long int64;   typedef unsigned long long uint64;
typedef int* Fault;
#define INLINE __device__ __forceinline__
#define GENERIC template <class T> INLINE
#define ON_INTEGERS GENERIC
#define ON_REALS GENERIC
#define ON_COMPLEX GENERIC
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)
#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000LL)
INLINE int64 block_rank() { return threadIdx.x; }
INLINE int64 block_size() { return THREADS; }
INLINE void block_sync() { __syncthreads(); }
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
GENERIC Z operator+(Z a, Z b) { return complex_add(a, b); }
GENERIC Z operator-(Z a, Z b) { return complex_subtract(a, b); }
GENERIC Z operator-(Z a) { return complex_negative(a); }
GENERIC Z operator*(Z a, Z b) { return complex_multiply(a, b); }
GENERIC Z operator/(Z a, Z b) { return complex_divide(a, b); }
GENERIC bool operator==(Z a, Z b) { return complex_equal(a, b); }
GENERIC bool operator!=(Z a, Z b) { return complex_not_equal(a, b); }
GENERIC Z swap_with(int lane, Z a, unsigned members) {
    return Z(__shfl_xor_sync(members, a.real, lane), __shfl_xor_sync(members, a.imag, lane));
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

# A team is one thread or a block, so nothing depends on the width of a wavefront.
HIP_TEAMS = r"""
INLINE void team_sync(int64) { __syncthreads(); }
GENERIC void block_add(T* place, T x) { atomic_add(place, x); }
"""
