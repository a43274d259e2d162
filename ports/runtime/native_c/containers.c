// Lists, tuples, dicts and sets, and loops over them.

#define TEXT_HASH(o) (((PyASCIIObject *)(o))->hash)
#define DOUBT ((void *)1)
#define is_dict(v) (is_a(v, &PyDict_Type) || is_a(v, default_dict) || is_a(v, counter_type))

#define set_item(a, key, value) set_at(a, (V[]){key}, ONE, value, 0)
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
INLINE Py_hash_t hash_tuple(PyObject *o) HASH_TUPLE(Py_SIZE(o), peek(PyTuple_GET_ITEM(o, i)))
static Py_hash_t hash_rare(V v) {
    if (is_a(v, &PyTuple_Type)) return hash_tuple(object(v));
    if (v.tag & FLOAT && real(v) == (uint16_t)real(v)) return real(v);
    if (v.tag & FLOAT) return isnan(real(v)) ? -1 : _Py_HashDouble(NULL, real(v));
    if (v.tag != OBJECT) return -1;
    hashfunc hash = Py_TYPE(object(v))->tp_hash;
    int is_pure = hash == PyBaseObject_Type.tp_hash || hash == PyUnicode_Type.tp_hash;
    return is_pure || object(v) == Py_None ? hash(object(v)) : -1;
}
INLINE Py_hash_t hash_key(V *key, int count) {
    if (count == ONE) return is_a(*key, &PyTuple_Type) ? hash_tuple(object(*key)) : hash_of(*key);
    HASH_TUPLE(count, key[i])
}
INLINE int equal_key(V *key, int count, PyObject *other) {
    if (count == ONE && is_a(*key, &PyTuple_Type) && PyTuple_CheckExact(other))
        return equal_items(object(*key), other, 0);
    if (count == ONE) return equal_item(*key, other, 0);
    if (!PyTuple_CheckExact(other) || Py_SIZE(other) != count) return UNSURE;
    FOR(i, count) {
        int is_equal = equal_item(key[i], PyTuple_GET_ITEM(other, i), 0);
        if (is_equal != 1) return is_equal;
    }
    return 1;
}

// A text's entry is the end of any other's.
#define ENTRY(keys, at) \
    ((TextEntry *)((char *)ENTRIES(keys) + (keys->kind ? 16 * (at) : 24 * (at) + 8)))
