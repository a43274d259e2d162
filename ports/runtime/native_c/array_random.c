// NumPy's generators, by the functions that they publish. A RandomState keeps a spare normal
// number.
typedef struct {
    void *state, *long_word;
    uint32_t (*word)(void *);
    double (*real)(void *);
    void *raw, *own;
    int has_spare;
    double spare;
} Bits;
static PyTypeObject *legacy_type, *generator_type;
static long legacy_offset, generator_offset;
#define GENERATOR(test) \
    NEEDS(n && (test)); \
    int is_legacy = is_a(a[0], legacy_type); \
    NEEDS(is_legacy || is_a(a[0], generator_type)); \
    Bits *bits = (Bits *)((char *)object(a[0]) + (is_legacy ? legacy_offset : generator_offset))
#define DRAW_REAL bits->real(bits->state)
#define OR_ELSE(at, usual) \
    (n <= (at) || a[at].tag == UNSET ? usual : is_number(a[at]) ? as_double(a[at]) : NAN)
// One number, or a short vector of them.
#define DRAWN(size_at, kind, draw) \
    { \
        if (!given(size_at)) return draw; \
        NEEDS(a[size_at].tag == INT && a[size_at].bits > 0 && a[size_at].bits <= 256); \
        V r = empty_array(kind, 1, &a[size_at].bits); \
        FOR(i, failed(r) ? 0 : a[size_at].bits) ((long *)ARRAY(r)->data)[i] = (draw).bits; \
        return r; \
    }

static long masked(Bits *bits, uint32_t most) {
    for (uint32_t r; most;)
        if ((r = bits->word(bits->state) & ~0u >> __builtin_clz(most)) <= most) return r;
    return 0;
}
static long bounded(Bits *bits, int is_legacy, uint32_t count) {
    if (is_legacy || count == 1) return masked(bits, count - 1);
    for (;;) {
        uint64_t product = (uint64_t)bits->word(bits->state) * count;
        if ((uint32_t)product >= count || (uint32_t)product >= -count % count) return product >> 32;
    }
}
static double legacy_normal(Bits *bits) {
    double x = bits->spare, y, square;
    if (bits->has_spare) return bits->has_spare = 0, bits->spare = 0, x;
    do x = 2 * DRAW_REAL - 1, y = 2 * DRAW_REAL - 1, square = x * x + y * y;
    while (square >= 1 || square == 0);
    double scale = sqrt(-2 * log(square) / square);
    return bits->has_spare = 1, bits->spare = scale * x, scale * y;
}
static double (*new_normal)(Bits *),
    (*new_exponential)(Bits *);  // a Generator's, in NumPy's library
