// Elements, views, and arithmetic on small arrays.

// The public layouts of NumPy 1 and 2, as far as they agree.
typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar;
    char kind, type, order;
} Dtype;
typedef struct {
    PyObject_HEAD
    char *data;
    int rank;
    long *shape, *steps;
    PyObject *base;
    Dtype *dtype;
    int flags;
    void *weak_references, *buffer_details;
} Array;
typedef void (*Inner)(char **args, const long *count, const long *steps, void *data);
typedef struct {
    PyObject_HEAD
    int inputs, outputs, all, identity;
    Inner *loops;
    void **data;
    int count, unused;
    const char *name, *types;
} Ufunc;
enum { CONTIGUOUS = 1, ALIGNED = 0x100, WRITEABLE = 0x400, NEW_VECTOR = 0x507 };
enum { MOST_AXES = 8, MOST_ELEMENTS = 4096 };
static const char type_numbers[] = {12, 7, 0};
static void **numpy_api, *dot_routine;
static PyObject *array_text, *word_type, *is_one_element;
static Dtype *dtypes[B1 + 1];
static Ufunc *arithmetic[DIV + 1], *square;
#define ARRAY(v) ((Array *)object(v))

INLINE int kind_of(Array *array) {  // -1 for any other
    if (array->dtype->order != '>' && array->flags & ALIGNED)
        FOR(kind, KINDS)
            if (array->dtype->scalar == scalar_types[kind]) return kind;
    return -1;
}
static V read_element(int kind, char *at) {
    switch (kind) {
    case F8: return Value(NP_FLOAT, *(long *)at);
    case I8: return Value(NP_INT, *(long *)at);
    case B1: return Value(NP_BOOL, *at != 0);
    case REFERENCES: return peek(*(PyObject **)at ?: Py_None);
    }
    long i = kind == I1   ? *(int8_t *)at
             : kind == U1 ? *(uint8_t *)at
             : kind == I2 ? *(int16_t *)at
                          : *(int32_t *)at;
    return Value(NP_INT | kind << 8, i);
}
static int write_element(int kind, char *at, V v) {
    if (kind == REFERENCES && !is_a(v, array_type)) store_in((PyObject **)at, v);
    else if (kind == F8 && is_number(v)) *(double *)at = as_double(v);
    else if (kind == B1 && is_number(v)) *at = truth(v, 0);
    else if (kind == I8 && is_number(v) && !(v.tag & FLOAT)) *(long *)at = v.bits;
    else if (kind >= I1 && kind <= I4 && is_whole(Value(v.tag & ~BOOL, 0)) && fits(kind, v.bits))
        memcpy(at, &v.bits, widths[kind]);
    else return UNSURE;
    return 0;
}
static V new_array(Dtype *dtype, int rank, long *shape, long *steps, char *data, int flags) {
    PyObject *(*make)(PyTypeObject *, PyObject *, int, long *, long *, void *, int, PyObject *) =
        numpy_api[94];
    return made(make(array_type, Py_NewRef(dtype), rank, shape, steps, data, flags, NULL));
}
// Short vectors that this code drops are kept for its next ones.
static Array *spare_vectors[B1 + 1][64][4];
static int is_kept(PyObject *o) {
    Array *array = (Array *)o;
    int kind = array->rank == 1 && array->flags == NEW_VECTOR ? kind_of(array) : -1;
    if (kind < 0 || kind > B1 || array->dtype != dtypes[kind] || *array->shape >= 64) return 0;
    if (array->base || array->weak_references || array->buffer_details) return 0;
    FOR(i, *array->steps == widths[kind] ? 4 : 0)
        if (!spare_vectors[kind][*array->shape][i])
            return spare_vectors[kind][*array->shape][i] = array, 1;
    return 0;
}
static V empty_array(int kind, int rank, long *shape) {
    FOR(i, rank == 1 && *shape < 64 ? 4 : 0) {
        PyObject *spare = (PyObject *)spare_vectors[kind][*shape][i];
        spare_vectors[kind][*shape][i] = NULL;
        if (spare) return spare->ob_refcnt = 1, Object(spare);
    }
    return new_array(dtypes[kind], rank, shape, NULL, NULL, 0);
}

