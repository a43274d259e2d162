// Lists, tuples, dicts and sets, and loops over them.

#define TEXT_HASH(o) (((PyASCIIObject *)(o))->hash)
#define DOUBT ((PyObject **)1)
#define is_dict(v) (is_a(v, &PyDict_Type) || is_a(v, default_dict) || is_a(v, counter_type))

// A key is one value if `count` is ONE, or else the items of a tuple that need not be made.
enum { ONE = -1 };
static Py_hash_t hash_rare(V v);
INLINE Py_hash_t hash_of(V v) {  // -1 if it is unsure
    if (!(v.tag & 0xf9) && SMALL(v)) return v.bits == -1 ? -2 : v.bits;
    return is_a(v, &PyUnicode_Type) && TEXT_HASH(object(v)) != -1 ? TEXT_HASH(object(v))
                                                                  : hash_rare(v);
}
#define HASH_TUPLE(count, item) \
    { \
        unsigned long sum = 2870177450012600261UL; \
        FOR(i, count) { \
            Py_hash_t part = hash_of(item); \
            if (part == -1) return -1; \
            sum += part * 14029467366897019727UL; \
            sum = (sum << 31 | sum >> 33) * 11400714785074694791UL; \
        } \
        return sum + ((count) ^ 2870177450012600261UL ^ 3527539); \
    }
static Py_hash_t hash_rare(V v) {
    if (is_a(v, &PyTuple_Type)) HASH_TUPLE(Py_SIZE(object(v)), peek(PyTuple_GET_ITEM(object(v), i)))
    if (v.tag & FLOAT && real(v) == (uint16_t)real(v)) return real(v);
    if (v.tag & FLOAT) return isnan(real(v)) ? -1 : _Py_HashDouble(NULL, real(v));
    if (v.tag != OBJECT) return -1;
    hashfunc hash = Py_TYPE(object(v))->tp_hash;
    int is_pure = hash == PyBaseObject_Type.tp_hash || hash == PyUnicode_Type.tp_hash;
    return is_pure || object(v) == Py_None ? hash(object(v)) : -1;
}
INLINE Py_hash_t hash_key(V *key, int count) {
    if (count == ONE) return hash_of(*key);
    HASH_TUPLE(count, key[i])
}
INLINE int equal_key(V *key, int count, PyObject *other) {
    if (count == ONE) return equal_item(*key, other, 0);
    if (!PyTuple_CheckExact(other) || Py_SIZE(other) != count) return UNSURE;
    FOR(i, count) {
        int is_equal = equal_item(key[i], PyTuple_GET_ITEM(other, i), 0);
        if (is_equal != 1) return is_equal;
    }
    return 1;
}

// The number of the key's entry, -1 if it has none, or UNSURE.
INLINE long probe(Keys *keys, V *key, int count) {
    Py_hash_t hash = hash_key(key, count);
    if (hash == -1) return UNSURE;
    size_t mask = (1L << keys->log_size) - 1, rest = hash;
    for (size_t i = hash & mask;; rest >>= 5, i = (i * 5 + rest + 1) & mask) {
        if (keys->log_size > 31) return UNSURE;
        long at = keys->log_size < 8    ? ((int8_t *)keys->places)[i]
                  : keys->log_size < 16 ? ((int16_t *)keys->places)[i]
                                        : ((int32_t *)keys->places)[i];
        if (at == -1) return -1;
        if (at < 0) continue;
        Entry *entry = (Entry *)ENTRIES(keys) + at;
        PyObject *other = keys->kind ? ((TextEntry *)ENTRIES(keys))[at].key : entry->key;
        if ((keys->kind ? TEXT_HASH(other) : entry->hash) != hash) continue;
        int is_equal = equal_key(key, count, other);
        if (is_equal) return is_equal == 1 ? at : UNSURE;
    }
}
static long find_entry(Keys *keys, V *key, int count) { return probe(keys, key, count); }
// Where the key's value is: NULL if it is absent, or DOUBT.
INLINE PyObject **dict_slot(PyObject *dict, V *key, int count) {
    Keys *keys = KEYS(dict);
    long at = keys->kind == SHARED_KEYS ? UNSURE : find_entry(keys, key, count);
    if (at < 0) return at == UNSURE ? DOUBT : NULL;
    return keys->kind ? &((TextEntry *)ENTRIES(keys))[at].value
                      : &((Entry *)ENTRIES(keys))[at].value;
}
static PyObject **named_again(PyObject *dict, PyObject *text, long *hint) {
    PyObject **slot = dict_slot(dict, &Object(text), ONE);
    if (slot > DOUBT && KEYS(dict)->kind)
        *hint = (TextEntry *)(slot - 1) - (TextEntry *)ENTRIES(KEYS(dict));
    return slot;
}
INLINE PyObject **named(PyObject *dict, PyObject *text, long *hint) {
    return hinted(dict, text, *hint) ?: named_again(dict, text, hint);
}
// The collector does not watch a dict that has held no containers.
#define may_hold(dict, v) ((v).tag != OBJECT || PyObject_GC_IsTracked(dict))

