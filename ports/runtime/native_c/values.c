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
static PyTypeObject *array_type, *scalar_types[KINDS], *default_dict, *counter_type, *deque_type,
    *part_type;
static PyObject *small_ints[262], *numpy_bools[2], *no_items, *do_nothing;
static const int widths[] = {8, 8, 1, 1, 1, 2, 4, 8};
static V array_element(V a, V *key, int count), array_row(V a, long at, int may_lend);
static V array_item(V a, V *key, int count), array_binary(int how, V a, V b);
static V array_rows(V a, V key), array_compare(int op, V a, V b), next_row(Loop *loop),
    read_element(int kind, char *at);
static PyObject *in_frame(PyObject *(*run)(void *), void *details);
static V invoke(PyObject *callee, V *args, int count, PyObject *keywords);
static V own_operator(int how, V a, V b), apply_to(V callee, V *args, int count, long own);
static int array_store(V a, V *key, int count, V value), is_kept(PyObject *array);

void release(V v) { let_go(v); }
void drop_each(V *items, long own) {
    for (; own; own &= own - 1) let_go(items[__builtin_ctzl(own)]);
}

V peek_rare(PyObject *o) {
    int overflow;
    if (Py_TYPE(o) == &PyBool_Type) return Bool(o == Py_True);
    if (o == Py_None || Py_TYPE(o) == array_type) return Object(o);
    if (PyLong_CheckExact(o)) {
        long i = PyLong_AsLongAndOverflow(o, &overflow);
        return overflow ? Object(o) : Int(i);
    }
    if (PyFloat_CheckExact(o) && !isnan(PyFloat_AS_DOUBLE(o))) return Float(PyFloat_AS_DOUBLE(o));
    FOR(kind, REFERENCES)
        if (Py_TYPE(o) == scalar_types[kind]) {
            V v = read_element(kind, (char *)(o + 1));
            return kind == F8 && isnan(real(v)) ? Object(o) : v;
        }
    return Object(o);
}

static V take(PyObject *o) {
    if (!o) return Failed;
    V v = peek(o);
    if (v.tag != OBJECT) Py_DECREF(o);
    return v;
}
// For what may have taken long.
static V heard(PyObject *o) {
    if (o && PyErr_CheckSignals()) Py_CLEAR(o);
    return take(o);
}
#define made(o) \
    ({ \
        PyObject *new_object = (PyObject *)(o); \
        new_object ? Object(new_object) : Failed; \
    })

static PyObject *box_rare(V v) {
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
    if (v.tag == BOOL) return Py_NewRef(v.bits ? Py_True : Py_False);
    PyObject *o = v.tag == INT     ? PyLong_FromLong(v.bits)
                  : v.tag == FLOAT ? PyFloat_FromDouble(real(v))
                                   : box_rare(v);
    if (RARE(!o)) Py_FatalError("out of memory");
    return o;
}
static PyObject *boxed(V v) { return box(v); }

// A number's box is used again if nothing else has it.
INLINE int refilled(PyObject *old, V v) {
    if (!old || Py_REFCNT(old) != 1) return 0;
    if (v.tag == FLOAT ? PyFloat_CheckExact(old)
                       : v.tag == NP_FLOAT && Py_TYPE(old) == scalar_types[F8])
        return ((PyFloatObject *)old)->ob_fval = real(v), 1;
    int is_fit = v.tag == INT && v.bits > 256 && v.bits < PyLong_BASE && PyLong_CheckExact(old)
                 && IS_ONE_DIGIT(old) && SIGN(old) == 1;
    return is_fit ? DIGITS(old)[0] = v.bits, 1 : 0;
}
void store_in(PyObject **slot, V v) {
    PyObject *old = *slot;
    if (refilled(old, v)) return;
    *slot = box(v);
    Py_XDECREF(old);
}

