// Boxes, arithmetic and comparisons. The support code is one unit, of which this is the start.
// A quick path gives PASS, with nothing changed, for all that it is not sure of.
// CPython then does the work, and raises the errors.

#include <structmember.h>
#include <frameobject.h>
#define NEEDS(test) \
    if (!(test)) return Pass
#define DROP_AB(own) \
    { \
        if ((own) & OWN_A) let_go(a); \
        if ((own) & OWN_B) let_go(b); \
    }

// NumPy's types, once it is in use: F8, I8, B1, the narrow integers, and objects.
enum { F8, I8, B1, I1, U1, I2, I4, REFERENCES, KINDS };
static PyTypeObject *array_type, *scalar_types[KINDS], *default_dict, *counter_type;
static PyObject *small_ints[262], *numpy_bools[2], *no_items, *do_nothing;
static const int widths[] = {8, 8, 1, 1, 1, 2, 4, 8};
static V array_element(V a, long i, long j, int count);
static V array_item(V a, V *key, int count), array_binary(int how, V a, V b);
static V array_rows(V a, V key), array_compare(int op, V a, V b), next_row(Loop *loop),
    read_element(int kind, char *at);
static V invoke(PyObject *callee, V *args, int count, PyObject *keywords);
static V own_operator(int how, V a, V b), apply_to(V callee, V *args, int count, long own);
static int array_store(V a, V *key, int count, V value);

void release(V v) { let_go(v); }
void drop_each(V *items, long own) {
    for (; own; own &= own - 1) let_go(items[__builtin_ctzl(own)]);
}

static V peek_rare(PyObject *o) {
    int overflow;
    if (PyLong_CheckExact(o)) {
        long i = PyLong_AsLongAndOverflow(o, &overflow);
        return overflow ? Object(o) : Int(i);
    }
    FOR(kind, REFERENCES)
        if (Py_TYPE(o) == scalar_types[kind]) {
            V v = read_element(kind, (char *)(o + 1));
            return kind == F8 && isnan(real(v)) ? Object(o) : v;
        }
    return Object(o);
}

// With no new reference. A NaN keeps its box, since containers and `is` go by its identity.
INLINE V peek(PyObject *o) {
    PyTypeObject *type = Py_TYPE(o);
    if (type == &PyLong_Type) return IS_ONE_DIGIT(o) ? Int(SIGN(o) * DIGITS(o)[0]) : peek_rare(o);
    if (type == &PyFloat_Type && !isnan(PyFloat_AS_DOUBLE(o))) return Float(PyFloat_AS_DOUBLE(o));
    if (type->tp_flags & (Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_UNICODE_SUBCLASS)) return Object(o);
    if (type == &PyBool_Type) return Bool(o == Py_True);
    return o == Py_None || type == array_type ? Object(o) : peek_rare(o);
}
V load_rare(PyObject *o) { return keep(peek(o)); }
static V take(PyObject *o) {
    if (!o) return Failed;
    V v = peek(o);
    if (v.tag != OBJECT) Py_DECREF(o);
    return v;
}
#define made(o) \
    ({ \
        PyObject *new_object = (PyObject *)(o); \
        new_object ? Object(new_object) : Failed; \
    })

static PyObject *box_rare(V v) {
    if (v.tag == BOOL) return Py_NewRef(v.bits ? Py_True : Py_False);
    if (v.tag == NP_BOOL) return Py_NewRef(numpy_bools[v.bits]);
    int kind = v.tag == NP_FLOAT ? F8 : v.tag == NP_INT ? I8 : v.tag >> 8;
    PyObject *o = scalar_types[kind]->tp_alloc(scalar_types[kind], 0);
    if (o) memcpy(o + 1, &v.bits, widths[kind]);
    return o;
}
// A new reference. With no room for even a number, there is no going on.
INLINE PyObject *box(V v) {
    if (v.tag & OBJECT) return Py_NewRef(object(v));
    if (v.tag == INT && (size_t)v.bits + 5 <= 261) return Py_NewRef(small_ints[v.bits + 5]);
    PyObject *o = v.tag == INT     ? PyLong_FromLong(v.bits)
                  : v.tag == FLOAT ? PyFloat_FromDouble(real(v))
                                   : box_rare(v);
    if (RARE(!o)) Py_FatalError("out of memory");
    return o;
}
static PyObject *boxed(V v) { return box(v); }