// What integers and slices select.
typedef struct {
    char *data;
    int rank;
    long shape[MOST_AXES], steps[MOST_AXES];
} Part;
INLINE int select_part(Array *array, V *key, int count, Part *part) {
    V parts[MOST_AXES];
    if (count == ONE && is_a(*key, &PyTuple_Type) && Py_SIZE(object(*key)) <= MOST_AXES) {
        count = Py_SIZE(object(*key));
        FOR(i, count) parts[i] = peek(PyTuple_GET_ITEM(object(*key), i));
        key = parts;
    } else if (count == ONE) count = 1;
    if (!count || count > array->rank || array->rank > MOST_AXES) return 0;
    part->data = array->data, part->rank = 0;
    FOR(i, array->rank) {
        long size = array->shape[i], start = 0, stop, step = 1;
        if (i < count && is_whole(key[i])) {
            start = key[i].bits < 0 ? key[i].bits + size : key[i].bits;
            if ((size_t)start >= (size_t)size) return 0;
        } else {
            if (i < count) {
                if (!is_a(key[i], &PySlice_Type)) return 0;
                FOR(j, 3) {  // any other bound may run code
                    PyObject *bound = ((PyObject **)(object(key[i]) + 1))[j];
                    if (bound != Py_None && !is_number(peek(bound))) return 0;
                }
                if (PySlice_Unpack(object(key[i]), &start, &stop, &step)) return PyErr_Clear(), 0;
                if ((size = PySlice_AdjustIndices(size, &start, &stop, step)) < 2) return 0;
            }
            part->shape[part->rank] = size, part->steps[part->rank++] = step * array->steps[i];
        }
        part->data += start * array->steps[i];
    }
    return 1;
}
INLINE char *element_at(Array *array, V *key, int count) {
    char *at = array->data;
    if (array->rank != (count = abs(count))) return NULL;
    FOR(i, count) {
        long size = array->shape[i], index = key[i].bits + (key[i].bits < 0 ? size : 0);
        if (!is_whole(key[i]) || (size_t)index >= (size_t)size) return NULL;
        at += index * array->steps[i];
    }
    return at;
}
INLINE V array_element(V a, V *key, int count) {
    char *at = element_at(ARRAY(a), key, count);
    int kind = at ? kind_of(ARRAY(a)) : -1;
    return kind < 0     ? Pass
           : kind <= I8 ? Value(NP_FLOAT - kind, *(long *)at)
                        : read_element(kind, at);
}
// The row that it lends is no real object, and only good for an item or a length.
static V array_row(V a, long at, int may_lend) {
    static Array row;
    Array *array = ARRAY(a);
    if (array->rank < 2 || !may_lend) return array_element(a, &Int(at), 1);
    NEEDS((size_t)(at += at < 0 ? *array->shape : 0) < (size_t)*array->shape);
    row = (Array){array->ob_base, array->data + at * *array->steps, array->rank - 1,
                  array->shape + 1, array->steps + 1, NULL, array->dtype, array->flags};
    return Object(&row);
}
static V array_item(V a, V *key, int count) {
    Array *array = ARRAY(a);
    Part part;
    int kind = kind_of(array), (*set_base)(PyObject *, PyObject *) = numpy_api[282];
    NEEDS(kind >= 0 && select_part(array, key, count, &part));
    if (!part.rank) return keep(read_element(kind, part.data));
    NEEDS(array->flags >= 0);  // or a write to it would warn
    V view = new_array(array->dtype, part.rank, part.shape, part.steps, part.data,
                       array->flags & WRITEABLE);
    if (!failed(view) && set_base(object(view), Py_NewRef(array))) assign(view, Failed)
    return view;
}
static int array_store(V a, V *key, int count, V value) {
    Array *array = ARRAY(a);
    Part part;
    int kind = kind_of(array);
    if (kind < 0 || array->flags < 0 || !(array->flags & WRITEABLE)) return UNSURE;
    char *at = element_at(array, key, count);
    if (at) return write_element(kind, at, value);
    if (!select_part(array, key, count, &part)) return UNSURE;
    if (!part.rank) return write_element(kind, part.data, value);
    if (part.rank > 1 || kind > I8 || part.shape[0] > 64 || !is_a(value, array_type)) return UNSURE;
    Array *from = ARRAY(value);
    if (kind_of(from) != kind || from->rank != 1 || from->shape[0] != part.shape[0]) return UNSURE;
    long copy[64];
    FOR(i, part.shape[0]) copy[i] = *(long *)(from->data + i * from->steps[0]);
    FOR(i, part.shape[0]) *(long *)(part.data + i * part.steps[0]) = copy[i];
    return 0;
}
static int has_rows(V a) { return is_a(a, array_type) && ARRAY(a)->rank; }
static V next_row(Loop *loop) {
    Array *array = ARRAY(loop->over);
    return array->rank && loop->at < array->shape[0] ? get_item(loop->over, Int(loop->at++), 0)
                                                     : Unset;
}

