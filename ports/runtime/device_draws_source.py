"""The kernels of `device_draws`."""

# A try at a number may take several words, so a thread cannot tell where the first of its own
# begins. It follows the tries from a few words earlier, which falls into step with the true ones.
# The host checks that each thread's entry is the exit of the one before.
CUDA_PCG64 = """
typedef unsigned long long Word;
enum { WORDS, UNIFORM, NORMAL, EXPONENTIAL };
constexpr long long LEAD = 16;

struct Wide { Word low, high; };

__device__ __forceinline__ Wide stepped(Wide x, Wide factor, Wide term) {
    Word low = x.low * factor.low + term.low;
    Word high = __umul64hi(x.low, factor.low) + x.low * factor.high + x.high * factor.low;
    return {low, high + term.high + (low < term.low)};
}

struct Stream {
    Wide state, factor, term;
    long long position;
    bool is_close;  // a test came so close that the host's functions may decide it the other way

    __device__ __forceinline__ Word word() {
        state = stepped(state, factor, term);
        ++position;
        Word mixed = state.low ^ state.high;
        unsigned turn = state.high >> 58;
        return mixed >> turn | mixed << (-turn & 63);
    }
    __device__ __forceinline__ double uniform() { return (word() >> 11) * 0x1p-53; }
    __device__ __forceinline__ bool below(double left, double right) {
        is_close |= fabs(left - right) <= 2e-15 * right;
        return left < right;
    }
};

// One try of a ziggurat's. `layers` has 256 limits, then as many widths, and then heights.
__device__ __forceinline__ bool tried(Stream& stream, const double* layers, double& value) {
    if (METHOD == WORDS || METHOD == UNIFORM) {
        value = METHOD == WORDS ? __longlong_as_double(stream.word()) : stream.uniform();
        return true;
    }
    Word word = stream.word(), across = METHOD == NORMAL ? word << 3 >> 12 : word >> 11;
    int layer = (METHOD == NORMAL ? word : word >> 3) & 255;
    value = across * layers[256 + layer];
    if (METHOD == NORMAL && (word & 256)) value = -value;
    if (across < ((const Word*)layers)[layer]) return true;
    if (layer) {
        double base = layers[512 + layer], rise = (layers[511 + layer] - base) * stream.uniform();
        return stream.below(rise + base, exp(METHOD == NORMAL ? -0.5 * value * value : -value));
    }
    if (METHOD == EXPONENTIAL) {
        value = 7.69711747013104971 - log1p(-stream.uniform());
        return true;
    }
    while (true) {
        double beyond = -0.27366123732975827 * log1p(-stream.uniform());
        if (stream.below(beyond * beyond, -2.0 * log1p(-stream.uniform()))) {
            value = (across & 256 ? -1.0 : 1.0) * (3.6541528853610088 + beyond);
            return true;
        }
    }
}

// `jumps` has the generator's state, and then the factor and term of a jump by each power of two.
extern "C" __global__ void pcg64_numbers(const Wide* jumps, const double* __restrict__ layers,
    long long* firsts, long long* entries, long long* exits, double* __restrict__ numbers,
    long long* outcome, long long count, long long threads) {
    long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x, start = thread * EACH;
    if (thread >= threads) return;
    long long from = COUNTS_ONLY ? (thread ? start - LEAD : 0) : start + entries[thread];
    Stream stream{jumps[0], jumps[1], jumps[2], from, false};
    for (const Wide* jump = jumps + 1; from; from >>= 1, jump += 2)
        if (from & 1) stream.state = stepped(stream.state, jump[0], jump[1]);
    double value;
    while (stream.position < start) tried(stream, layers, value);
    long long entry = stream.position - start, place = COUNTS_ONLY ? 0 : firsts[thread];
    while (stream.position < start + EACH && (COUNTS_ONLY || place < count)) {
        if (!tried(stream, layers, value)) continue;
        if (!COUNTS_ONLY) numbers[place] = value;
        if (++place == count && !COUNTS_ONLY) outcome[0] = stream.position;
    }
    if (COUNTS_ONLY) {
        firsts[thread] = place;
        entries[thread] = entry;
        exits[thread] = stream.position - start - EACH;
    } else if (stream.is_close) {
        outcome[1] = 1;
    }
}
"""

# Each word needs the one 227 before it, which its own thread made, and two that are 623 and 624
# before it. So one block makes 454 between two barriers.
CUDA_TWISTER = """
extern "C" __global__ void twister_words(const unsigned* key, unsigned* __restrict__ raw,
    unsigned* __restrict__ words, long long length) {
    constexpr int STATE = 624, LEAD = 227, RING = 2047;
    constexpr unsigned TOP = 0x80000000u;
    __shared__ unsigned ring[RING + 1];
    auto keep = [&](int at, unsigned word) {
        ring[at & RING] = word;
        if (at >= length) return;
        raw[at] = word;
        word ^= word >> 11;
        word ^= word << 7 & 0x9D2C5680u;
        word ^= word << 15 & 0xEFC60000u;
        words[at] = word ^ word >> 18;
    };
    int own = threadIdx.x;
    for (int at = own; at < STATE; at += blockDim.x) keep(at, key[at]);
    unsigned word = own < LEAD ? key[STATE - LEAD + own] : 0;
    for (int first = 0; first + STATE < length; first += 2 * LEAD) {
        __syncthreads();
        if (own >= LEAD) continue;
        auto mixed = [&](int at) {
            unsigned joined = (ring[at & RING] & TOP) | (ring[(at + 1) & RING] & ~TOP);
            return joined >> 1 ^ (joined & 1) * 0x9908B0DFu;
        };
        unsigned one = mixed(first + own), two = mixed(first + own + LEAD);
        keep(first + own + STATE, word ^= one);
        keep(first + own + LEAD + STATE, word ^= two);
    }
}
"""
