// Python's `random`, on the generator's own state.
typedef struct {
    PyObject_HEAD
    int at;
    uint32_t words[624];
} Twister;
static PyTypeObject *random_type;
static Name gauss_name;
#define TWISTER(count) \
    NEEDS(count &&is_a(a[0], random_type)); \
    Twister *twister = (Twister *)object(a[0])
static void twist(Twister *twister) {
    uint32_t *w = twister->words;
    FOR(i, 624) {
        uint32_t y = (w[i] & 0x80000000) | (w[i == 623 ? 0 : i + 1] & 0x7fffffff);
        w[i] = w[i < 227 ? i + 397 : i - 227] ^ y >> 1 ^ (-(y & 1) & 0x9908b0df);
    }
    twister->at = 0;
}
INLINE uint32_t next_word(Twister *twister) {
    if (RARE(twister->at >= 624)) twist(twister);
    uint32_t y = twister->words[twister->at++];
    y ^= y >> 11, y ^= y << 7 & 0x9d2c5680, y ^= y << 15 & 0xefc60000;
    return y ^ y >> 18;
}
static double next_real(Twister *twister) {
    uint32_t high = next_word(twister) >> 5, low = next_word(twister) >> 6;
    return (high * 67108864.0 + low) / 9007199254740992.0;
}
static long next_below(Twister *twister, uint32_t count) {
    for (uint32_t r;;)
        if ((r = next_word(twister) >> __builtin_clz(count)) < count) return r;
}
static V drawn_between(Twister *twister, V low, V high, int more) {
    NEEDS(is_whole(low) && is_whole(high) && SMALL(low) && SMALL(high)
          && !((low.tag | high.tag) >> 8));
    long count = high.bits + more - low.bits;
    return count > 0 && count <= UINT32_MAX ? Int(low.bits + next_below(twister, count)) : Pass;
}
// The length of a list, a tuple, a string or a range, or else 0.
static long population(V v) {
    if (!is_listed(v) && !is_a(v, &PyUnicode_Type) && !is_a(v, &PyRange_Type)) return 0;
    long size = PyObject_Size(object(v));
    if (size < 0) PyErr_Clear();
    return size < 0 || size > INT32_MAX ? 0 : size;
}
QUICK(random) {
    TWISTER(n == 1);
    return Float(next_real(twister));
}
QUICK(randint) {
    TWISTER(n == 3);
    return drawn_between(twister, a[1], a[2], 1);
}
QUICK(randrange) {
    TWISTER((n == 2 || n == 3));
    return drawn_between(twister, n == 2 ? Int(0) : a[1], a[n - 1], 0);
}
QUICK(uniform) {
    TWISTER(n == 3);
    NEEDS(is_number(a[1]) && is_number(a[2]));
    V width = lent_binary(SUB, a[2], a[1]);
    NEEDS(!passed(width));
    return add(a[1], multiply(width, Float(next_real(twister))), 0);
}
QUICK(expovariate) {
    TWISTER(n == 2);
    NEEDS(is_number(a[1]));
    return binary(DIV << 4, Float(-log(1 - next_real(twister))), a[1]);
}
static V shifted(V *a, double z) {
    V spread = multiply(Float(z), a[2]);
    return failed(spread) ? Failed : add(a[1], spread, OWN_B);
}
QUICK(gauss) {
    TWISTER(n == 3);
    NEEDS(is_number(a[1]) && is_number(a[2]));
    V z = get_attribute(a[0], &gauss_name, 0), spare = None;
    if (z.tag != FLOAT) {
        if (failed(z)) return z;
        let_go(z);
        NEEDS(object(z) == Py_None);
        double angle = next_real(twister) * (2 * M_PI),
               radius = sqrt(-2 * log(1 - next_real(twister)));
        z = Float(cos(angle) * radius), spare = Float(sin(angle) * radius);
    }
    return set_attribute(a[0], &gauss_name, spare, 0) ? Failed : shifted(a, real(z));
}
QUICK(normalvariate) {
    TWISTER(n == 3);
    NEEDS(is_number(a[1]) && is_number(a[2]));
    for (;;) {
        double first = next_real(twister), second = 1 - next_real(twister);
        double z = 4 * exp(-0.5) / sqrt(2) * (first - 0.5) / second;
        if (z * z / 4 <= -log(second)) return shifted(a, z);
    }
}
QUICK(choice) {
    TWISTER(n == 2);
    long size = population(a[1]);
    return size ? get_item(a[1], Int(next_below(twister, size)), 0) : Pass;
}
QUICK(shuffle) {
    TWISTER(n == 2);
    NEEDS(is_a(a[1], &PyList_Type) && population(a[1]));
    PyObject **items = ITEMS(a[1]);
    for (long i = Py_SIZE(object(a[1])) - 1; i > 0; i--) {
        long j = next_below(twister, i + 1);
        PyObject *item = items[i];
        items[i] = items[j], items[j] = item;
    }
    return keep(None);
}
static V picked(V from, long *places, long count) {
    V r = make_list(NULL, 0, 0);
    for (long i = 0; i < count && !failed(r); i++) {
        V item = get_item(from, Int(places[i]), 0);
        if (failed(item) || list_add(r, item, OWN_B)) assign(r, Failed)
    }
    return r;
}
enum { MOST_PICKED = 2048 };
QUICK(sample) {
    TWISTER(n == 3);
    long size = population(a[1]), count = a[2].bits, room = 1;
    NEEDS(size && a[2].tag == INT && count >= 0 && count <= size && count <= MOST_PICKED);
    while (room < 3 * count) room *= 4;
    int is_pooled = size <= 21 + (count > 5) * room;
    long places[count + 1];
    int pool[is_pooled ? size : 1];
    FOR(i, is_pooled ? size : 0) pool[i] = i;
    FOR(i, count) {
        long j = places[i] = next_below(twister, size - is_pooled * i), is_taken = 0;
        if (is_pooled) places[i] = pool[j], pool[j] = pool[size - i - 1];
        else
            FOR(k, i) is_taken |= places[k] == j;
        i -= is_taken;
    }
    return picked(a[1], places, count);
}
static long place_in(double *totals, long count, double x) {
    long low = 0, high = count - 1;
    while (low < high)
        if (x < totals[(low + high) / 2]) high = (low + high) / 2;
        else low = (low + high) / 2 + 1;
    return low;
}
// Its parameters are (self, population, weights, _, k).
QUICK(choices) {
    TWISTER((n == 2 || n == 3 || (n == 5 && a[3].tag == UNSET && a[4].tag == INT)));
    long size = population(a[1]), count = n == 5 ? a[4].bits : 1;
    NEEDS(size && count >= 0 && count <= MOST_PICKED);
    NEEDS(!given(2)
          || (is_listed(a[2]) && Py_SIZE(object(a[2])) == size && size <= 4 * MOST_PICKED));
    long places[count + 1];
    double totals[given(2) ? size : 1], total = 0;
    FOR(i, given(2) ? size : 0) {
        V weight = peek(ITEMS(a[2])[i]);
        NEEDS(weight.tag <= NP_FLOAT && as_double(weight) >= 0);
        totals[i] = total += as_double(weight);
    }
    NEEDS(!given(2) || (total > 0 && total < 1e15));
    FOR(i, count)
        places[i] = given(2) ? place_in(totals, size, next_real(twister) * total)
                             : (long)(next_real(twister) * size);
    return picked(a[1], places, count);
}
