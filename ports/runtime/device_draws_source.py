"""The kernels of `device_draws`, and the samplers of generators that a thread seeds."""

CUDA_PCG64 = """
typedef unsigned long long Word;
enum { WORDS, UNIFORM, NORMAL, EXPONENTIAL };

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
template <int KIND>
__device__ __forceinline__ bool tried(Stream& stream, const double* layers, double& value) {
    if (KIND == WORDS || KIND == UNIFORM) {
        value = KIND == WORDS ? __longlong_as_double(stream.word()) : stream.uniform();
        return true;
    }
    Word word = stream.word(), across = KIND == NORMAL ? word << 3 >> 12 : word >> 11;
    int layer = (KIND == NORMAL ? word : word >> 3) & 255;
    value = across * layers[256 + layer];
    if (KIND == NORMAL && (word & 256)) value = -value;
    if (across < ((const Word*)layers)[layer]) return true;
    if (layer) {
        double base = layers[512 + layer], rise = (layers[511 + layer] - base) * stream.uniform();
        return stream.below(rise + base, exp(KIND == NORMAL ? -0.5 * value * value : -value));
    }
    if (KIND == EXPONENTIAL) {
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
"""

# A try at a number may take several words, so a thread cannot tell where the first of its own
# begins. It follows the tries from a few words earlier, which falls into step with the true ones.
# The host checks that each thread's entry is the exit of the one before.
CUDA_PCG64_ARRAYS = """
constexpr long long LEAD = 16;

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
    while (stream.position < start) tried<METHOD>(stream, layers, value);
    long long entry = stream.position - start, place = COUNTS_ONLY ? 0 : firsts[thread];
    while (stream.position < start + EACH && (COUNTS_ONLY || place < count)) {
        if (!tried<METHOD>(stream, layers, value)) continue;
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

# These follow `numpy_samplers` and `python_samplers`, where they are explained. After a parameter
# that is out of range, a sampler has set the fault flag and gives any number.
CUDA_SAMPLERS = """
INLINE bool are_valid(bool valid, Fault fault) {
    if (!valid) *fault = BAD_ASSUMPTION;
    return valid;
}
INLINE uint32 hashed_word(uint32 word, uint32& factor, uint32 step) {
    word ^= factor;
    word *= factor *= step;
    return word ^ word >> 16;
}

struct OwnGenerator : Stream {
    const double* layers;
    uint32 half;
    bool has_half = false;

    INLINE OwnGenerator(const double* tables, int64 a, int64 b, int64 c, int64 d, bool are_mixed)
        : layers(tables) {
        uint32 pool[] = {uint32(a), uint32(b), uint32(c), uint32(d)}, hash = 0x43B0D7E5;
        if (!are_mixed) {
            for (uint32& word : pool) word = hashed_word(word, hash, 0x931E8875);
            for (int giver = 0; giver < 4; ++giver)
                for (int taker = 0; taker < 4; ++taker) {
                    if (giver == taker) continue;
                    uint32 given = hashed_word(pool[giver], hash, 0x931E8875);
                    pool[taker] = pool[taker] * 0xCA01F9DD - given * 0x4973F715;
                    pool[taker] ^= pool[taker] >> 16;
                }
        }
        Word seed[4] = {};
        hash = 0x8B51F9DD;
        for (int at = 0; at < 8; ++at)
            seed[at / 2] |= Word(hashed_word(pool[at % 4], hash, 0x58F38DED)) << at % 2 * 32;
        factor = {0x4385DF649FCCF645, 0x2360ED051FC65DA4};
        term = {seed[3] << 1 | 1, seed[2] << 1 | seed[3] >> 63};
        state = stepped(stepped({seed[1], seed[0]}, {1, 0}, term), factor, term);
    }
    INLINE uint32 half_word() {
        if (!(has_half = !has_half)) return half;
        Word whole = word();
        half = whole >> 32;
        return whole;
    }
    template <int KIND> INLINE double layered(const double* table) {
        double value;
        while (!tried<KIND>(*this, table, value)) {}
        return value;
    }
    INLINE double random(Fault) { return uniform(); }
    INLINE double standard_normal(Fault) { return layered<NORMAL>(layers); }
    INLINE double standard_exponential(Fault) { return layered<EXPONENTIAL>(layers + 768); }
    INLINE int64 integers(int64 low, int64 high, Fault fault) {  // Lemire's method
        Word width = Word(high) - Word(low), x;
        if (!are_valid(low < high, fault) || width == 1) return low;
        if (width <= 1ULL << 32) {
            do x = half_word() * width;
            while (uint32(x) < width && uint32(x) < (1ULL << 32) % width);
            return low + (x >> 32);
        }
        do x = word();
        while (x * width < width && x * width < -width % width);
        return low + __umul64hi(x, width);
    }
};

struct OwnTwister {
    uint32 words[624];
    int position = 624;
    double spare = NOT_A_NUMBER;

    INLINE OwnTwister(uint32 word) {
        for (int at = 0; at < 624; word = (word ^ word >> 30) * 1812433253u + ++at)
            words[at] = word;
    }
    __device__ void twist() {
        for (int at = position = 0; at < 624; ++at) {
            uint32 joined = (words[at] & 0x80000000u) | (words[(at + 1) % 624] & 0x7FFFFFFFu);
            words[at] = words[(at + 397) % 624] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DFu;
        }
    }
    INLINE uint32 word() {
        if (position == 624) twist();
        uint32 x = words[position++];
        x ^= x >> 11;
        x ^= x << 7 & 0x9D2C5680u;
        x ^= x << 15 & 0xEFC60000u;
        return x ^ x >> 18;
    }
    INLINE double uniform() {
        double upper = word() >> 5;
        return (upper * 0x1p26 + (word() >> 6)) * 0x1p-53;
    }
    INLINE double random(Fault) { return uniform(); }
    INLINE double standard_exponential(Fault) { return -log(1.0 - uniform()); }
    INLINE double exchange_spare(double kept) {
        double old = spare;
        spare = kept;
        return old;
    }
    INLINE double state(int64 at, Fault) {
        return at < 624 ? double(words[at]) : at == 624 ? position : spare;
    }
};