// A number, or a small array that one step goes through, as an operand of NumPy's own inner loops.
typedef struct {
    int kind;
    long count, step;
    char *data;
    Array *array;
    long room[16];
} Operand;
static int as_operand(V v, Operand *it) {
    if (is_number(v)) {
        it->kind = v.tag & FLOAT ? F8 : I8, it->count = 1, it->step = 0, it->array = NULL;
        it->room[0] = v.bits, it->data = (char *)it->room;
        return v.tag <= NP_FLOAT;
    }
    if (!is_a(v, array_type)) return 0;
    Array *array = it->array = ARRAY(v);
    it->kind = kind_of(array), it->count = 1, it->data = array->data;
    FOR(i, array->rank) it->count *= array->shape[i];
    if (it->kind < 0 || it->kind > B1 || !array->rank || !it->count || it->count > MOST_ELEMENTS)
        return 0;
    it->step = array->rank == 1 ? array->steps[0] : widths[it->kind];
    return it->step > 0 && (array->rank == 1 || array->flags & CONTIGUOUS);
}
static int to_reals(Operand *it) {
    if (it->kind == F8) return 1;
    if (it->kind != I8 || it->count > 16) return 0;
    FOR(i, it->count) it->room[i] = Float((double)*(long *)(it->data + i * it->step)).bits;
    it->kind = F8, it->data = (char *)it->room, it->step = it->array ? 8 : 0;
    return 1;
}
// The first loop for inputs of that kind.
static int loop_for(Ufunc *ufunc, int kind, int *result) {
    FOR(i, ufunc->count) {
        const char *types = ufunc->types + i * ufunc->all;
        if (types[0] == type_numbers[kind] && types[ufunc->inputs - 1] == types[0])
            FOR(k, B1 + 1)
                if (types[ufunc->inputs] == type_numbers[k] && ufunc->loops[i])
                    return *result = k, i;
    }
    return -1;
}
// Or else NumPy may have to warn. An underflow may be an older one, so the note of it is cleared.
#define has_underflown() (fetestexcept(FE_UNDERFLOW) && !feclearexcept(FE_UNDERFLOW))
static int are_usual(double *x, long count) {
    int are_finite = 1, are_normal = 1;
    FOR(i, count) are_finite &= isfinite(x[i]), are_normal &= fabs(x[i]) >= DBL_MIN;
    return are_finite && (are_normal || !has_underflown());
}
static V apply(Ufunc *ufunc, V *a, int n) {
    Operand in[2], *last = in + n - 1;
    NEEDS(n == ufunc->inputs && as_operand(a[0], in) && (n == 1 || as_operand(a[1], last)));
    NEEDS(in->kind != B1 && last->kind != B1);
    Array *like = in->array ?: last->array;
    if (in->array && last->array)
        NEEDS(like->rank == last->array->rank
              && !memcmp(like->shape, last->array->shape, 8 * like->rank));
    int kind, at = in->kind == I8 && last->kind == I8 ? loop_for(ufunc, I8, &kind) : -1;
    if (at < 0) NEEDS(to_reals(in) && to_reals(last) && (at = loop_for(ufunc, F8, &kind)) >= 0);
    V r = like ? empty_array(kind, like->rank, like->shape) : Unset;
    if (failed(r)) return r;
    char *out = like ? ARRAY(r)->data : (char *)(in->room + 8),
         *places[] = {in->data, last->data, out};
    long count = Py_MAX(in->count, last->count),
         steps[] = {in->step, last->step, like ? widths[kind] : 0};
    ufunc->loops[at](places + 2 - n, &count, steps + 2 - n, ufunc->data[at]);
    if (kind == F8 && !are_usual((double *)out, count)) return let_go(r), Pass;
    return like ? r : read_element(kind, out);
}
QUICK(ufunc) { return apply((Ufunc *)callee, a, n); }
static Ufunc *comparisons[Py_GE + 1];
static V array_compare(int op, V a, V b) {
    return apply(comparisons[op], (V[]){a, b}, 2);
}
static V array_binary(int how, V a, V b) {
    int op = how >> 4, is_square = op == POW && b.tag == INT && b.bits == 2;
    NEEDS(op <= DIV || is_square);
    V r = is_square ? apply(square, &a, 1) : apply(arithmetic[op], (V[]){a, b}, 2);
    if (r.tag != OBJECT || !(how & IN_PLACE) || !is_a(a, array_type)) return r;
    Operand to, from;
    int is_fit = as_operand(a, &to) && as_operand(r, &from) && to.kind == from.kind
                 && to.array->flags > 0 && to.array->flags & WRITEABLE;
    FOR(i, is_fit ? to.count : 0) *(long *)(to.data + i * to.step) = ((long *)from.data)[i];
    return let_go(r), is_fit ? keep(a) : Pass;
}