// The key's entry, NULL if it has none, or DOUBT.
INLINE TextEntry *probe(Keys *keys, V *key, int count) {
    Py_hash_t hash = hash_key(key, count);
    if (hash == -1 || keys->log_size > 31) return DOUBT;
    size_t mask = (1L << keys->log_size) - 1, rest = hash;
    for (size_t i = hash & mask;; rest >>= 5, i = (i * 5 + rest + 1) & mask) {
        long at = keys->log_size < 8    ? ((int8_t *)keys->places)[i]
                  : keys->log_size < 16 ? ((int16_t *)keys->places)[i]
                                        : ((int32_t *)keys->places)[i];
        if (at == -1) return NULL;
        if (at < 0) continue;
        TextEntry *entry = ENTRY(keys, at);
        if (count == ONE && key->tag == OBJECT && entry->key == object(*key)) return entry;
        if ((keys->kind ? TEXT_HASH(entry->key) : ((Py_hash_t *)entry)[-1]) != hash) continue;
        int is_equal = equal_key(key, count, entry->key);
        if (is_equal) return is_equal == 1 ? entry : DOUBT;
    }
}
static TextEntry *find_entry(Keys *keys, V *key, int count) { return probe(keys, key, count); }
// Each common kind of key has a copy of the search. A tuple takes longer to hash, and is often the
// one that was last found in that dict, or the next.
INLINE TextEntry *find_quickly(Keys *keys, V *key, int count) {
    static struct Last {
        int at, is_in_turn;
    } lasts[256];
    if (count != ONE) return count == 2 ? probe(keys, key, 2) : find_entry(keys, key, count);
    if (key->tag == INT) return probe(keys, &Int(key->bits), ONE);
    if (is_a(*key, &PyUnicode_Type)) return probe(keys, &Object(object(*key)), ONE);
    if (!is_a(*key, &PyTuple_Type) || keys->kind) return find_entry(keys, key, ONE);
    Entry *entries = ENTRIES(keys);
    struct Last *last = lasts + ((size_t)keys * 0x9e3779b97f4a7c15UL >> 56);
    long at = last->at;
    if (at < keys->used && entries[at].key == object(*key)) return ENTRY(keys, at);
    PyObject *next = ++at < keys->used && last->is_in_turn ? entries[at].key : NULL;
    if (next && (next == object(*key) || equal_key(key, ONE, next) == 1))
        return ENTRY(keys, last->at = at);
    TextEntry *entry = probe(keys, &Object(object(*key)), ONE);
    long found = (void *)entry > DOUBT ? ((char *)entry - (char *)entries) / sizeof(Entry) : 0;
    return *last = (struct Last){found, found == at}, entry;
}
// Where the key's value is: NULL if it is absent, or DOUBT.
static PyObject **dict_slot(PyObject *dict, V *key, int count) {
    Keys *keys = KEYS(dict);
    TextEntry *entry = keys->kind == SHARED_KEYS ? DOUBT : find_quickly(keys, key, count);
    return (void *)entry > DOUBT ? &entry->value : (PyObject **)entry;
}
static PyObject **named(PyObject *dict, Name *name) {
    PyObject **slot = hinted(dict, name);
    if (slot) return slot;
    slot = dict_slot(dict, &Object(name->text), ONE);
    if (slot > DOUBT && KEYS(dict)->log_size < 24)
        name->layout = LAYOUT(KEYS(dict)), name->offset = (char *)(slot - 1) - (char *)KEYS(dict);
    return slot;
}
#define may_hold(dict, v) ((v).tag != OBJECT || is_tracked(dict) || is_a(v, &PyUnicode_Type))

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
    PyObject **items = ITEMS(in), *o = count == ONE && key->tag == OBJECT ? object(*key) : NULL;
    long size = Py_SIZE(object(in)), i = 0;
    until_pause -= size;
    if (o && Py_TYPE(o)->tp_richcompare == PyBaseObject_Type.tp_richcompare)
        while (i < size && items[i] != o && Py_TYPE(items[i]) == Py_TYPE(o)) i++;
    else if (o && PyUnicode_CheckExact(o))
        while (i < size && PyUnicode_CheckExact(items[i]) && !equal_texts(items[i], o)) i++;
    else if (count == ONE && key->tag == INT)
        while (i < size && PyLong_CheckExact(items[i]) && IS_ONE_DIGIT(items[i])
               && SIGN(items[i]) * DIGITS(items[i])[0] != key->bits)
            i++;
    for (; i < size; i++) {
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
static int nesting;  // CPython has its own way with what is deep
// So are objects that have nothing but the fields that their class lists.
static PyObject *spare_objects[8][4];
static PyTypeObject *plain_class;
#define SPARES_OF(type) spare_objects[(size_t)(type) * 0x9e3779b97f4a7c15UL >> 61]
static void destroy_object(PyObject *o, PyTypeObject *type) {
    PyObject *dict, **fields = NULL;
    if (type->tp_basicsize == plain_class->tp_basicsize && type->tp_flags & Py_TPFLAGS_MANAGED_DICT
        && type->tp_new == plain_class->tp_new && !type->tp_finalize && type->tp_weaklistoffset)
        fields = *(void **)((char *)o + type->tp_weaklistoffset) ? NULL : fields_of(o, &dict);
    if (!fields || dict || nesting > 2) return _Py_Dealloc(o);
    PyObject_GC_UnTrack(o), nesting++;
    FOR(i, SHARED(type)->used) Py_CLEAR(fields[i]);
    ((uint8_t *)fields)[VERSION < 13 ? -2 : -7] = 0, nesting--;  // how many are set
    FOR(i, 4)
        if (!SPARES_OF(type)[i]) return (void)(SPARES_OF(type)[i] = o);
    PyObject_GC_Track(o), _Py_Dealloc(o);
}
static PyObject *new_instance(PyTypeObject *type) {
    FOR(i, 4) {
        PyObject *o = SPARES_OF(type)[i];
        if (o && Py_TYPE(o) == type)
            return SPARES_OF(type)[i] = NULL, o->ob_refcnt = 1, PyObject_GC_Track(o), o;
    }
    return type->tp_new(type, no_items, NULL);
}
void destroy(PyObject *o) {
    if (Py_TYPE(o)->tp_dealloc == plain_class->tp_dealloc) return destroy_object(o, Py_TYPE(o));
    int is_list = PyList_CheckExact(o);
    if (Py_TYPE(o) == array_type && is_kept(o)) return;
    long size = is_list || PyTuple_CheckExact(o) ? Py_SIZE(o) : 0, at = is_list ? 0 : size;
    if (!size || (is_list ? ((PyListObject *)o)->allocated : size) > LONGEST_SPARE || nesting > 2)
        return _Py_Dealloc(o);
    if (is_tracked(o)) PyObject_GC_UnTrack(o);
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
#define PUT(key, value) BY_PYTHON(PyDict_SetItem(object(r), o[0], o[1]), key, value)
V make_dict(V *items, int count, long own) {
    V r = made(PyDict_New());
    FOR(i, count / 2)
        if (!failed(r) && PUT(items[2 * i], items[2 * i + 1])) assign(r, Failed)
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

INLINE V character(V a, long at) {
    static PyObject *characters[256];
    long size = PyUnicode_GET_LENGTH(object(a));
    NEEDS((size_t)(at += at < 0 ? size : 0) < (size_t)size);
    Py_UCS4 code = PyUnicode_READ(PyUnicode_KIND(object(a)), PyUnicode_DATA(object(a)), at);
    NEEDS(code < 256);
    if (RARE(!characters[code])) {
        characters[code] = PyUnicode_FromOrdinal(code);
        PyUnicode_InternInPlace(&characters[code]);
    }
    return Object(characters[code]);
}
// It gives UNSET for a key that is absent.
V lent_entry(PyObject *o, V *key, int count) {
    PyObject **slot = is_dict(Object(o)) ? dict_slot(o, key, count) : DOUBT;
    return slot > DOUBT ? peek(*slot) : slot ? Pass : Unset;
}
V lent_at(PyObject *o, V *key, int count) {
    if (Py_TYPE(o) == array_type) return array_element(Object(o), key, count);
    V r = lent_entry(o, key, count);
    return r.tag == UNSET ? Pass : r;
}
V lent_item(PyObject *o, V key, int wants_row) {
    V a = Object(o);
    if (PyDict_CheckExact(o) && KEYS(o)->kind != SHARED_KEYS) {
        TextEntry *entry = find_quickly(KEYS(o), &key, ONE);
        return (void *)entry > DOUBT ? peek(entry->value) : Pass;
    }
    if (PyDict_Check(o) || !is_whole(key)) return lent_at(o, (V[]){key}, ONE);
    if (is_a(a, array_type)) return array_row(a, key.bits, wants_row);
    if (is_a(a, &PyUnicode_Type)) return character(a, key.bits);
    PyObject **slot = is_listed(a) ? listed_slot(a, key) : NULL;
    return slot ? peek(*slot) : Pass;
}
V lent_named(PyObject *o, Name *name) {
    PyObject **slot = is_dict(Object(o)) ? named(o, name) : NULL;
    return slot > DOUBT ? peek(*slot) : Pass;
}
V get_at(V a, V *key, int count, int own) {
    V r = a.tag != OBJECT ? Pass
          : count == ONE  ? keep(lent_item(object(a), *key, 0))
                          : keep(lent_at(object(a), key, count));
    if (passed(r) && is_a(a, array_type)) {
        r = array_item(a, key, count);
        if (passed(r) && count == ONE) r = array_rows(a, *key);
    }
    if (passed(r)) r = take(WITH_KEY(PyObject_GetItem(o[0], o[1])));
    DROP_KEYED(own)
    return r;
}
#define get_item(a, key, own) get_at(a, (V[]){key}, ONE, own)

// Those that store leave the value's reference with the caller.
int stored_item(PyObject *o, V *key, int count, V value) {
    if (Py_TYPE(o) == array_type) return array_store(Object(o), key, count, value);
    PyObject **slot = is_dict(Object(o)) && may_hold(o, value) ? dict_slot(o, key, count)
                      : PyList_CheckExact(o) && count == ONE   ? listed_slot(Object(o), *key)
                                                               : NULL;
    return slot > DOUBT ? store_in(slot, value), 0 : UNSURE;
}
int set_at(V a, V *key, int count, V value, int own) {
    int r = a.tag == OBJECT ? stored_item(object(a), key, count, value) : UNSURE;
    if (r == UNSURE) r = WITH_KEY(PyObject_SetItem(o[0], o[1], o[2]) + 1, value) - 1;
    DROP_KEYED(own)
    return r;
}
int delete_item(V a, V b, int own) {
    int r = BY_PYTHON(PyObject_DelItem(o[0], o[1]), a, b);
    DROP_AB(own)
    return r;
}

int lent_has_key(PyObject *o, V *key, int count) {
    PyObject **slot = is_dict(Object(o)) ? dict_slot(o, key, count) : DOUBT;
    return slot == DOUBT ? UNSURE : slot != NULL;
}
int lent_contains(PyObject *o, V *key, int count) {
    if (is_listed(Object(o))) {
        long at = find_item(Object(o), key, count);
        return at == UNSURE ? UNSURE : at >= 0;
    }
    if (PyUnicode_CheckExact(o) && count == ONE && is_a(*key, &PyUnicode_Type))
        return PyUnicode_Contains(o, object(*key));
    return PyAnySet_CheckExact(o) ? in_set((PySetObject *)o, key, count)
                                  : lent_has_key(o, key, count);
}
int contains(V a, V *key, int count, int own) {
    int r = a.tag == OBJECT ? lent_contains(object(a), key, count) : UNSURE;
    if (r == UNSURE) r = WITH_KEY(PySequence_Contains(o[0], o[1]) + 1) - 1;
    DROP_KEYED(own)
    return r;
}

static int has_rows(V a);
long lent_length(PyObject *o) {
    V a = Object(o);
    if (is_listed(a) || is_a(a, deque_type)) return Py_SIZE(o);
    if (is_a(a, &PyUnicode_Type)) return PyUnicode_GET_LENGTH(o);
    return is_dict(a) || PyAnySet_CheckExact(o) || has_rows(a) ? PyObject_Size(o) : UNSURE;
}
V make_iterator(V a, int own) {
    V r = made(BY_PYTHON(PyObject_GetIter(o[0]), a));
    if (own) let_go(a);
    return r;
}

static int begin_entries(Loop *loop, V dict, int kind, int own) {
    loop->kind = kind, loop->at = 0, loop->stop = loop->step = PyDict_GET_SIZE(object(dict));
    assign(loop->over, own ? dict : keep(dict))
    return 0;
}
int begin_other(Loop *loop, V over, int own) {
    if (is_a(over, &PyDict_Type) && KEYS(object(over))->kind != SHARED_KEYS)
        return begin_entries(loop, over, KEYED, own);
    loop->kind = is_listed(over)                                 ? LISTED
                 : has_rows(over) || is_a(over, &PyUnicode_Type) ? INDEXED
                                                                 : ITERATED,
    loop->at = 0;
    assign(loop->over, loop->kind == ITERATED ? make_iterator(over, own) : own ? over : keep(over))
    if (loop->kind == LISTED) {
        until_pause -= Py_SIZE(object(over));
        loop->tuple_items = ITEMS(over), loop->items = &loop->tuple_items;
    }
    return -(failed(loop->over) || must_stop());
}
int begin_steps(Loop *loop, V *args, int count, long own) {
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
// `for ... in a.keys()` and its like.
int begin_view(Loop *loop, V a, Name *name, int kind, int own) {
    if (is_dict(a) && KEYS(object(a))->kind != SHARED_KEYS)
        return begin_entries(loop, a, kind, own);
    V view = get_method(a, name);
    if (!failed(view)) view = call(NULL, view, &a, 1, NULL, OWN_A);
    if (own) let_go(a);
    return failed(view) ? -1 : begin_loop(loop, view, OWN_A);
}
static V next_entry(Loop *loop) {
    PyObject *dict = object(loop->over), *key, *value = NULL;
    if (PyDict_GET_SIZE(dict) != loop->stop)
        return made(PyErr_Format(PyExc_RuntimeError, "dictionary changed size during iteration"));
    for (Keys *keys = KEYS(dict); !value && loop->at < keys->used; loop->at++) {
        TextEntry *entry = ENTRY(keys, loop->at);
        key = entry->key, value = entry->value;
    }
    if (!value) return Unset;
    if (!loop->step--)
        return made(PyErr_Format(PyExc_RuntimeError, "dictionary keys changed during iteration"));
    return loop->kind == PAIRED ? make_tuple((V[]){Object(key), Object(value)}, 2, 0)
                                : load(loop->kind == KEYED ? key : value);
}
V next_other(Loop *loop) {
    V over = loop->over;
    if (must_stop()) return Failed;
    if (loop->kind >= KEYED) return next_entry(loop);
    if (loop->kind == INDEXED && is_a(over, &PyUnicode_Type)) {
        if (loop->at >= PyUnicode_GET_LENGTH(object(over))) return Unset;
        V letter = character(over, loop->at++);
        return passed(letter) ? get_item(over, Int(loop->at - 1), 0) : keep(letter);
    }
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
V sum_of(Sum *sum) {
    if (sum->phase == COMPENSATED && sum->lost && isfinite(sum->lost))
        sum->total = Float(real(sum->total) + sum->lost);
    V total = sum->total;
    *sum = (Sum){WHOLE, Int(0)};
    return total;
}
int sum_other(Sum *sum, V item, int own) {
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
