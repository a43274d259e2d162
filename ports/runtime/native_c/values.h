// What the code of a `cpu-objects` port and its support code share.

#include <Python.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#define INLINE static inline __attribute__((always_inline))
#define RARE(test) __builtin_expect(!!(test), 0)
#pragma GCC visibility push(hidden)

// CPython's own macros write half of a count and then read all of it, which stalls the processor.
void destroy(PyObject *o);
#undef Py_INCREF
#undef Py_DECREF
#undef Py_NewRef
#define Py_INCREF(o) Py_NewRef(o)
#define Py_NewRef(o) count_up((PyObject *)(o))
#define Py_DECREF(o) count_down((PyObject *)(o))
INLINE PyObject *count_up(PyObject *o) {
    int32_t count = *(int32_t *)o;  // negative if it is immortal
    if (PY_MINOR_VERSION < 12 || count >= 0) o->ob_refcnt = (uint32_t)count + 1;
    return o;
}
INLINE void count_down(PyObject *o) {
    int32_t count = *(int32_t *)o;
    if ((PY_MINOR_VERSION < 12 || count > 0) && RARE(!(o->ob_refcnt = count - 1))) destroy(o);
}

// A value: a number without its box, or an object. FLOAT and NUMPY combine as results' types do.
// NumPy's narrow integers are NP_INT, with their kind in the second byte.
typedef struct {
    long tag, bits;
} V;
enum { INT, FLOAT, NUMPY, NP_INT = 2, NP_FLOAT, BOOL, NP_BOOL = 6, OBJECT = 8 };
enum { UNSET = 16, FAILED = 32, PASS = 64, METHOD = 128 | OBJECT };
// An operation's `own` says which of its operands' references it has to drop.
enum { OWN_A = 1, OWN_B = 2, OWN_C = 4, IN_PLACE = 8 };
enum { ADD, SUB, MULT, DIV, FLOORDIV, MOD, POW, BITAND, BITOR, BITXOR, LSHIFT, RSHIFT, MATMULT };
enum { UADD, USUB, INVERT };
// A test gives 1 or 0, or UNSURE where only CPython can tell. A key is one value if its `count` is
// ONE, or else the items of a tuple that need not be made.
enum { UNSURE = -2, ONE = -1 };

typedef V (*Function)(PyObject *function, V *args, int count);
// What a call called last. `first` is the object that a library's function is bound to.
typedef struct {
    char *key;
    Function run;
    PyObject *first;
    int changes;
    struct Target *uneven;
} Site;
// An attribute's or a global's name, with where it was last found: for eight classes, and in dicts.
typedef struct {
    long version, field_version;
    PyObject *found;
    int index;
    char kind, is_settable, is_method;
} Way;
typedef struct {
    PyObject *text;
    uint32_t layout, offset;
    Way ways[8], of_class;
    Site getter;
} Name;
typedef struct {
    int kind;
    long at, stop, step;
    V over;
    PyObject ***items, **tuple_items;
} Loop;
typedef struct {
    int phase;
    V total;
    double lost;
} Sum;
enum { WHOLE, COMPENSATED, PLAIN };
enum { COUNTING, LISTED, INDEXED, ITERATED, KEYED, VALUED, PAIRED };
enum { DEEPEST = 400 };  // calls; the interpreter takes those beyond, since it needs no C stack

#define Value(tag, bits) ((V){tag, bits})
#define Int(i) Value(INT, i)
#define Bool(test) Value(BOOL, !!(test))
#define Object(o) Value(OBJECT, (long)(o))
#define None Object(Py_None)
#define Unset Value(UNSET, 0)
#define Failed Value(FAILED, 0)
#define Pass Value(PASS, 0)
#define object(v) ((PyObject *)(v).bits)
#define failed(v) RARE((v).tag == FAILED)
#define GLOBALS (((PyFunctionObject *)function)->func_globals)
#define CLOSURE(at) Object(PyTuple_GET_ITEM(((PyFunctionObject *)function)->func_closure, at))
#define LOOP(name) \
    Loop name; \
    name.over = Unset
typedef union {
    long bits;
    double real;
} Word;
INLINE V Real(long tag, double x) { return Value(tag, ((Word){.real = x}).bits); }
INLINE double real(V v) { return ((Word){v.bits}).real; }
INLINE double as_double(V v) { return v.tag & FLOAT ? real(v) : (double)v.bits; }
#define Float(x) Real(FLOAT, x)