struct OwnRandomState : OwnTwister {
    INLINE OwnRandomState(const double*, int64 seed) : OwnTwister(seed) {}
    INLINE double standard_normal(Fault) {
        while (spare != spare) {
            double across = 2.0 * uniform() - 1.0, up = 2.0 * uniform() - 1.0;
            double squared = across * across + up * up;
            if (squared >= 1.0 || squared == 0.0) continue;
            double stretch = sqrt(-2.0 * log(squared) / squared);
            spare = stretch * across;
            return stretch * up;
        }
        return exchange_spare(NOT_A_NUMBER);
    }
    INLINE int64 randint(int64 low, int64 high, Fault fault) {
        Word most = Word(high) - Word(low) - 1, mask = most, x;
        if (!are_valid(low < high, fault) || !most) return low;
        for (int by = 1; by < 64; by *= 2) mask |= mask >> by;
        do {
            x = word();
            if (most >> 32) x = x << 32 | word();
        } while ((x &= mask) > most);
        return low + x;
    }
};

template <class Bits> struct WithNumpysSamplers : Bits {
    using Bits::Bits;
    using Bits::uniform;

    __device__ double standard_gamma(double shape, Fault fault) {
        if (!are_valid(copysign(1.0, shape) > 0 && shape < INFINITE, fault) || shape == 0) return 0;
        if (shape == 1.0) return this->standard_exponential(fault);
        while (shape < 1.0) {
            double level = uniform(), limit = this->standard_exponential(fault);
            double tail = level <= 1.0 - shape ? 0.0 : -log((1.0 - level) / shape);
            double base = level <= 1.0 - shape ? level : 1.0 - shape + shape * tail;
            double value = pow(base, 1 / shape);
            if (value <= limit + tail) return value;
        }
        double centre = shape - 1.0 / 3.0, width = 1.0 / sqrt(9.0 * centre);
        while (true) {
            double normal = this->standard_normal(fault), root = 1.0 + width * normal;
            if (root <= 0.0) continue;
            double cube = root * root * root, squared = normal * normal, level = uniform();
            if (level < 1.0 - 0.0331 * squared * squared) return centre * cube;
            if (log(level) < 0.5 * squared + centre * (1.0 - cube + log(cube)))
                return centre * cube;
        }
    }
    // A product of uniform numbers, or Hormann's transformed rejection. Past a million, the last
    // digits of `lgamma` could decide a test.
    __device__ int64 poisson(double mean, Fault fault) {
        if (!are_valid(mean >= 0 && mean <= 1e6, fault) || mean == 0) return 0;
        if (mean < 10) {
            int64 count = 0;
            for (double least = exp(-mean), product = 1; (product *= uniform()) > least;) ++count;
            return count;
        }
        double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
        while (true) {
            double across = uniform() - 0.5, level = uniform(), edge = 0.5 - fabs(across);
            double count = floor((2 * a / edge + b) * across + mean + 0.43);
            if (edge >= 0.07 && level <= 0.9277 - 3.6224 / (b - 2)) return count;
            if (count < 0 || (edge < 0.013 && level > edge)) continue;
            double hat = log(level) + log(1.1239 + 1.1328 / (b - 3.4)) - log(a / (edge * edge) + b);
            if (hat <= -mean + count * log(mean) - lgamma(count + 1)) return count;
        }
    }
};
typedef WithNumpysSamplers<OwnGenerator> generator_seeded;
typedef WithNumpysSamplers<OwnRandomState> legacy_seeded;

struct python_seeded : OwnTwister {
    INLINE python_seeded(const double*, int64 seed) : OwnTwister(19650218) {
        uint32 x = words[0];
        for (int step = 0, at = 1; step < 2 * 624 - 1; ++step, at = at < 623 ? at + 1 : 1) {
            int half = seed >> 32 ? step & 1 : 0;
            x = words[at] ^ (x ^ x >> 30) * (step < 624 ? 1664525u : 1566083941u);
            words[at] = x += step < 624 ? uint32(seed >> 32 * half) + half : -at;
        }
        words[0] = 0x80000000u;
    }
    INLINE double expovariate(double rate, Fault) { return -log(1.0 - uniform()) / rate; }
    INLINE double gauss(double mean, double sigma, Fault) {
        if (spare == spare) return mean + exchange_spare(NOT_A_NUMBER) * sigma;
        double angle = uniform() * 6.283185307179586, radius = sqrt(-2 * log(1.0 - uniform()));
        spare = sin(angle) * radius;
        return mean + cos(angle) * radius * sigma;
    }
    INLINE double normalvariate(double mean, double sigma, Fault) {
        while (true) {
            double above = uniform() - 0.5, below = 1.0 - uniform();
            double normal = 1.7155277699214135 * above / below;
            if (normal * normal / 4.0 <= -log(below)) return mean + normal * sigma;
        }
    }
    INLINE int64 randrange(int64 stop, Fault fault) {
        if (!are_valid(stop > 0, fault)) return 0;
        int bits = 64 - __clzll(stop);
        while (true) {
            int64 x = word();
            x = bits <= 32 ? x >> (32 - bits) : x | int64(word() >> (64 - bits)) << 32;
            if (x < stop) return x;
        }
    }
};
"""