// An array, or a short list of numbers as the array that NumPy would make of it.
enum { MOST_LISTED = 256 };
static int as_vector(V v, Operand *it, long *room) {
    if (!is_listed(v)) return !is_number(v) && as_operand(v, it);
    long count = Py_SIZE(object(v)), tags = 0;
    if (!count || count > MOST_LISTED) return 0;
    FOR(i, count) tags |= peek(ITEMS(v)[i]).tag;
    if (tags > NP_FLOAT) return 0;
    FOR(i, count)
        room[i] = (tags & FLOAT ? Float(as_double(peek(ITEMS(v)[i]))) : peek(ITEMS(v)[i])).bits;
    it->kind = tags & FLOAT ? F8 : I8, it->count = count, it->step = 8, it->data = (char *)room,
    it->array = NULL;
    return 1;
}
#define VECTOR(test, at) \
    Operand x; \
    long room[MOST_LISTED]; \
    NEEDS((test) && as_vector(a[at], &x, room))
#define ELEMENT(x, i) read_element((x).kind, (x).data + (i) * (x).step)
#define IS_FLAT(x) (!(x).array || (x).array->rank == 1)
static V array_extreme(int op, int wants_place, V *a, int n) {
    VECTOR(n == 1, 0);
    V best = ELEMENT(x, 0);
    long at = 0, has_other_zero = 0;
    FOR(i, x.count) {
        V item = ELEMENT(x, i);
        NEEDS(x.kind != F8 || !isnan(real(item)));
        has_other_zero |= item.bits == LONG_MIN;
        if (number_test(op, item, best)) best = item, at = i;
    }
    return wants_place ? Value(NP_INT, at) : has_other_zero ? Pass : best;
}
QUICK(array_max) { return array_extreme(Py_GT, 0, a, n); }
QUICK(array_min) { return array_extreme(Py_LT, 0, a, n); }
QUICK(argmax) { return array_extreme(Py_GT, 1, a, n); }
QUICK(argmin) { return array_extreme(Py_LT, 1, a, n); }
static V total_of(Operand *x) {
    long total = 0, steps[] = {0, x->step, 0};
    FOR(i, x->kind == F8 ? 0 : x->count) total += ELEMENT(*x, i).bits;
    if (x->kind != F8) return Value(NP_INT, total);
    int kind, at = loop_for(arithmetic[ADD], F8, &kind);
    arithmetic[ADD]->loops[at]((char *[]){(char *)&total, x->data, (char *)&total}, &x->count,
                               steps, arithmetic[ADD]->data[at]);
    return total && isfinite(real(Int(total))) ? Value(NP_FLOAT, total) : Pass;
}
// A window of a grid may be added up in any order, if it holds whole numbers.
static V window_total(Array *array) {
    int kind = kind_of(array);
    long total = 0;
    NEEDS(kind >= 0 && kind <= B1 && array->shape[0] * array->shape[1] <= MOST_LISTED);
    FOR(i, array->shape[0])
        FOR(j, array->shape[1]) {
            V item = read_element(kind, array->data + i * array->steps[0] + j * array->steps[1]);
            NEEDS(kind != F8 || (real(item) == (int)real(item) && item.bits != LONG_MIN));
            total += kind == F8 ? (long)real(item) : item.bits;
        }
    return kind == F8 ? Real(NP_FLOAT, total) : Value(NP_INT, total);
}
QUICK(array_sum) {
    if (n == 1 && is_a(a[0], array_type) && ARRAY(a[0])->rank == 2
        && !(ARRAY(a[0])->flags & CONTIGUOUS))
        return window_total(ARRAY(a[0]));
    VECTOR(n == 1, 0);
    return total_of(&x);
}
static long true_ones(Operand *x) {
    long count = 0;
    FOR(i, x->count) count += truth(ELEMENT(*x, i), 0);
    return count;
}
QUICK(any) {
    VECTOR(n == 1, 0);
    return Value(NP_BOOL, true_ones(&x) > 0);
}
QUICK(all) {
    VECTOR(n == 1, 0);
    return Value(NP_BOOL, true_ones(&x) == x.count);
}
QUICK(count_nonzero) {
    VECTOR(n == 1, 0);
    return Value(NP_INT, true_ones(&x));
}
QUICK(flatnonzero) {
    VECTOR(n == 1, 0);
    long count = true_ones(&x), at = 0;
    V r = empty_array(I8, 1, &count);
    FOR(i, failed(r) ? 0 : x.count)
        if (truth(ELEMENT(x, i), 0)) ((long *)ARRAY(r)->data)[at++] = i;
    return r;
}
QUICK(where) {
    NEEDS(n == 1 && is_a(a[0], array_type) && ARRAY(a[0])->rank == 1);
    V r = quick_flatnonzero(callee, a, n);
    return r.tag == OBJECT ? make_tuple(&r, 1, OWN_A) : r;
}
// `a[places]`, of a vector.
static V array_rows(V a, V key) {
    Operand x;
    long room[MOST_LISTED], size = ARRAY(a)->rank == 1 ? ARRAY(a)->shape[0] : 0;
    int kind = kind_of(ARRAY(a));
    NEEDS(size && kind >= 0 && kind <= I8 && !is_a(key, &PyTuple_Type) && as_vector(key, &x, room));
    NEEDS(x.kind == I8 && IS_FLAT(x));
    FOR(i, x.count) NEEDS((size_t)ELEMENT(x, i).bits < (size_t)size);
    V r = empty_array(kind, 1, &x.count);
    FOR(i, failed(r) ? 0 : x.count)
        ((long *)ARRAY(r)->data)[i] = *(long *)element_at(ARRAY(a), (V[]){ELEMENT(x, i)}, 1);
    return r;
}
// A small array's text is a common key for a game's state, and takes NumPy tens of microseconds.
QUICK(str) {
    int is_array = n == 1 && is_a(a[0], array_type) && array_text != Py_None;
    return is_array ? apply_to(Object(array_text), a, 1, 0) : quick_format(callee, a, n);
}
QUICK(mean) {
    VECTOR(n == 1, 0);
    FOR(i, x.kind == I8 ? x.count : 0) NEEDS(labs(ELEMENT(x, i).bits) < 1L << 40);
    V total = total_of(&x);
    return passed(total) ? Pass : lent_binary(DIV, Real(NP_FLOAT, as_double(total)), Int(x.count));
}
static V spread(V *a, int n, int wants_root) {
    V mean = quick_mean(NULL, a, n),
      gaps = passed(mean) ? Pass : apply(arithmetic[SUB], (V[]){a[0], mean}, 2);
    if (gaps.tag != OBJECT) return gaps;
    V squares = apply(square, &gaps, 1);
    assign(gaps, squares)
    V r = gaps.tag == OBJECT ? quick_mean(NULL, &gaps, 1) : gaps;
    let_go(gaps);
    return r.tag == NP_FLOAT && wants_root ? Real(NP_FLOAT, sqrt(real(r))) : r;
}
QUICK(var) { return spread(a, n, 0); }
QUICK(std) { return spread(a, n, 1); }
QUICK(prod) {
    if (n == 1 && a[0].tag <= NP_FLOAT) return Value(a[0].tag | NUMPY, a[0].bits);
    VECTOR(n == 1, 0);
    V r = Value(NP_INT, 1);
    FOR(i, x.count) NEEDS(!passed(r = lent_binary(MULT, r, ELEMENT(x, i))));
    return r;
}
QUICK(cumsum) {
    VECTOR(n == 1, 0);
    NEEDS(x.kind != B1);
    V r = empty_array(x.kind, 1, &x.count), total;
    FOR(i, failed(r) ? 0 : x.count) {
        total = i ? lent_binary(ADD, total, ELEMENT(x, i)) : ELEMENT(x, 0);
        if (passed(total)) return let_go(r), Pass;
        ((long *)ARRAY(r)->data)[i] = total.bits;
    }
    return r;
}
QUICK(cross) {
    Operand y;
    long more_room[MOST_LISTED];
    VECTOR(n == 2 && as_vector(a[1], &y, more_room), 0);
    NEEDS(IS_FLAT(x) && IS_FLAT(y) && x.count == 3 && y.count == 3
          && (x.kind == F8 || y.kind == F8));
    double parts[3];
    FOR(i, 3)
        parts[i] = as_double(ELEMENT(x, (i + 1) % 3)) * as_double(ELEMENT(y, (i + 2) % 3))
                   - as_double(ELEMENT(x, (i + 2) % 3)) * as_double(ELEMENT(y, (i + 1) % 3));
    NEEDS(are_usual(parts, 3) && !has_underflown());
    V r = empty_array(F8, 1, &x.count);
    if (!failed(r)) memcpy(ARRAY(r)->data, parts, sizeof parts);
    return r;
}
QUICK(isclose) {
    NEEDS(n == 2 && is_real(a[0]) && is_real(a[1]) && a[0].tag <= NP_FLOAT && a[1].tag <= NP_FLOAT);
    double gap = fabs(as_double(a[0]) - as_double(a[1]));
    return isfinite(gap) ? Value(NP_BOOL, gap <= 1e-8 + 1e-5 * fabs(as_double(a[1]))) : Pass;
}
// Its parameters are (values, dtype).
QUICK(array) {
    void *type = n == 2 && a[1].tag == OBJECT ? object(a[1]) : NULL;
    VECTOR(n == 1 || type == &PyFloat_Type || type == scalar_types[F8], 0);
    int kind = type ? F8 : x.kind;
    V r = empty_array(kind, x.array ? x.array->rank : 1, x.array ? x.array->shape : &x.count);
    FOR(i, failed(r) ? 0 : x.count)
        write_element(kind, ARRAY(r)->data + i * widths[kind], ELEMENT(x, i));
    return r;
}
QUICK(copy) { return n == 1 ? quick_array(callee, a, n) : Pass; }
static V filled(V *a, int n, double value) {
    NEEDS(n == 1 && a[0].tag == INT && a[0].bits > 0 && a[0].bits <= MOST_ELEMENTS);
    V r = empty_array(F8, 1, &a[0].bits);
    FOR(i, failed(r) ? 0 : a[0].bits) ((double *)ARRAY(r)->data)[i] = value;
    return r;
}
QUICK(zeros) { return filled(a, n, 0); }
QUICK(zeros_like) {
    V r = quick_copy(callee, a, n);
    if (r.tag == OBJECT) memset(ARRAY(r)->data, 0, ARRAY(r)->shape[0] * ARRAY(r)->steps[0]);
    return r;
}
QUICK(ones) { return filled(a, n, 1); }
// By the routine that NumPy's own products take, since BLAS has an order of its own.
static V dot_of(Operand *x, Operand *y) {
    void (*dot)(char *, long, char *, long, double *, long, void *) = dot_routine;
    NEEDS(x->kind == F8 && y->kind == F8 && x->count == y->count && x->count > 1 && x->step == 8
          && y->step == 8);
    double r;
    dot(x->data, 8, y->data, 8, &r, x->count, NULL);
    return isfinite(r) && !has_underflown() ? Real(NP_FLOAT, r) : Pass;
}
QUICK(dot) {
    Operand y;
    VECTOR(n == 2 && !is_number(a[1]) && as_operand(a[1], &y), 0);
    return IS_FLAT(x) && IS_FLAT(y) ? dot_of(&x, &y) : Pass;
}
QUICK(norm) {
    VECTOR(n == 1, 0);
    if (x.kind == I8) NEEDS(to_reals(&x) && (x.step = 8));
    V r = dot_of(&x, &x);
    return passed(r) ? Pass : Real(NP_FLOAT, sqrt(real(r)));
}
QUICK(clip) {
    NEEDS(n == 3 && (a[0].tag | a[1].tag | a[2].tag) <= NP_FLOAT);
    FOR(i, 3) NEEDS(a[i].tag & FLOAT ? !isnan(real(a[i])) && a[i].bits != LONG_MIN : SMALL(a[i]));
    V r = number_test(Py_LT, a[0], a[1]) ? a[1] : a[0];
    r = number_test(Py_GT, r, a[2]) ? a[2] : r;
    return (a[0].tag | a[1].tag | a[2].tag) & FLOAT ? Real(NP_FLOAT, as_double(r))
                                                    : Value(NP_INT, r.bits);
}
