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
enum { OTHER, FIELD, UNLISTED, SLOT, PROPERTY, OF_CLASS, OF_MODULE };
#define SHARED(type) ((Keys *)((PyHeapTypeObject *)(type))->ht_cached_keys)

// The values for the shared keys, or NULL. `dict` is the object's own, if it has made one.
INLINE PyObject **fields_of(PyObject *o, PyObject **dict) {
    *dict = ((PyObject **)o)[-3];
#if VERSION == 11
    if (!*dict) return ((PyObject ***)o)[-4];
#elif VERSION == 12
    if ((long)*dict & 1) {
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

// A NaN keeps its box, since containers and `is` go by its identity.
INLINE V load(PyObject *o) {
    PyTypeObject *type = Py_TYPE(o);
    if (type == &PyLong_Type) {
        if (IS_ONE_DIGIT(o)) return Int(SIGN(o) * DIGITS(o)[0]);
    } else if (type == &PyFloat_Type) {
        if (!isnan(PyFloat_AS_DOUBLE(o))) return Float(PyFloat_AS_DOUBLE(o));
    } else if (type->tp_flags & (Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_UNICODE_SUBCLASS))
        return Object(Py_NewRef(o));
    else if (o == Py_None) return Object(Py_NewRef(o));
    return load_rare(o);
}
#define FINISH(result) \
    { \
        __auto_type r = result; \
        if (own & OWN_A) Py_DECREF(object(a)); \
        return r; \
    }
#define STORE(slot, value) FINISH((store_in(slot, value), 0))

INLINE PyObject **item_slot(V a, V key, int is_read) {
    if (a.tag != OBJECT || key.tag != INT) return NULL;
    PyObject *o = object(a), **items;
    if (Py_TYPE(o) == &PyList_Type) items = ((PyListObject *)o)->ob_item;
    else if (is_read && Py_TYPE(o) == &PyTuple_Type) items = ((PyTupleObject *)o)->ob_item;
    else return NULL;
    long at = __builtin_constant_p(key.bits) && key.bits < 0 ? key.bits + Py_SIZE(o) : key.bits;
    return (size_t)at < (size_t)Py_SIZE(o) ? items + at : NULL;
}
INLINE V get_item(V a, V key, int own) {
    PyObject **slot = item_slot(a, key, 1);
    if (slot) FINISH(load(*slot))
    return other_item(a, key, own);
}
INLINE int set_item(V a, V key, V value, int own) {
    PyObject **slot = item_slot(a, key, 0);
    if (slot) STORE(slot, value)
    return set_other_item(a, key, (V[]){value}, own);
}
INLINE V get_nested(V a, V first, V second, int own) {
    PyObject **slot = item_slot(a, first, 1);
    if (slot && (slot = item_slot(Object(*slot), second, 1))) FINISH(load(*slot))
    return other_nested(a, first, second, own);
}
INLINE int set_nested(V a, V first, V second, V value, int own) {
    PyObject **slot = item_slot(a, first, 1);
    if (slot && (slot = item_slot(Object(*slot), second, 0))) STORE(slot, value)
    return set_other_nested(a, (V[]){first, second}, (V[]){value}, own);
}
INLINE int append(V a, V b, int own) {
    PyListObject *list = (PyListObject *)object(a);
    if (!(b.tag & OBJECT) || Py_SIZE(list) >= list->allocated) return list_add(a, b, own);
    list->ob_item[list->ob_base.ob_size++] = own & OWN_B ? object(b) : Py_NewRef(object(b));
    FINISH(0)
}
INLINE V length(V a, int own) {
    if (is_a(a, &PyList_Type)) FINISH(Int(Py_SIZE(object(a))))
    return other_length(a, own);
}
INLINE int unpack(V a, V *parts, int count, int own) {
    if (!is_listed(a) || Py_SIZE(object(a)) != count) return unpack_other(a, parts, count, own);
    PyObject **items = ITEMS(a);
    FOR(i, count) parts[i] = load(items[i]);
    FINISH(0)
}
// These give UNSET at the end.
INLINE V next_item(Loop *loop) {
    if (loop->kind != LISTED) return next_other(loop);
    return loop->at < Py_SIZE(object(loop->over)) ? load(ITEMS(loop->over)[loop->at++]) : Unset;
}
INLINE V next_count(Loop *loop) {
    if (RARE(loop->kind != COUNTING)) return next_other(loop);
    if (!loop->stop--) return Unset;
    return Int((loop->at += loop->step) - loop->step);
}

#define WAY(a, name) (&name->ways[Py_TYPE(object(a))->tp_version_tag & 7])
INLINE PyObject **field_slot(V a, Name *name, int is_read) {
    if (a.tag != OBJECT) return NULL;
    Way *way = WAY(a, name);
    if (RARE(way->field_version != Py_TYPE(object(a))->tp_version_tag)) return NULL;
    PyObject *dict, **fields = fields_of(object(a), &dict);
    if (RARE(!fields || !fields[way->index] || !(is_read || (way->is_settable && !dict))))
        return NULL;
    return fields + way->index;
}
INLINE V get_attribute(V a, Name *name, int own) {
    PyObject **slot = field_slot(a, name, 1);
    if (slot) FINISH(load(*slot))
    return other_attribute(a, name, own);
}
INLINE int set_attribute(V a, Name *name, V b, int own) {
    PyObject **slot = field_slot(a, name, 0);
    if (!slot) return set_other_attribute(a, name, b, own);
    store_in(slot, b);
    if (own & OWN_B) let_go(b);
    FINISH(0)
}
INLINE V get_method(V a, Name *name) {
    if (a.tag != OBJECT) return other_method(a, name);
    PyObject *dict;
    PyTypeObject *type = Py_TYPE(object(a));
    Way *way = WAY(a, name);
    if (way->version == type->tp_version_tag && way->is_method
        && (way->kind == OF_CLASS
            || (way->index == SHARED(type)->used && fields_of(object(a), &dict))))
        return Value(METHOD, (long)Py_NewRef(way->found));
    return other_method(a, name);
}

INLINE PyObject **hinted(PyObject *dict, PyObject *text, long hint) {
    Keys *keys = KEYS(dict);
    TextEntry *entry = (TextEntry *)ENTRIES(keys) + hint;
    return keys->kind == TEXT_KEYS && hint < keys->used && entry->key == text ? &entry->value
                                                                              : NULL;
}
INLINE V get_global(PyObject *function, Name *name) {
    PyObject **slot = hinted(GLOBALS, name->text, name->hint);
    return RARE(!slot) ? other_global(function, name) : load(*slot);
}

// The first of `args` is the object whose attribute is called, or else room for one. The lowest bit
// of `own` is for the callee, and the others are for the arguments.
#define SITE_KEY(callee) \
    ((char *)(PyFunction_Check(object(callee)) ? PyFunction_GET_CODE(object(callee)) \
                                               : object(callee)) \
     + (callee.tag == METHOD))
INLINE V call(Site *site, V callee, V *args, int count, PyObject *keywords, long own) {
    V r = Pass, owner = args[0];
    if (site && callee.tag & OBJECT && site->key == SITE_KEY(callee) && depth < DEEPEST
        && --until_pause >= 0) {
        int skip = callee.tag != METHOD && !site->first;
        if (site->first) args[0] = Object(site->first);
        depth++, r = site->run(object(callee), args + skip, count - skip), depth--;
    }
    if (passed(r)) r = call_anew(site, callee, args, count, keywords);
    if (own & OWN_A) let_go(callee);
    if (own & OWN_B) let_go(owner);
    if (own & 4) drop(args[1]);
    if (own >> 3) drop_each(args + 2, own >> 3);
    return r;
}