// A number's box is used again if nothing else has it.
INLINE void store(PyObject **slot, V v) {
    PyObject *old = *slot;
    if (old && Py_REFCNT(old) == 1) {
        if (v.tag == FLOAT ? PyFloat_CheckExact(old)
                           : v.tag == NP_FLOAT && Py_TYPE(old) == scalar_types[F8]) {
            ((PyFloatObject *)old)->ob_fval = real(v);
            return;
        }
        if (v.tag == INT && v.bits > 256 && v.bits < PyLong_BASE && PyLong_CheckExact(old)
            && IS_ONE_DIGIT(old) && SIGN(old) == 1) {
            DIGITS(old)[0] = v.bits;
            return;
        }
    }
    *slot = box(v);
    Py_XDECREF(old);
}

void store_in(PyObject **slot, V v) { store(slot, v); }

// Python gets to hear signals, to collect garbage and to let other threads run.
long until_pause;
int pause_for_python(void) {
    until_pause = 1 << 14;
    V nothing = take(PyObject_CallNoArgs(do_nothing));
    drop(nothing);
    return failed(nothing);
}
#define BY_PYTHON(result, ...) \
    ({ \
        V given[] = {__VA_ARGS__}; \
        PyObject *o[sizeof given / sizeof(V)]; \
        FOR(i, (long)(sizeof o / sizeof *o)) o[i] = boxed(given[i]); \
        until_pause -= 32; \
        __auto_type outcome = result; \
        FOR(i, (long)(sizeof o / sizeof *o)) Py_DECREF(o[i]); \
        outcome; \
    })

INLINE V whole_binary(int op, long a, long b) {
    long r = 1;
    switch (op) {
    case ADD: return __builtin_add_overflow(a, b, &r) ? Pass : Int(r);
    case SUB: return __builtin_sub_overflow(a, b, &r) ? Pass : Int(r);
    case MULT: return __builtin_mul_overflow(a, b, &r) ? Pass : Int(r);
    case DIV: return b && SMALL(Int(a)) && SMALL(Int(b)) ? Float((double)a / b) : Pass;
    case FLOORDIV: return b > 0 ? Int(a / b - (a % b < 0)) : Pass;
    case MOD: return b <= 0 ? Pass : a >= 0 && a < b ? Int(a) : Int(a % b + (a % b < 0) * b);
    case BITAND: return Int(a & b);
    case BITOR: return Int(a | b);
    case BITXOR: return Int(a ^ b);
    case LSHIFT: return b < 0 || b > 62 || __builtin_mul_overflow(a, 1L << b, &r) ? Pass : Int(r);
    case RSHIFT: return b < 0 || b > 63 ? Pass : Int(a >> b);
    case POW:
        if (b < 0 || b > 64) return Pass;
        while (b--)
            if (__builtin_mul_overflow(r, a, &r)) return Pass;
        return Int(r);
    }
    return Pass;
}

INLINE double real_binary(int op, double a, double b) {
    double r;
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MULT: return a * b;
    case DIV: return a / b;
    case MOD:
    case FLOORDIV:
        if (!(b > 0)) break;
        double rest = a >= 0 && a < b ? a : fmod(a, b);
        if (op == MOD) return rest < 0 ? rest + b : fabs(rest);
        r = (a - rest) / b - (rest < 0);
        return r == 0 ? copysign(0, a / b) : floor(r) + (r - floor(r) > 0.5);
    case POW:  // `pow` may round the other way than a product, but only close to a tie
        if (b == 2 && (r = a * a) > 1e-200 && r + 1.25 * fma(a, a, -r) == r) return r;
        return pow(a, b);
    }
    return NAN;
}

static int fits(int kind, long i) {
    return kind == I1   ? i == (int8_t)i
           : kind == U1 ? i == (uint8_t)i
           : kind == I2 ? i == (int16_t)i
                        : kind != I4 || i == (int32_t)i;
}

INLINE V number_binary(int op, V a, V b) {
    long tags = a.tag | b.tag;
    if (tags & FLOAT) {  // what is not finite may have to raise or to warn
        double r = real_binary(op, as_double(a), as_double(b));
        return isfinite(r) ? Real(tags & NP_FLOAT, r) : Pass;
    }
    if (a.tag & b.tag & BOOL) {
        if (op >= BITAND && op <= BITXOR) return Value(tags, whole_binary(op, a.bits, b.bits).bits);
        if (tags & NUMPY) return Pass;
    }
    V r = whole_binary(op, a.bits, b.bits);
    if (passed(r) || !(tags & NUMPY)) return r;
    if (tags & BOOL && op == POW) return Pass;
    if (tags >> 8 && a.tag != NP_INT && b.tag != NP_INT) {  // it stays narrow, as from NumPy 2
        int kind = tags >> 8;
        if (a.tag >> 8 && b.tag >> 8 && a.tag != b.tag) return Pass;
        if (op >= LSHIFT || !fits(kind, a.bits) || !fits(kind, b.bits)) return Pass;
        if (r.tag == INT) return fits(kind, r.bits) ? Value(NP_INT | kind << 8, r.bits) : Pass;
    }
    return Value(r.tag | NUMPY, r.bits);
}

