// The commonest case of each operation, which is compiled into the port's own code.
// The layouts of integers, dicts and objects are those of CPython 3.11 to 3.13.

#if VERSION >= 12
#define DIGITS(o) (((PyLongObject *)(o))->long_value.ob_digit)
#define IS_ONE_DIGIT(o) (((PyLongObject *)(o))->long_value.lv_tag < 16)
#define SIGN(o) (1 - (long)(((PyLongObject *)(o))->long_value.lv_tag & 3))
#else
#define DIGITS(o) (((PyLongObject *)(o))->ob_digit)
#define IS_ONE_DIGIT(o) ((size_t)Py_SIZE(o) + 1 < 3)
#define SIGN(o) Py_SIZE(o)
#endif

typedef struct {
    Py_hash_t hash;
    PyObject *key, *value;
} Entry;
typedef struct {
    PyObject *key, *value;
} TextEntry;
typedef struct {
    Py_ssize_t references;
    uint8_t log_size, log_bytes, kind;
    uint32_t version;
    Py_ssize_t usable, used;
    char places[];
} Keys;
enum { ANY_KEYS, TEXT_KEYS, SHARED_KEYS };
#define ENTRIES(keys) ((void *)((keys)->places + (1L << (keys)->log_bytes)))
#define KEYS(dict) ((Keys *)((PyDictObject *)(dict))->ma_keys)
// What a class makes of a name. FIELD is in the keys that its instances share, and UNLISTED is not.
// PART is a named tuple's.
enum { OTHER, FIELD, UNLISTED, SLOT, PART, PROPERTY, OF_CLASS, OF_MODULE };
#define SHARED(type) ((Keys *)((PyHeapTypeObject *)(type))->ht_cached_keys)

// The values for the shared keys, or NULL. `dict` is the object's own, if it has made one.
INLINE PyObject **fields_of(PyObject *o, PyObject **dict) {
    *dict = ((PyObject **)o)[-3];
#if VERSION == 11
    if (!*dict) return ((PyObject ***)o)[-4];
#elif VERSION == 12
    if (!RARE(!((long)*dict & 1))) {
        char *fields = (char *)*dict + 1;
        *dict = NULL;
        return (PyObject **)fields;
    }
#else
    int is_inline = Py_TYPE(o)->tp_flags & Py_TPFLAGS_INLINE_VALUES && ((uint8_t *)(o + 1))[3];
    return is_inline ? (PyObject **)(o + 1) + 1 : NULL;
#endif
    int is_shared = *dict && KEYS(*dict) == SHARED(Py_TYPE(o));
    return is_shared ? (PyObject **)((PyDictObject *)*dict)->ma_values : NULL;
}

// With no new reference. A NaN keeps its box, since containers and `is` go by its identity.
#define IF_UNBOXED(o) \
    if (Py_TYPE(o) == &PyLong_Type) { \
        if (!RARE(!IS_ONE_DIGIT(o))) return Int(SIGN(o) * DIGITS(o)[0]); \
    } else if (Py_TYPE(o) == &PyFloat_Type) { \
        if (!RARE(isnan(PyFloat_AS_DOUBLE(o)))) return Float(PyFloat_AS_DOUBLE(o)); \
    }
INLINE V peek(PyObject *o) {
    IF_UNBOXED(o)
    else if (!RARE(!(Py_TYPE(o)->tp_flags & (Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_UNICODE_SUBCLASS))
                   && o != Py_None))
        return Object(o);
    return peek_rare(o);
}
INLINE V peek_number(PyObject *o) {
    IF_UNBOXED(o)
    return peek_rare(o);
}
#define load(o) keep(peek(o))
#define settled(v) ((v).tag == OBJECT ? peek_rare(object(v)) : (v))
// The collector does not watch a dict that has held no containers.
#define is_tracked(o) (((long *)(o))[-2] != 0)
INLINE int equal_texts(PyObject *a, PyObject *b) {
    PyASCIIObject *x = (PyASCIIObject *)a, *y = (PyASCIIObject *)b;
    if (a == b || (x->state.interned && y->state.interned) || x->length != y->length) return a == b;
    return (x->hash == y->hash || x->hash == -1 || y->hash == -1) && !PyUnicode_Compare(a, b);
}

#define FINISH(result) \
    { \
        __auto_type r = result; \
        if (own & OWN_A) Py_DECREF(object(a)); \
        return r; \
    }