// Python gets to hear signals, to collect garbage and to let other threads run.
long until_pause, where;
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
    if (tags & FLOAT) {  // what is not finite, or is tiny, may have to raise or to warn
        double x = as_double(a), y = as_double(b), r = real_binary(op, x, y);
        if (isnormal(r)) return Real(tags & NP_FLOAT, r);
        int is_tiny = op == MULT || op == DIV || op == POW || (op == FLOORDIV && !isnormal(x / y));
        NEEDS(isfinite(r) && !(tags & NUMPY && is_tiny && x && y));
        return Real(tags & NP_FLOAT, r);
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
static const binaryfunc operators[][2] = {
    BOTH(Add), BOTH(Subtract), BOTH(Multiply), BOTH(TrueDivide), BOTH(FloorDivide), BOTH(Remainder),
    {power, power_in_place}, BOTH(And), BOTH(Or), BOTH(Xor), BOTH(Lshift), BOTH(Rshift),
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
static PyObject *operate(void *details) {
    void **parts = details;
    return ((binaryfunc)parts[0])(parts[1], parts[2]);
}
// Only NumPy's operators warn.
static V by_operator(binaryfunc how, V a, V b) {
    int may_warn = (a.tag | b.tag) & NUMPY || is_a(a, array_type) || is_a(b, array_type);
    return heard(BY_PYTHON(
        may_warn ? in_frame(operate, (void *[]){how, o[0], o[1]}) : how(o[0], o[1]), a, b));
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
    if (passed(r)) r = by_operator(operators[how >> 4][!!(how & IN_PLACE)], a, b);
    DROP_AB(how)
    return r;
}

V lent_binary(int op, V a, V b) {
    return is_number(a) && is_number(b) ? number_binary(op, a, b) : Pass;
}
V binary(int how, V a, V b) {
    V r = lent_binary(how >> 4, a, b);
    return passed(r) ? other_binary(how, a, b) : r;
}
#define add(a, b, own) binary(ADD << 4 | (own), a, b)
#define multiply(a, b) binary(MULT << 4, a, b)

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
static int equal_objects(V a, V b, int depth);
// As a container compares its items: one object equals itself.
INLINE int equal_item(V a, PyObject *item, int depth) {
    if (a.tag == OBJECT && object(a) == item) return 1;
    V b = peek(item);
    return is_number(a) && is_number(b) ? number_test(Py_EQ, a, b) : equal_objects(a, b, depth);
}
INLINE int equal_items(PyObject *a, PyObject *b, int depth) {
    if (Py_SIZE(a) != Py_SIZE(b)) return PyList_CheckExact(a) ? 0 : UNSURE;
    PyObject **left = PySequence_Fast_ITEMS(a), **right = PySequence_Fast_ITEMS(b);
    FOR(i, Py_SIZE(a)) {
        int is_equal = left[i] == right[i] ? 1 : equal_item(peek(left[i]), right[i], depth + 1);
        if (is_equal != 1) return is_equal;
    }
    return 1;
}
static int equal_objects(V a, V b, int depth) {
    if (!is_plain(a) || !is_plain(b) || depth > 8) return UNSURE;
    if (a.tag != b.tag || Py_TYPE(object(a)) != Py_TYPE(object(b))) return 0;
    if (a.bits == b.bits) return 1;
    if (PyUnicode_CheckExact(object(a))) return equal_texts(object(a), object(b));
    return is_listed(a) ? equal_items(object(a), object(b), depth) : 0;
}

// Tuples go by their first items that differ. NumPy's numbers would give its own kind of truth.
static int order_objects(int op, V a, V b) {
    if (is_a(a, &PyUnicode_Type) && is_a(b, &PyUnicode_Type))
        return ORDERED(op, PyUnicode_Compare(object(a), object(b)), 0);
    if (!is_listed(a) || !is_a(b, Py_TYPE(object(a)))) return UNSURE;
    long size = Py_SIZE(object(a)), other_size = Py_SIZE(object(b));
    FOR(i, Py_MIN(size, other_size)) {
        V left = peek(ITEMS(a)[i]), right = peek(ITEMS(b)[i]);
        if (left.tag == FLOAT && right.tag == FLOAT && real(left) != real(right))
            return ORDERED(op, real(left), real(right));
        int is_equal = equal_item(left, ITEMS(b)[i], 0);
        if (is_equal == UNSURE || (!is_equal && (left.tag | right.tag) & NUMPY)) return UNSURE;
        if (!is_equal) return lent_test(op, left, right);
    }
    return ORDERED(op, size, other_size);
}
int lent_test(int op, V a, V b) {
    if (is_number(a) && is_number(b)) return number_test(op, a, b);
    if (op != Py_EQ && op != Py_NE) return order_objects(op, a, b);
    int are_texts = is_a(a, &PyUnicode_Type) && is_a(b, &PyUnicode_Type);
    int is_equal = are_texts ? equal_texts(object(a), object(b)) : equal_objects(a, b, 0);
    return is_equal == UNSURE ? UNSURE : is_equal == (op == Py_EQ);
}
V compare(int how, V a, V b) {
    int op = how >> 4, outcome = lent_test(op, a, b);
    V r = outcome != UNSURE     ? Value(BOOL | ((a.tag | b.tag) & NUMPY), outcome)
          : is_a(a, array_type) ? array_compare(op, a, b)
                                : Pass;
    if (passed(r)) r = heard(BY_PYTHON(PyObject_RichCompare(o[0], o[1], op), a, b));
    DROP_AB(how)
    return r;
}
int test_any(int how, V a, V b) {
    if (!(a.tag | b.tag)) return ORDERED(how >> 4, a.bits, b.bits);
    V r = compare(how, a, b);
    return failed(r) ? -1 : truth(r, OWN_A);
}
int lent_truth(V a) {
    a = settled(a);
    if (is_number(a)) return a.tag & FLOAT ? real(a) != 0 : a.bits != 0;
    PyTypeObject *type = Py_TYPE(object(a));
    long size = type == array_type ? UNSURE : lent_length(object(a));
    if (size != UNSURE) return size != 0;
    int has_say = (type->tp_as_number && type->tp_as_number->nb_bool)
                  || (type->tp_as_mapping && type->tp_as_mapping->mp_length)
                  || (type->tp_as_sequence && type->tp_as_sequence->sq_length);
    return has_say ? UNSURE : 1;
}
int truth_of(V a, int own) {
    int r = is_number(a) ? lent_truth(a) : PyObject_IsTrue(object(a));
    if (own) let_go(a);
    return r;
}
// Equal numbers may have been one object or two, unless CPython has only one of that value.
int is_same(V a, V b) {
    if (a.tag != b.tag || a.bits != b.bits) return 0;
    return a.tag & (OBJECT | BOOL) || (a.tag == INT && (size_t)a.bits + 5 <= 261) ? 1 : UNSURE;
}
int is_same_object(V a, V b, int own) {
    DROP_AB(own)
    if (is_same(a, b) != UNSURE) return is_same(a, b);
    PyErr_SetString(PyExc_SystemError, "the port cannot tell `is` of equal numbers: use ==");
    return -1;
}
