// The operations of a guess: see `ports/native/guesses.py`. None runs any of the program's code, or
// counts a reference. Each jumps to `slow` if it is not sure. `as` makes a value of what is found:
// `peek` takes a number out of its box, and `Object` leaves it there.

#define SURE(test) ({ if (RARE(!(test))) goto slow; })
#define TRIED(call) ({ V r = call; SURE(!passed(r)); r; })
#define KNOWN(call) ({ long r = call; SURE(r != UNSURE); r; })
#define OWNER(x) ({ V v = x; SURE(v.tag == OBJECT); object(v); })
#define FILLED(x) ({ V v = x; SURE(v.tag != UNSET); v; })
#define CELL(cell, as) ({ PyObject *o = PyCell_GET(object(cell)); SURE(o); as(o); })
#define FOUND(place, as, otherwise) \
    ({ PyObject **slot = place; RARE(!slot) ? TRIED(otherwise) : as(*slot); })
#define GLOBAL(name, as) FOUND(hinted(GLOBALS, name), as, lent_global(function, name))
#define MEMBER(x, name, as) ({ \
    PyObject *o = OWNER(x); \
    FOUND(PyModule_CheckExact(o) ? hinted(*(PyObject **)(o + 1), name) : NULL, as, \
          lent_attribute(o, name, 0)); })
#define ATTRIBUTE(x, name, as) \
    ({ PyObject *o = OWNER(x); FOUND(field_slot(o, name, 1), as, lent_attribute(o, name, 0)); })
#define ENTRY_NAMED(x, name, as) ({ \
    PyObject *o = OWNER(x); \
    FOUND(PyDict_CheckExact(o) ? hinted(o, name) : NULL, as, lent_named(o, name)); })
// A key comes first, since the row that an array lends lasts only until the next one.
#define ITEM(y, x, as, wants_row) ({ \
    V key = y; \
    PyObject *o = OWNER(x); \
    FOUND(item_slot(o, key, 1), as, lent_item(o, key, wants_row)); })
#define KEYED_BY(function, x, count, ...) \
    ({ V key[] = {__VA_ARGS__}; function(OWNER(x), key, count); })
#define LENGTH(x) ({ \
    PyObject *o = OWNER(x); \
    Int(RARE(!PyList_CheckExact(o)) ? KNOWN(lent_length(o)) : Py_SIZE(o)); })

// A NaN is left to CPython, which gives it a box and so an identity.
#define ARITHMETIC(op, x, y) ({ \
    V a = x, b = y, c = Int(0); \
    if (op != DIV && op != POW && !(a.tag | b.tag)) { \
        if (op <= MULT) \
            SURE(!(op == ADD   ? __builtin_add_overflow(a.bits, b.bits, &c.bits) \
                   : op == SUB ? __builtin_sub_overflow(a.bits, b.bits, &c.bits) \
                               : __builtin_mul_overflow(a.bits, b.bits, &c.bits))); \
        else if (op >= BITAND && op <= BITXOR) \
            c.bits = op == BITAND ? a.bits & b.bits \
                     : op == BITOR ? a.bits | b.bits : a.bits ^ b.bits; \
        else if (op > MOD || RARE((size_t)(a.bits | b.bits) >> 32 || !b.bits)) \
            c = TRIED(lent_binary(op, a, b)); \
        else c.bits = op == MOD ? (uint32_t)a.bits % (uint32_t)b.bits \
                                : (uint32_t)a.bits / (uint32_t)b.bits; \
    } else if (op <= DIV && !RARE((a.tag | b.tag) != FLOAT)) { \
        double p = as_double(a), q = as_double(b); \
        c = Float(op == ADD ? p + q : op == SUB ? p - q : op == MULT ? p * q : p / q); \
        SURE(!isnan(real(c)) && (op != DIV || q)); \
    } else c = TRIED(lent_binary(op, a, b)); \
    c; })
#define NEGATED(x) ({ \
    V a = x; \
    SURE(a.tag <= NP_FLOAT && (a.tag & FLOAT || a.bits != LONG_MIN)); \
    Value(a.tag, a.tag & FLOAT ? a.bits ^ LONG_MIN : -a.bits); })
#define ABSOLUTE(x) ({ V b = x; SURE(b.tag <= NP_FLOAT); b.bits < 0 ? NEGATED(b) : b; })
#define ORDER(op, a, b) \
    (!(a.tag | b.tag) ? ORDERED(op, a.bits, b.bits) \
     : op != Py_EQ && op != Py_NE && a.tag & FLOAT \
             && (b.tag & FLOAT || (__builtin_constant_p(b.tag) && !b.tag && SMALL(b))) \
         ? ORDERED(op, real(a), as_double(b)) \
         : KNOWN(lent_test(op, a, b)))
#define TEST(op, x, y) ({ V a = x, b = y; ORDER(op, a, b); })
#define COMPARED(op, x, y) \
    ({ V a = x, b = y; Value(BOOL | ((a.tag | b.tag) & NUMPY), ORDER(op, a, b)); })
#define EXTREME(op, x, y) ({ V b = x, a = y; ORDER(op, a, b) ? a : b; })
#define IS_TEXT(x, text) ({ \
    V a = x; \
    RARE(!is_a(a, &PyUnicode_Type)) ? KNOWN(lent_test(Py_EQ, settled(a), text)) \
                                    : equal_texts(object(a), object(text)); })
#define IS_NONE(x) ({ V a = x; a.tag == OBJECT && object(a) == Py_None; })
#define TRUTH(x) ({ \
    V a = x; \
    !(a.tag & (OBJECT | FLOAT))                         ? a.bits != 0 \
    : a.tag == OBJECT && object(a) == Py_True           ? 1 \
    : a.tag == OBJECT && (object(a) == Py_False || object(a) == Py_None) \
        ? 0 \
        : KNOWN(lent_truth(a)); })

// The function that `callee` gives, if it is the one of that number.
#define INLINED(callee, number) ({ \
    PyObject *f = OWNER(callee); \
    SURE(PyFunction_Check(f) && PyFunction_GET_CODE(f) == CODES[number]); \
    f; })
#define METHOD_FOR(x, name) ({ PyObject *m = usual_method(OWNER(x), name); SURE(m); Object(m); })

// These end a guess, since the value that they replace may run code as it goes.
#define SET_ATTRIBUTE(x, name, value) ({ \
    PyObject *o = OWNER(x), **slot = field_slot(o, name, 0); \
    if (RARE(!slot)) KNOWN(stored_attribute(o, name, value)); \
    else store_in(slot, value); })
#define SET_ITEM(y, x, value) ({ \
    V key = y; \
    PyObject *o = OWNER(x), **slot = item_slot(o, key, 0); \
    if (RARE(!slot)) KNOWN(stored_item(o, (V[]){key}, ONE, value)); \
    else store_in(slot, value); })
#define SET_GLOBAL(name, value) ({ \
    PyObject **slot = hinted(GLOBALS, name); \
    SURE(slot && (value.tag != OBJECT || is_tracked(GLOBALS))); \
    store_in(slot, value); })