static PyObject *power(PyObject *a, PyObject *b) { return PyNumber_Power(a, b, Py_None); }
static PyObject *power_in_place(PyObject *a, PyObject *b) {
    return PyNumber_InPlacePower(a, b, Py_None);
}
#define BOTH(name) {PyNumber_##name, PyNumber_InPlace##name}
static const binaryfunc operators[][2] = {BOTH(Add),
                                          BOTH(Subtract),
                                          BOTH(Multiply),
                                          BOTH(TrueDivide),
                                          BOTH(FloorDivide),
                                          BOTH(Remainder),
                                          {power, power_in_place},
                                          BOTH(And),
                                          BOTH(Or),
                                          BOTH(Xor),
                                          BOTH(Lshift),
                                          BOTH(Rshift),
                                          BOTH(MatrixMultiply)};

// By CPython's own routines. A result takes over the box of an operand that is done with.
#define COMPLEX(v) (((PyComplexObject *)object(v))->cval)
static V complex_binary(int how, V a, V b) {
    NEEDS((a.tag <= FLOAT || is_a(a, &PyComplex_Type))
          && (b.tag <= FLOAT || is_a(b, &PyComplex_Type)));
    Py_complex x = a.tag == OBJECT ? COMPLEX(a) : (Py_complex){as_double(a), 0}, r = {1, 0};
    Py_complex y = b.tag == OBJECT ? COMPLEX(b) : (Py_complex){as_double(b), 0};
    if (how >> 4 == POW) {
        NEEDS(b.tag == INT && b.bits > 0 && b.bits <= 100);
        for (long rest = b.bits; rest; rest >>= 1, x = _Py_c_prod(x, x))
            if (rest & 1) r = _Py_c_prod(r, x);
    } else {
        NEEDS(how >> 4 <= MULT || (how >> 4 == DIV && (y.real || y.imag)));
        r = (how >> 4 == ADD    ? _Py_c_sum
             : how >> 4 == SUB  ? _Py_c_diff
             : how >> 4 == MULT ? _Py_c_prod
                                : _Py_c_quot)(x, y);
    }
    NEEDS(isfinite(r.real) && isfinite(r.imag));
    V spare = how & OWN_A && a.tag == OBJECT ? a : how & OWN_B ? b : Unset;
    if (spare.tag != OBJECT || Py_REFCNT(object(spare)) > 1) return made(PyComplex_FromCComplex(r));
    COMPLEX(spare) = r;
    return keep(spare);
}
static __attribute__((noinline)) V other_binary(int how, V a, V b) {
    V r = Pass;
    if (is_a(a, array_type) || is_a(b, array_type)) r = array_binary(how, a, b);
    else if (is_a(a, &PyComplex_Type) || is_a(b, &PyComplex_Type)) r = complex_binary(how, a, b);
    else if (how >> 4 == ADD && how & OWN_A && is_a(a, &PyUnicode_Type) && is_a(b, &PyUnicode_Type)
             && a.bits != b.bits) {  // so that `text += more` does not copy all the text
        PyObject *text = object(a);
        PyUnicode_Append(&text, object(b));
        r = made(text), how &= ~OWN_A;
    } else if (a.tag == OBJECT) r = own_operator(how, a, b);
    if (passed(r)) r = take(BY_PYTHON(operators[how >> 4][!!(how & IN_PLACE)](o[0], o[1]), a, b));
    DROP_AB(how)
    return r;
}

V binary(int how, V a, V b) {
    V r = is_number(a) && is_number(b) ? number_binary(how >> 4, a, b) : Pass;
    return passed(r) ? other_binary(how, a, b) : r;
}

V unary(int op, V a, int own) {
    if (op == USUB && a.tag & FLOAT) return Real(a.tag, -real(a));
    if (op == USUB && !(a.tag & ~NUMPY) && a.bits != LONG_MIN) return Value(a.tag, -a.bits);
    unaryfunc how = op == USUB   ? PyNumber_Negative
                    : op == UADD ? PyNumber_Positive
                                 : PyNumber_Invert;
    V r = op == USUB && is_a(a, array_type) ? array_binary(MULT << 4, a, Int(-1)) : Pass;
    if (passed(r)) r = take(BY_PYTHON(how(o[0]), a));
    if (own) let_go(a);
    return r;
}

// These give 1 or 0, or UNSURE where only CPython can tell.
enum { UNSURE = -2 };
#define ORDERED(op, a, b) \
    (op == Py_EQ   ? a == b \
     : op == Py_LT ? a < b \
     : op == Py_GT ? a > b \
     : op == Py_NE ? a != b \
     : op == Py_LE ? a <= b \
                   : a >= b)
