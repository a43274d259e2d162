// Enough of CUDA for a host compiler to build and run a generated kernel.
// A block is an OS thread. Its threads are fibres, each of which runs until it has to wait.
#include <math.h>
#include <setjmp.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstring>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static thread_local
#define __launch_bounds__(...)
#define __builtin_assume(fact) if (!(fact)) abort()

struct alignas(16) double2 { double x, y; };
struct Dimension { unsigned x; };
static Dimension gridDim, blockDim;
static thread_local Dimension blockIdx, threadIdx;

namespace emulator {
struct Fibre { jmp_buf place; bool done; };
struct Meeting { unsigned arrived, number; };
struct Block {
    std::vector<Fibre> fibres = std::vector<Fibre>(blockDim.x);
    jmp_buf scheduler;
    Meeting whole{}, warps[1024][6]{};
    double2 lanes[1024];
};
static thread_local Block* block;
static void (*kernel_call)();

static void pause() {
    if (!_setjmp(block->fibres[threadIdx.x].place)) _longjmp(block->scheduler, 1);
}
static void meet(Meeting& meeting, unsigned members) {
    unsigned number = meeting.number;
    if (++meeting.arrived == members) meeting = {0, number + 1};
    while (meeting.number == number) pause();
}
static void fibre_main() {
    pause();
    kernel_call();
    block->fibres[threadIdx.x].done = true;
    pause();
}
static void run_block(unsigned index) {
    constexpr size_t stack = 1 << 15;
    auto own = std::make_unique<Block>();
    auto stacks = std::make_unique_for_overwrite<char[]>(stack * blockDim.x);
    block = own.get(), blockIdx.x = index;
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {.ss_sp = &stacks[stack * threadIdx.x], .ss_size = stack};
        makecontext(&context, fibre_main, 0);
        if (!_setjmp(block->scheduler)) setcontext(&context);
    }
    // Every other block goes backwards, so that a missing barrier shows whichever way it matters.
    for (volatile bool busy = true; std::exchange(busy, false);)
        for (volatile unsigned turn = 0; turn < blockDim.x; turn = turn + 1) {
            threadIdx.x = index % 2 ? turn : blockDim.x - 1 - turn;
            if (block->fibres[threadIdx.x].done) continue;
            busy = true;
            if (!_setjmp(block->scheduler)) _longjmp(block->fibres[threadIdx.x].place, 1);
        }
}
template <class... Args>
void launch(void (*kernel)(Args...), unsigned blocks, unsigned threads, bool together, void** args) {
    static void (*function)(Args...);
    static void** given;
    function = kernel, given = args, gridDim.x = blocks, blockDim.x = threads;
    kernel_call = [] {
        []<size_t... at>(std::index_sequence<at...>) {
            function(*(Args*)given[at]...);
        }(std::index_sequence_for<Args...>());
    };
    std::vector<std::jthread> running;
    for (unsigned index = blocks; index--;)
        if (together) running.emplace_back(run_block, index);
        else run_block(index);
}
}  // namespace emulator

static void __syncthreads() { emulator::meet(emulator::block->whole, blockDim.x); }
static void __syncwarp(unsigned members) {
    unsigned first = (threadIdx.x & ~31) + std::countr_zero(members), size = std::popcount(members);
    emulator::meet(emulator::block->warps[first][std::countr_zero(size)], size);
}
template <class T> T __shfl_xor_sync(unsigned members, T x, int lane) {
    memcpy(&emulator::block->lanes[threadIdx.x], &x, sizeof x);
    __syncwarp(members);
    memcpy(&x, &emulator::block->lanes[threadIdx.x ^ lane], sizeof x);
    __syncwarp(members);
    return x;
}
static void __threadfence() { std::atomic_thread_fence(std::memory_order_seq_cst); }
template <class T> T atomicAdd(T* place, T x) {
    if (std::is_same_v<T, unsigned> && !x) usleep(1000);  // it is waiting for another block
    return std::atomic_ref(*place).fetch_add(x);
}
template <class T> void atomicMax(T* place, T x) {
    for (T old = *place; old < x && !std::atomic_ref(*place).compare_exchange_weak(old, x);) {}
}
template <class T> void atomicMin(T* place, T x) {
    for (T old = *place; x < old && !std::atomic_ref(*place).compare_exchange_weak(old, x);) {}
}
static int atomicCAS(int* place, int old, int x) {
    std::atomic_ref(*place).compare_exchange_strong(old, x);
    return old;
}
static int __float_as_int(float x) { return std::bit_cast<int>(x); }
static float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
static double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
static int __clzll(long long x) { return std::countl_zero((unsigned long long)x); }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
static long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