QUICK(np_random) {
    GENERATOR(n <= 2);
    DRAWN(1, F8, Float(DRAW_REAL))
}
QUICK(np_rand) {
    NEEDS(n == 1 || given(1));
    return quick_np_random(callee, a, n);
}
QUICK(np_randn) {
    GENERATOR(n == 1 || (n == 2 && given(1)));
    DRAWN(1, F8, Float(legacy_normal(bits)))
}
QUICK(np_uniform) {
    double low = OR_ELSE(1, 0), width = OR_ELSE(2, 1) - low;
    GENERATOR(n <= 4 && isfinite(width) && width > 0);
    DRAWN(3, F8, Float(low + width * DRAW_REAL))
}
QUICK(np_normal) {
    double mean = OR_ELSE(1, 0), spread = OR_ELSE(2, 1);
    GENERATOR(n <= 4 && isfinite(mean) && spread > 0);
    DRAWN(3, F8, Float(mean + spread * (is_legacy ? legacy_normal : new_normal)(bits)))
}
QUICK(np_exponential) {
    double scale = OR_ELSE(1, 1);
    GENERATOR(n <= 3 && scale > 0);
    DRAWN(2, F8, Float(scale * (is_legacy ? -log(1 - DRAW_REAL) : new_exponential(bits))))
}
// By inversion, as NumPy does where few are expected.
static long successes(Bits *bits, long tries, double p) {
    double q = 1 - p, none = exp(tries * log(q)), mean = tries * p;
    long most = fmin(tries, mean + 10 * sqrt(mean * q + 1));
    for (;;) {
        double u = DRAW_REAL, chance = none;
        for (long count = 0; count <= most; count++) {
            if (u <= chance) return count;
            u -= chance, chance = (tries - count) * p * chance / ((count + 1) * q);
        }
    }
}
QUICK(np_binomial) {
    GENERATOR((n == 3 || n == 4) && is_whole(a[1]) && is_number(a[2]));
    long tries = a[1].bits;
    double p = as_double(a[2]), rarer = p <= 0.5 ? p : 1 - p;
    NEEDS(tries >= 0 && p >= 0 && p <= 1 && tries * rarer <= 30);
    DRAWN(3, I8, Int(p <= 0.5 ? successes(bits, tries, p) : tries - successes(bits, tries, rarer)))
}
static long arrivals(Bits *bits, double least) {
    long count = 0;
    for (double product = DRAW_REAL; product > least; product *= DRAW_REAL) count++;
    return count;
}
QUICK(np_poisson) {
    double mean = OR_ELSE(1, 1);
    GENERATOR(n <= 3 && mean > 0 && mean < 10);
    DRAWN(2, I8, Int(arrivals(bits, exp(-mean))))
}
QUICK(np_integers) {
    GENERATOR(n >= 2 && n <= 4);
    V low = given(2) ? a[1] : Int(0), high = given(2) ? a[2] : a[1];
    NEEDS(is_whole(low) && is_whole(high) && SMALL(low) && SMALL(high));
    long count = high.bits - low.bits;
    NEEDS(count > 0 && count < UINT32_MAX);
    DRAWN(3, I8, Value(is_legacy ? INT : NP_INT, low.bits + bounded(bits, is_legacy, count)))
}
QUICK(np_shuffle) {
    GENERATOR(n == 2);
    Operand x = {.step = 8};
    if (is_a(a[1], &PyList_Type)) x.data = (char *)ITEMS(a[1]), x.count = population(a[1]);
    else
        NEEDS(!is_number(a[1]) && as_operand(a[1], &x) && IS_FLAT(x) && x.kind != B1
              && x.array->flags > 0 && x.array->flags & WRITEABLE);
    for (long i = x.count - 1; i > 0; i--) {
        long *one = (long *)(x.data + i * x.step),
             *other = (long *)(x.data + masked(bits, i) * x.step), item = *one;
        *one = *other, *other = item;
    }
    return keep(None);
}
// Its parameters are (self, a, size, replace, p). It picks among numbers, words or plain objects.
QUICK(np_choice) {
    GENERATOR(n >= 2 && n <= 5 && (n < 4 || a[3].tag == UNSET || (a[3].tag == BOOL && a[3].bits)));
    Operand x, p;
    long room[MOST_LISTED], chances[MOST_LISTED], size = a[1].bits, at;
    int is_vector = as_vector(a[1], &x, room), words = 0;
    if (is_vector) {
        NEEDS(IS_FLAT(x) && x.kind != B1);
        size = x.count;
    } else if (is_a(a[1], &PyRange_Type)) size = population(a[1]);
    else if (is_listed(a[1])) {
        NEEDS(!given(2));
        PyTypeObject *last = NULL;
        size = population(a[1]);
        FOR(i, size) {
            PyObject *item = ITEMS(a[1])[i];
            if (PyUnicode_CheckExact(item))
                words += PyUnicode_IS_ASCII(item)
                         && strlen(PyUnicode_DATA(item)) == (size_t)PyUnicode_GET_LENGTH(item);
            if (PyUnicode_CheckExact(item) || Py_TYPE(item) == last) continue;
            V answer =
                take(PyObject_CallOneArg(is_one_element, (PyObject *)(last = Py_TYPE(item))));
            if (failed(answer) || !answer.bits) return failed(answer) ? Failed : Pass;
            words = INT_MIN;
        }
        NEEDS(words == size || (words == INT_MIN));
    } else NEEDS(a[1].tag == INT);
    NEEDS(size > 0 && size < INT32_MAX);
    double totals[MOST_LISTED], total = 0;
    if (given(4)) {
        NEEDS(as_vector(a[4], &p, chances) && IS_FLAT(p) && p.count == size && size <= MOST_LISTED);
        FOR(i, size) {
            NEEDS(as_double(ELEMENT(p, i)) >= 0);
            totals[i] = total += as_double(ELEMENT(p, i));
        }
        NEEDS(fabs(total - 1) < 1e-8);
        FOR(i, size) totals[i] /= total;
    }
#define PLACE (at = given(4) ? place_in(totals, size, DRAW_REAL) : bounded(bits, is_legacy, size))
    if (is_vector) DRAWN(2, x.kind, ELEMENT(x, PLACE))
    if (a[1].tag == INT) DRAWN(2, I8, Int(PLACE))
    if (!is_listed(a[1])) {
        V first = get_item(a[1], Int(0), 0), last = get_item(a[1], Int(-1), 0);
        let_go(first), let_go(last);
        NEEDS(first.tag == INT && last.tag == INT);
        DRAWN(2, I8, Value(NP_INT, get_item(a[1], Int(PLACE), 0).bits))
    }
    V item = get_item(a[1], Int(PLACE), 0);
    return words > 0 ? apply_to(Object(word_type), &item, 1, OWN_B) : item;
}
