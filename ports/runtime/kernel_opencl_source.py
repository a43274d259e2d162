"""What kernels use of OpenCL itself, and the two kernels that stand in for a library."""

OPENCL_BASICS = r"""
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
#pragma OPENCL EXTENSION cl_khr_global_int32_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_local_int32_base_atomics : enable
typedef long int64;
typedef ulong uint64;
typedef __global int* Fault;
#define INFINITE INFINITY
#define NOT_A_NUMBER NAN
#define block_rank() ((int64)get_local_id(0))
#define block_size() ((int64)THREADS)
#define thread_rank() ((int64)get_group_id(0) * THREADS + block_rank())
#define thread_count() ((int64)get_num_groups(0) * THREADS)
#define team_sync(size) barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define __mul64hi mul_hi
ON_COMPLEX typedef struct { T real, imag; } Z;
ON_COMPLEX Z complex_of_T(T real, T imag) { Z z = {real, imag}; return z; }
ON_REALS void global_add(volatile __global T* place, T x) {
    for (BITS seen = as_BITS(*place), old = ~seen; seen != old;) {
        old = seen;
        seen = atom_cmpxchg((volatile __global BITS*)place, old, as_BITS(as_T(old) + x));
    }
}
ON_REALS void block_add(volatile __local T* place, T x) {
    for (BITS seen = as_BITS(*place), old = ~seen; seen != old;) {
        old = seen;
        seen = atom_cmpxchg((volatile __local BITS*)place, old, as_BITS(as_T(old) + x));
    }
}
"""

OPENCL_TIMES = "#define TIMES(a, b) (a * b)"
OPENCL_COMPLEX_TIMES = "#define TIMES(a, b) (a.x * b + a.y * (ELEMENT)(-b.y, b.x))"

# Strides are in elements. A block of 256 threads makes 64 x 64 results, each thread 4 x 4 of them.
OPENCL_PRODUCT = r"""
#pragma OPENCL FP_CONTRACT ON
__kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void matrix_tiles(__global ELEMENT* out, __global const ELEMENT* a, __global const ELEMENT* b,
        long stack, long rows, long terms, long columns, long pieces,
        long a_start, long a_matrix, long a_row, long a_term,
        long b_start, long b_matrix, long b_term, long b_column) {
    __local ELEMENT left[16][65], right[16][65];
    int rank = get_local_id(0), x = rank % 16, y = rank / 16;
    long across = (columns + 63) / 64, down = (rows + 63) / 64, tile = get_group_id(0);
    long column = tile % across * 64, row = tile / across % down * 64;
    long which = tile / across / down, share = (terms + 16 * pieces - 1) / (16 * pieces) * 16;
    long first = which / stack * share, last = min(first + share, terms);
    a += a_start + which % stack * a_matrix, b += b_start + which % stack * b_matrix;
    ELEMENT sums[4][4] = {{0}}, zero = 0;
    for (long term = first; term < last; term += 16) {
        for (int at = rank; at < 1024; at += 256) {  // neighbouring threads load neighbours
            int k = a_term == 1 ? at % 16 : at / 64, i = a_term == 1 ? at / 16 : at % 64;
            bool inside = term + k < last && row + i < rows;
            left[k][i] = inside ? a[(row + i) * a_row + (term + k) * a_term] : zero;
            k = b_term == 1 ? at % 16 : at / 64, i = b_term == 1 ? at / 16 : at % 64;
            inside = term + k < last && column + i < columns;
            right[k][i] = inside ? b[(term + k) * b_term + (column + i) * b_column] : zero;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; ++k) {
            #pragma unroll
            for (int n = 0; n < 16; ++n)
                sums[n / 4][n % 4] += TIMES(left[k][y + n / 4 * 16], right[k][x + n % 4 * 16]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    #pragma unroll
    for (int n = 0; n < 16; ++n) {
        long i = row + y + n / 4 * 16, j = column + x + n % 4 * 16;
        if (i < rows && j < columns) out[(which * rows + i) * columns + j] = sums[n / 4][n % 4];
    }
}
"""

OPENCL_ADD_PIECES = r"""
__kernel void add_pieces(__global ELEMENT* out, __global const ELEMENT* a,
        long count, long pieces) {
    for (long at = thread_rank(); at < count; at += thread_count()) {
        ELEMENT total = a[at];
        for (long piece = 1; piece < pieces; ++piece) total += a[piece * count + at];
        out[at] = total;
    }
}
"""

# AXES and STEPS are written out for each rank.
OPENCL_PACK = r"""
__kernel void pack_view(__global ELEMENT* out, __global const ELEMENT* a,
        long count, long start AXES) {
    for (long at = thread_rank(); at < count; at += thread_count()) {
        long rest = at, place = start;
        STEPS
        out[at] = a[place];
    }
}
"""