INLINE int number_test(int op, V a, V b) {
    if (!((a.tag | b.tag) & FLOAT)) return ORDERED(op, a.bits, b.bits);
    if (!(a.tag & FLOAT || SMALL(a)) || !(b.tag & FLOAT || SMALL(b))) return UNSURE;
    double x = as_double(a), y = as_double(b);
    return ORDERED(op, x, y);
}
INLINE int is_plain(V v) {  // it equals nothing of another type
    if (v.tag != OBJECT) return !(v.tag & NUMPY);
    PyTypeObject *type = Py_TYPE(object(v));
    return type == &PyUnicode_Type || type == &PyTuple_Type || type == &PyList_Type
           || object(v) == Py_None || type->tp_richcompare == PyBaseObject_Type.tp_richcompare;
}
INLINE int equal_texts(PyObject *a, PyObject *b) {
    long size = PyUnicode_GET_LENGTH(a);
    if (a == b || size != PyUnicode_GET_LENGTH(b)) return a == b;
    if (size && PyUnicode_READ_CHAR(a, 0) != PyUnicode_READ_CHAR(b, 0)) return 0;
    return !PyUnicode_Compare(a, b);
}
static int equal_objects(V a, V b, int depth);
// As a container compares its items: one object equals itself.
INLINE int equal_item(V a, PyObject *item, int depth) {
    if (a.tag == OBJECT && object(a) == item) return 1;
    V b = peek(item);
    return is_number(a) && is_number(b) ? number_test(Py_EQ, a, b) : equal_objects(a, b, depth);
}
static int equal_objects(V a, V b, int depth) {
    if (is_a(a, &PyTuple_Type) && is_a(b, &PyTuple_Type) && depth <= 8) goto items;
    if (!is_plain(a) || !is_plain(b) || depth > 8) return UNSURE;
    if (a.tag != b.tag || Py_TYPE(object(a)) != Py_TYPE(object(b))) return 0;
    if (a.bits == b.bits) return 1;
    if (PyUnicode_CheckExact(object(a))) return equal_texts(object(a), object(b));
    if (!is_listed(a)) return 0;
items:
    if (Py_SIZE(object(a)) != Py_SIZE(object(b))) return PyList_CheckExact(object(a)) ? 0 : UNSURE;
    PyObject **left = ITEMS(a), **right = ITEMS(b);
    FOR(i, Py_SIZE(object(a))) {
        int is_equal = left[i] == right[i] ? 1 : equal_item(peek(left[i]), right[i], depth + 1);
        if (is_equal != 1) return is_equal;
    }
    return 1;
}

static __attribute__((noinline)) V other_compare(int how, V a, V b) {
    int op = how >> 4, outcome = UNSURE;
    V r = Pass;
    if ((op == Py_EQ || op == Py_NE) && (a.tag | b.tag) & OBJECT) outcome = equal_objects(a, b, 0);
    if (outcome != UNSURE) r = Bool(outcome == (op == Py_EQ));
    else if (is_a(a, array_type)) r = array_compare(op, a, b);
    if (passed(r)) r = take(BY_PYTHON(PyObject_RichCompare(o[0], o[1], op), a, b));
    DROP_AB(how)
    return r;
}
V compare(int how, V a, V b) {
    int outcome = is_number(a) && is_number(b) ? number_test(how >> 4, a, b) : UNSURE;
    if (outcome == UNSURE) return other_compare(how, a, b);
    return Value(BOOL | ((a.tag | b.tag) & NUMPY), outcome);
}
int test_any(int how, V a, V b) {
    if ((how >> 4 == Py_EQ || how >> 4 == Py_NE) && is_a(a, &PyUnicode_Type)
        && is_a(b, &PyUnicode_Type)) {
        int is_equal = equal_texts(object(a), object(b));
        DROP_AB(how)
        return is_equal == (how >> 4 == Py_EQ);
    }
    int outcome = is_number(a) && is_number(b) ? number_test(how >> 4, a, b) : UNSURE;
    if (outcome != UNSURE) return outcome;
    V r = other_compare(how, a, b);
    return failed(r) ? -1 : truth(r, OWN_A);
}
int truth_of(V a, int own) {
    if (is_number(a)) return a.tag & FLOAT ? real(a) != 0 : a.bits != 0;
    int r = is_listed(a) ? Py_SIZE(object(a)) != 0 : PyObject_IsTrue(object(a));
    if (own) let_go(a);
    return r;
}
int is_same_object(V a, V b, int own) {
    DROP_AB(own)
    return a.tag == b.tag && a.bits == b.bits;
}