static int in_set(PySetObject *set, V *key, int count) {
    Py_hash_t hash = hash_key(key, count);
    if (hash == -1) return UNSURE;
    size_t mask = set->mask, rest = hash;
    for (size_t i = hash & mask;; rest >>= 5, i = (i * 5 + rest + 1) & mask)
        FOR(probe, i + 9 <= mask ? 10 : 1) {
            setentry *entry = &set->table[i + probe];
            if (!entry->key) return 0;
            int is_equal = entry->hash == hash ? equal_key(key, count, entry->key) : 0;
            if (is_equal) return is_equal;
        }
}
// The first place of the key in a list or a tuple, -1, or UNSURE.
static long find_item(V in, V *key, int count) {
    PyObject **items = ITEMS(in);
    FOR(i, Py_SIZE(object(in))) {
        int is_equal = equal_key(key, count, items[i]);
        if (is_equal) return is_equal == 1 ? i : UNSURE;
    }
    return -1;
}

// Short tuples and lists that this code drops are kept for its next ones, at place 0 for lists.
enum { LONGEST_SPARE = 8, MOST_SPARES = 32 };
static struct {
    long count;
    PyObject *kept[MOST_SPARES];
} spares[LONGEST_SPARE + 1];
void destroy(PyObject *o) {
    static int nesting;  // CPython has its own way with what is deep
    int is_list = PyList_CheckExact(o);
    long size = is_list || PyTuple_CheckExact(o) ? Py_SIZE(o) : 0, at = is_list ? 0 : size;
    if (!size || (is_list ? ((PyListObject *)o)->allocated : size) > LONGEST_SPARE || nesting > 2)
        return _Py_Dealloc(o);
    if (PyObject_GC_IsTracked(o)) PyObject_GC_UnTrack(o);
    PyObject **items = PySequence_Fast_ITEMS(o);
    nesting++;
    for (long i = size; i--; items[i] = NULL)
        if (items[i]) Py_DECREF(items[i]);
    nesting--;
    if (is_list) Py_SET_SIZE(o, 0);
    if (spares[at].count < MOST_SPARES) spares[at].kept[spares[at].count++] = o;
    else _Py_Dealloc(o);
}
INLINE V fill(PyObject *o, PyObject **into, V *items, int count, long own) {
    FOR(i, count)
        into[i] = items[i].tag & OBJECT && own >> i & 1 ? object(items[i]) : box(items[i]);
    return Object(o);
}
V make_tuple(V *items, int count, long own) {
    int is_spare = count && count <= LONGEST_SPARE && spares[count].count, may_loop = 0;
    PyObject *o = is_spare ? spares[count].kept[--spares[count].count] : PyTuple_New(count);
    if (!o) return drop_each(items, own), Failed;
    FOR(i, count)
        may_loop |=
            items[i].tag & OBJECT && Py_TYPE(object(items[i]))->tp_flags & Py_TPFLAGS_HAVE_GC;
    if (is_spare) o->ob_refcnt = 1;
    if (is_spare && may_loop) PyObject_GC_Track(o);
    return fill(o, ((PyTupleObject *)o)->ob_item, items, count, own);
}
V make_list(V *items, int count, long own) {
    PyObject *o = spares->count ? spares->kept[spares->count - 1] : NULL;
    if (o && ((PyListObject *)o)->allocated >= count)
        spares->count--, o->ob_refcnt = 1, Py_SET_SIZE(o, count), PyObject_GC_Track(o);
    else if (!(o = PyList_New(count))) return drop_each(items, own), Failed;
    return fill(o, ((PyListObject *)o)->ob_item, items, count, own);
}
V make_slice(V *items, int count, long own) {
    V r = made(BY_PYTHON(PySlice_New(o[0], o[1], o[2]), items[0], items[1], items[2]));
    drop_each(items, own);
    return r;
}
V make_set(V *items, int count, long own) {
    V r = made(PySet_New(NULL));
    FOR(i, count)
        if (!failed(r) && set_add(r, items[i], 0)) assign(r, Failed)
    drop_each(items, own);
    return r;
}
V make_dict(V *items, int count, long own) {
    V r = made(PyDict_New());
    FOR(i, count / 2)
        if (!failed(r) && set_item(r, items[2 * i], items[2 * i + 1], 0)) assign(r, Failed)
    drop_each(items, own);
    return r;
}
int list_add(V a, V b, int own) {
    PyListObject *list = (PyListObject *)object(a);
    PyObject *item = box(b);
    int r = 0;
    if (Py_SIZE(list) < list->allocated) list->ob_item[list->ob_base.ob_size++] = item;
    else r = PyList_Append(object(a), item), Py_DECREF(item);
    DROP_AB(own)
    return r;
}
int set_add(V a, V b, int own) {
    int r =
        in_set((PySetObject *)object(a), &b, ONE) == 1 ? 0 : BY_PYTHON(PySet_Add(o[0], o[1]), a, b);
    DROP_AB(own)
    return r;
}