INLINE PyObject **item_slot(PyObject *o, V key, int is_read) {
    PyObject **items;
    if (RARE(key.tag != INT)) return NULL;
    if (Py_TYPE(o) == &PyList_Type) items = ((PyListObject *)o)->ob_item;
    else if (is_read && Py_TYPE(o) == &PyTuple_Type) items = ((PyTupleObject *)o)->ob_item;
    else return NULL;
    long at = __builtin_constant_p(key.bits) && key.bits < 0 ? key.bits + Py_SIZE(o) : key.bits;
    if (RARE((size_t)at >= (size_t)Py_SIZE(o))) return NULL;
    if (!(items + at)) __builtin_unreachable();
    return items + at;
}
INLINE int append(V a, V b, int own) {
    PyListObject *list = (PyListObject *)object(a);
    if (!(b.tag & OBJECT) || Py_SIZE(list) >= list->allocated) return list_add(a, b, own);
    list->ob_item[list->ob_base.ob_size++] = own & OWN_B ? object(b) : Py_NewRef(object(b));
    FINISH(0)
}
INLINE int unpack(V a, V *parts, int count, int own) {
    if (!is_listed(a) || Py_SIZE(object(a)) != count) return unpack_other(a, parts, count, own);
    PyObject **items = ITEMS(a);
    _Pragma("GCC unroll 4") FOR(i, count) parts[i] = load(items[i]);
    FINISH(0)
}
INLINE int sum_add(Sum *sum, V item, int own) {
    long total;
    if (sum->phase != WHOLE || item.tag & ~BOOL
        || __builtin_add_overflow(sum->total.bits, item.bits, &total))
        return sum_other(sum, item, own);
    return sum->total.bits = total, 0;
}
INLINE int begin_loop(Loop *loop, V over, int own) {
    if (!is_a(over, &PyList_Type)) return begin_other(loop, over, own);
    loop->kind = LISTED, loop->at = 0, loop->items = &((PyListObject *)object(over))->ob_item;
    assign(loop->over, own ? over : keep(over))
    until_pause -= Py_SIZE(object(over));
    return -must_stop();
}
INLINE int begin_range(Loop *loop, V *args, int count, long own) {
    V first = count == 2 ? args[0] : Int(0), last = count ? args[count - 1] : Unset;
    if (count > 2 || RARE(first.tag | last.tag || !SMALL(first) || !SMALL(last)))
        return begin_steps(loop, args, count, own);
    loop->kind = COUNTING, loop->at = first.bits, loop->step = 1;
    return loop->stop = last.bits - first.bits, 0;
}
// These give UNSET at the end.
INLINE V next_item(Loop *loop) {
    if (RARE(loop->kind != LISTED)) return next_other(loop);
    return RARE(loop->at >= Py_SIZE(object(loop->over))) ? Unset : load((*loop->items)[loop->at++]);
}
INLINE V next_count(Loop *loop) {
    if (RARE(loop->kind != COUNTING)) return next_other(loop);
    if (RARE(loop->stop-- <= 0)) return Unset;
    return Int((loop->at += loop->step) - loop->step);
}

#define WAY(o, name) (&(name)->ways[Py_TYPE(o)->tp_version_tag & 7])
INLINE PyObject **field_slot(PyObject *o, Name *name, int is_read) {
    Way *way = WAY(o, name);
    if (RARE(way->field_version != Py_TYPE(o)->tp_version_tag)) return NULL;
    PyObject *dict, **fields = fields_of(o, &dict);
    if (RARE(!fields || !fields[way->index] || !(is_read || (way->is_settable && !dict))))
        return NULL;
    return fields + way->index;
}
INLINE PyObject *usual_method(PyObject *o, Name *name) {
    PyObject *dict;
    Way *way = WAY(o, name);
    if (RARE(way->version != Py_TYPE(o)->tp_version_tag || !way->is_method)) return NULL;
    int is_hidden = way->kind != OF_CLASS
                    && RARE(way->index != SHARED(Py_TYPE(o))->used || !fields_of(o, &dict));
    return is_hidden ? NULL : way->found;
}
INLINE V get_method(V a, Name *name) {
    PyObject *method = RARE(a.tag != OBJECT) ? NULL : usual_method(object(a), name);
    return RARE(!method) ? other_method(a, name) : Value(METHOD, (long)Py_NewRef(method));
}

// Where a name was in a dict of that size and kind. An entry that is not in use has no key.
#define LAYOUT(keys) (*(uint32_t *)&(keys)->log_size)
INLINE PyObject **hinted(PyObject *dict, Name *name) {
    TextEntry *entry = (TextEntry *)((char *)KEYS(dict) + name->offset);
    return RARE(LAYOUT(KEYS(dict)) != name->layout || entry->key != name->text) ? NULL
                                                                                : &entry->value;
}

// The first of `args` is the object whose attribute is called, or else room for one. The lowest bit
// of `own` is for the callee, and the others are for the arguments.
#define SITE_KEY(callee) \
    ((char *)(PyFunction_Check(object(callee)) ? PyFunction_GET_CODE(object(callee)) \
                                               : object(callee)) \
     + (callee.tag == METHOD))
INLINE V call(Site *site, V callee, V *args, int count, PyObject *keywords, long own) {
    V r = Pass, owner = args[0];
    if (site && !keywords
        && !RARE(!(callee.tag & OBJECT) || site->key != SITE_KEY(callee) || depth >= DEEPEST
                 || --until_pause < 0)) {
        int skip = callee.tag != METHOD && !site->first;
        if (callee.tag != METHOD && site->first) args[0] = Object(site->first);
        depth++, r = site->run(object(callee), args + skip, count - skip), depth--;
    }
    if (RARE(passed(r))) r = call_anew(site, callee, args, count, keywords);
    if (own & OWN_A) let_go(callee);
    if (own & OWN_B) let_go(owner);
    if (own & 4) drop(args[1]);
    if (own & 8) drop(args[2]);
    if (own >> 4) drop_each(args + 3, own >> 4);
    return r;
}