#define VERSION PY_MINOR_VERSION
#define passed(v) ((v).tag == PASS)
#define is_number(v) (!((v).tag & 0xf8))
#define is_whole(v) (!((v).tag & 0xfd))
#define is_a(v, type) ((v).tag == OBJECT && Py_TYPE(object(v)) == (type))
#define is_listed(v) (is_a(v, &PyList_Type) || is_a(v, &PyTuple_Type))
#define ITEMS(v) PySequence_Fast_ITEMS(object(v))
#define FOR(i, count) for (long i = 0; i < (count); i++)

void release(V v), drop_each(V *items, long own), store_in(PyObject **slot, V v);
INLINE V keep(V v) {
    if (v.tag & OBJECT) Py_INCREF(object(v));
    return v;
}
INLINE void let_go(V v) {
    if (v.tag & OBJECT) Py_DECREF(object(v));
}
#define drop let_go
#define assign(variable, value) \
    { \
        V old = variable; \
        variable = value; \
        drop(old); \
    }

extern V K[];
extern Name N[];
extern Site S[];
extern PyObject *CODES[];  // of the compiled functions that have been met
extern long until_pause, where;  // the number of a function and a line, for a frame
extern int depth;
int pause_for_python(void);
#define must_stop() (RARE(--until_pause < 0) && pause_for_python())

// What a guess calls. None runs the program's code, and each result is borrowed.
V peek_rare(PyObject *o), lent_binary(int op, V a, V b), lent_call(PyObject *f, V *args, int count);
V lent_global(PyObject *function, Name *name), lent_getter(PyObject *o, Name *name);
V lent_attribute(PyObject *o, Name *name, int is_called), lent_named(PyObject *o, Name *name);
V lent_item(PyObject *o, V key, int wants_row);
V lent_at(PyObject *o, V *key, int count), lent_entry(PyObject *o, V *key, int count);
int lent_test(int op, V a, V b), lent_truth(V a), is_same(V a, V b);
int lent_contains(PyObject *o, V *key, int count), lent_has_key(PyObject *o, V *key, int count);
int stored_attribute(PyObject *o, Name *name, V value);
int stored_item(PyObject *o, V *key, int count, V value);
long lent_length(PyObject *o);

V binary(int how, V a, V b), unary(int op, V a, int own), compare(int how, V a, V b);
int test_any(int how, V a, V b), truth_of(V a, int own), contains(V in, V *key, int count, int own);
int is_same_object(V a, V b, int own);
V get_at(V a, V *key, int count, int own), get_attribute(V a, Name *name, int own);
int set_at(V a, V *key, int count, V value, int own);
int set_attribute(V a, Name *name, V value, int own);
int delete_item(V a, V key, int own), delete_attribute(V a, Name *name, int own);
V get_global(PyObject *function, Name *name), peek_global(PyObject *function, Name *name);
int set_global(PyObject *function, Name *name, V value, int own);
int delete_global(PyObject *function, Name *name), unbound(Name *name);
V super_method(V class, V self, Name *name);
V undefined(Name *name), other_method(V a, Name *name);
V call_anew(Site *site, V callee, V *args, int count, PyObject *keywords);
int begin_view(Loop *loop, V a, Name *name, int kind, int own);
V make_tuple(V *items, int count, long own), make_list(V *items, int count, long own);
V make_set(V *items, int count, long own), make_dict(V *items, int count, long own);
V make_slice(V *items, int count, long own), make_cell(V value), read_cell(V cell, Name *name);
V make_function(PyObject *function, V code, V closure, V defaults, int own);
V make_iterator(V a, int own);
void write_cell(V cell, V value);
int list_add(V list, V item, int own), set_add(V set, V item, int own);
int unpack_other(V a, V *parts, int count, int own), begin_other(Loop *loop, V over, int own);
int begin_steps(Loop *loop, V *args, int count, long own), sum_other(Sum *sum, V item, int own);
V next_other(Loop *loop), sum_of(Sum *sum);
void catch_error(V *error, V *outer), end_handling(V *error, V *outer), raise_again(V error);
void trace_back(PyObject *function, int line), fail_in_generator(void);
int is_caught_by(V error, V kind, int own);

#define SMALL(v) ((unsigned long)(v).bits + (1L << 53) <= 1L << 54)
#define ORDERED(op, a, b) \
    (op == Py_EQ   ? a == b \
     : op == Py_LT ? a < b \
     : op == Py_GT ? a > b \
     : op == Py_NE ? a != b \
     : op == Py_LE ? a <= b \
                   : a >= b)
INLINE int truth(V a, int own) {
    if (a.tag == BOOL || a.tag == INT) return a.bits != 0;
    return a.tag == OBJECT && object(a) == Py_None && !own ? 0 : truth_of(a, own);
}