// In these, the bits of `own` from OWN_B on are for the parts of the key.
#define WITH_KEY(result, ...) \
    ({ \
        V whole = count == ONE ? keep(*key) : make_tuple(key, count, 0); \
        __auto_type answer = failed(whole) ? 0 : BY_PYTHON(result, a, whole, ##__VA_ARGS__); \
        let_go(whole); \
        answer; \
    })
#define DROP_KEYED(own) \
    { \
        if ((own) & OWN_A) let_go(a); \
        drop_each(key, (own) >> 1); \
    }
INLINE PyObject **listed_slot(V a, V key) {
    long size = Py_SIZE(object(a)), at = key.bits < 0 ? key.bits + size : key.bits;
    return is_whole(key) && (size_t)at < (size_t)size ? ITEMS(a) + at : NULL;
}

V get_at(V a, V *key, int count, int own) {
    V r = Pass;
    if (is_a(a, array_type)) {
        if (count == 2 && is_whole(key[0]) && is_whole(key[1]))
            r = array_element(a, key[0].bits, key[1].bits, 2);
        if (passed(r)) r = array_item(a, key, count);
        if (passed(r) && count == ONE) r = array_rows(a, *key);
    } else if (is_dict(a)) {
        PyObject **slot = dict_slot(object(a), key, count);
        if (slot > DOUBT) r = load(*slot);
    } else if (count == ONE && is_a(a, &PyList_Type) && is_a(*key, &PySlice_Type))
        r = made(PyList_Type.tp_as_mapping->mp_subscript(object(a), object(*key)));
    if (passed(r)) r = take(WITH_KEY(PyObject_GetItem(o[0], o[1])));
    DROP_KEYED(own)
    return r;
}
INLINE V character(V a, long at) {
    static PyObject *characters[128];
    NEEDS(is_a(a, &PyUnicode_Type) && PyUnicode_IS_COMPACT_ASCII(object(a)));
    NEEDS((size_t)at < (size_t)PyUnicode_GET_LENGTH(object(a)));
    int code = ((char *)((PyASCIIObject *)object(a) + 1))[at];
    if (RARE(!characters[code])) characters[code] = PyUnicode_FromOrdinal(code);
    return keep(Object(characters[code]));
}
V other_item(V a, V key, int own) {
    PyObject **slot = is_listed(a) ? listed_slot(a, key) : NULL;
    if (is_dict(a) && KEYS(object(a))->kind != SHARED_KEYS) {
        Keys *keys = KEYS(object(a));
        long at = probe(keys, &key, ONE);
        if (at >= 0) {
            V r = load(keys->kind ? ((TextEntry *)ENTRIES(keys))[at].value
                                  : ((Entry *)ENTRIES(keys))[at].value);
            if (own & OWN_B) let_go(key);
            return own & OWN_A ? let_go(a), r : r;
        }
    } else if (!slot && is_whole(key)) {
        V r = is_a(a, array_type) ? array_element(a, key.bits, 0, 1) : character(a, key.bits);
        if (!passed(r)) return own & OWN_A ? let_go(a), r : r;
    }
    if (!slot) return get_at(a, &key, ONE, own);
    V r = load(*slot);
    if (own & OWN_A) let_go(a);
    return r;
}
// `a[first][second]`, for which an array need not make a row.
V other_nested(V a, V first, V second, int own) {
    V r = Pass;
    if (is_a(a, array_type) && is_whole(first) && is_whole(second))
        r = array_element(a, first.bits, second.bits, 2);
    if (!passed(r)) {
        if (own & OWN_A) let_go(a);
        return r;
    }
    r = get_item(a, first, own & (OWN_A | OWN_B));
    if (!failed(r)) return get_item(r, second, OWN_A | (own & OWN_C ? OWN_B : 0));
    if (own & OWN_C) let_go(second);
    return r;
}

// Those that store leave the value's reference with the caller.
int set_at(V a, V *key, int count, V *value, int own) {
    int r = UNSURE;
    if (is_a(a, array_type)) r = array_store(a, key, count, *value);
    else if (is_dict(a)) {
        PyObject **slot = dict_slot(object(a), key, count);
        if (slot > DOUBT && may_hold(object(a), *value)) store(slot, *value), r = 0;
    }
    if (r == UNSURE) r = WITH_KEY(PyObject_SetItem(o[0], o[1], o[2]) + 1, *value) - 1;
    DROP_KEYED(own)
    return r;
}
int set_other_item(V a, V key, V *value, int own) {
    PyObject **slot = is_a(a, &PyList_Type) ? listed_slot(a, key) : NULL;
    if (!slot) return set_at(a, &key, ONE, value, own);
    store(slot, *value);
    if (own & OWN_A) let_go(a);
    return 0;
}
int set_other_nested(V a, V *key, V *value, int own) {
    int r = UNSURE;
    if (is_a(a, array_type) && is_whole(key[0]) && is_whole(key[1]))
        r = array_store(a, key, 2, *value);
    if (r == UNSURE) {
        V row = get_item(a, key[0], 0);
        r = failed(row) ? -1 : set_item(row, key[1], *value, OWN_A);
    }
    DROP_KEYED(own)
    return r;
}
int delete_item(V a, V b, int own) {
    int r = BY_PYTHON(PyObject_DelItem(o[0], o[1]), a, b);
    DROP_AB(own)
    return r;
}

int contains(V a, V *key, int count, int own) {
    long r = UNSURE;
    if (a.tag == VIEWED || is_dict(a)) {
        PyObject **slot = dict_slot(object(a), key, count);
        r = slot == DOUBT ? UNSURE : slot != NULL;
    } else if (is_listed(a)) r = (r = find_item(a, key, count)) == UNSURE ? r : r >= 0;
    else if (a.tag == OBJECT && PyAnySet_CheckExact(object(a)))
        r = in_set((PySetObject *)object(a), key, count);
    if (r == UNSURE) r = WITH_KEY(PySequence_Contains(o[0], o[1]) + 1) - 1;
    DROP_KEYED(own)
    return r;
}

V other_length(V a, int own) {
    long r = a.tag == OBJECT ? PyObject_Size(object(a)) : BY_PYTHON(PyObject_Size(o[0]), a);
    if (own) let_go(a);
    return r < 0 ? Failed : Int(r);
}
V make_iterator(V a, int own) {
    V r = made(BY_PYTHON(PyObject_GetIter(o[0]), a));
    if (own) let_go(a);
    return r;
}

static int has_rows(V a);
int begin_loop(Loop *loop, V over, int own) {
    if (is_a(over, &PyDict_Type) && KEYS(object(over))->kind != SHARED_KEYS)
        return begin_view(loop, Value(VIEWED, (own ? over : keep(over)).bits), KEYED);
    loop->kind = is_listed(over)                                 ? LISTED
                 : has_rows(over) || is_a(over, &PyUnicode_Type) ? INDEXED
                                                                 : ITERATED,
    loop->at = 0;
    assign(loop->over, loop->kind == ITERATED ? make_iterator(over, own) : own ? over : keep(over))
    if (loop->kind == LISTED) until_pause -= Py_SIZE(object(over));
    return -(failed(loop->over) || must_stop());
}
int begin_range(Loop *loop, V *args, int count, long own) {
    int is_small = count >= 1 && count <= 3;
    FOR(i, count) is_small &= is_whole(args[i]) && SMALL(args[i]);
    if (!is_small || (count == 3 && !args[2].bits)) {
        V range = apply_to(Object(&PyRange_Type), args, count, own << 1);
        return failed(range) ? -1 : begin_loop(loop, range, OWN_A);
    }
    long start = count > 1 ? args[0].bits : 0, step = count > 2 ? args[2].bits : 1;
    long way = (args[count > 1].bits - start) * (step > 0 ? 1 : -1);
    loop->kind = COUNTING, loop->at = start, loop->step = step;
    loop->stop = way <= 0 ? 0 : step == 1 ? way : (way - 1) / labs(step) + 1;
    return 0;
}
// `d.keys()` and its like. A plain dict stands for its own view.
V view_of(V a, Name *name, int own) {
    if (is_dict(a) && KEYS(object(a))->kind != SHARED_KEYS && Py_TYPE(object(a)) != counter_type)
        return Value(VIEWED, (own ? a : keep(a)).bits);
    V method = get_method(a, name);
    if (!failed(method)) return call(NULL, method, &a, 1, NULL, OWN_A | own << 1);
    if (own) let_go(a);
    return Failed;
}
int begin_view(Loop *loop, V view, int kind) {
    if (view.tag != VIEWED) return begin_loop(loop, view, OWN_A);
    loop->kind = kind, loop->at = 0, loop->stop = loop->step = PyDict_GET_SIZE(object(view));
    assign(loop->over, Object(object(view)))
    return 0;
}
static V next_entry(Loop *loop) {
    PyObject *dict = object(loop->over), *key, *value = NULL;
    if (PyDict_GET_SIZE(dict) != loop->stop)
        return made(PyErr_Format(PyExc_RuntimeError, "dictionary changed size during iteration"));
    for (Keys *keys = KEYS(dict); !value && loop->at < keys->used; loop->at++) {
        TextEntry *entry = keys->kind ? (TextEntry *)ENTRIES(keys) + loop->at
                                      : (TextEntry *)&((Entry *)ENTRIES(keys))[loop->at].key;
        key = entry->key, value = entry->value;
    }
    if (!value) return Unset;
    if (!loop->step--)
        return made(PyErr_Format(PyExc_RuntimeError, "dictionary keys changed during iteration"));
    return loop->kind == PAIRED ? made(PyTuple_Pack(2, key, value))
                                : load(loop->kind == KEYED ? key : value);
}
V next_other(Loop *loop) {
    V over = loop->over;
    if (must_stop()) return Failed;
    if (loop->kind >= KEYED) return next_entry(loop);
    if (loop->kind == INDEXED && is_a(over, &PyUnicode_Type))
        return loop->at < PyUnicode_GET_LENGTH(object(over)) ? other_item(over, Int(loop->at++), 0)
                                                             : Unset;
    if (loop->kind == INDEXED) return next_row(loop);
    PyObject *item = PyIter_Next(object(over));
    return item || PyErr_Occurred() ? take(item) : Unset;
}

int unpack_other(V a, V *parts, int count, int own) {
    LOOP(loop);
    PyTypeObject *type = BY_PYTHON(Py_TYPE(o[0]), a);
    int taken = 0, is_iterable = type->tp_iter || (a.tag == OBJECT && PySequence_Check(object(a)));
    V item = Failed;
    if (!is_iterable)
        PyErr_Format(PyExc_TypeError, "cannot unpack non-iterable %s object", type->tp_name);
    else if (!begin_loop(&loop, a, 0))
        while (!((item = next_item(&loop)).tag & (UNSET | FAILED)) && taken < count)
            parts[taken++] = item;
    if (item.tag == UNSET && taken < count)
        PyErr_Format(PyExc_ValueError, "not enough values to unpack (expected %d, got %d)", count,
                     taken);
    else if (!(item.tag & (UNSET | FAILED)))
        PyErr_Format(PyExc_ValueError, "too many values to unpack (expected %d)", count);
    let_go(item), let_go(loop.over);
    if (own) let_go(a);
    if (item.tag == UNSET && taken == count) return 0;
    FOR(i, taken) let_go(parts[i]);
    return -1;
}

// From 3.12 on, `sum` makes up for the rounding of floats, until it meets anything else.
enum { WHOLE, COMPENSATED, PLAIN };
V sum_of(Sum *sum) {
    if (sum->phase == COMPENSATED && sum->lost && isfinite(sum->lost))
        sum->total = Float(real(sum->total) + sum->lost);
    V total = sum->total;
    *sum = (Sum){WHOLE, Int(0)};
    return total;
}
int sum_add(Sum *sum, V item, int own) {
    int is_int = !(item.tag & ~BOOL), phase = sum->phase;
    if (phase == COMPENSATED && (is_int || item.tag == FLOAT)) {
        double old = real(sum->total), x = as_double(item), total = old + x;
        if (!is_int) sum->lost += fabs(old) >= fabs(x) ? old - total + x : x - total + old;
        sum->total = Float(total);
        return 0;
    }
    V total = add(sum_of(sum), item, OWN_A | (own & OWN_B));
    sum->total = total, sum->phase = PLAIN;
    if (phase == WHOLE && is_int && total.tag == INT) sum->phase = WHOLE;
    else if (phase == WHOLE && total.tag == FLOAT && VERSION >= 12) sum->phase = COMPENSATED;
    return -failed(total);
}
