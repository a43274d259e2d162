// Quick forms of builtins, `math` and `deepcopy`. Each gives PASS for what it is not sure of.

static struct {
    const char *name;
    Function run;
} forms[128];
static int form_count;
#define QUICK(form) \
    static V quick_##form(PyObject *callee, V *a, int n); \
    __attribute__((constructor)) static void list_##form##_as_quick(void) { \
        forms[form_count].name = #form, forms[form_count++].run = quick_##form; \
    } \
    static V quick_##form(PyObject *callee, V *a, int n)
#define given(at) (n > (at) && a[at].tag != UNSET && !is_a(a[at], Py_TYPE(Py_None)))
#define is_real(v) (is_number(v) && isfinite(as_double(v)))
#define nothing_or_failed(status) ((status) ? Failed : keep(None))

QUICK(len) {
    long size = n == 1 && a[0].tag == OBJECT ? lent_length(object(a[0])) : UNSURE;
    return size == UNSURE ? Pass : Int(size);
}
QUICK(format) {
    NEEDS(n == 1 && a[0].tag == INT);
    char digits[20], *end = digits + 20, *at = end;
    for (size_t rest = a->bits < 0 ? -a->bits : a->bits; rest || at == end; rest /= 10)
        *--at = '0' + rest % 10;
    if (a->bits < 0) *--at = '-';
    return made(PyUnicode_FromStringAndSize(at, end - at));
}
QUICK(complex) {
    NEEDS(n == 2 && a[0].tag <= FLOAT && a[1].tag <= FLOAT);
    return made(PyComplex_FromDoubles(as_double(a[0]), as_double(a[1])));
}
QUICK(abs) {
    if (n == 1 && is_a(a[0], &PyComplex_Type)) {
        double size = hypot(COMPLEX(a[0]).real, COMPLEX(a[0]).imag);
        return isfinite(size) ? Float(size) : Pass;
    }
    NEEDS(n == 1 && a[0].tag <= NP_FLOAT && a[0].bits != LONG_MIN);
    return a[0].tag & FLOAT ? Real(a[0].tag, fabs(real(a[0]))) : Value(a[0].tag, labs(a[0].bits));
}
static V to_int(double x) { return fabs(x) < 9e18 ? Int((long)x) : Pass; }
QUICK(int) {
    NEEDS(n == 1 && is_number(a[0]));
    return a[0].tag & FLOAT ? to_int(real(a[0])) : Int(a[0].bits);
}
QUICK(float) {
    NEEDS(n == 1 && is_number(a[0]));
    return Float(as_double(a[0]));
}
QUICK(round) {
    NEEDS(n == 1 || (n == 2 && a[1].tag == INT));
    NEEDS(a[0].tag & FLOAT);
    if (n == 1) return to_int(nearbyint(real(a[0])));
    NEEDS(a[1].bits >= 0 && a[1].bits < 16);
    double scale = whole_binary(POW, 10, a[1].bits).bits, scaled = real(a[0]) * scale;
    NEEDS(fabs(scaled) < 1e12 && fabs(scaled - nearbyint(scaled)) < 0.499);  // clear of a tie
    return Real(a[0].tag, nearbyint(scaled) / scale);
}
QUICK(power) { return n == 2 ? lent_binary(POW, a[0], a[1]) : Pass; }
QUICK(floor) { return n == 1 && a[0].tag & FLOAT ? to_int(floor(real(a[0]))) : Pass; }
QUICK(ceil) { return n == 1 && a[0].tag & FLOAT ? to_int(ceil(real(a[0]))) : Pass; }
#define MATH(name, count, ...) \
    QUICK(name) { \
        NEEDS(n == count && is_real(a[0]) && is_real(a[count - 1])); \
        double x = as_double(a[0]), y = as_double(a[count - 1]), r = name(__VA_ARGS__); \
        return isfinite(r) ? Float(r) : Pass; \
    }
MATH(sqrt, 1, x)
MATH(exp, 1, x)
MATH(log, 1, x)
MATH(sin, 1, x)
MATH(cos, 1, x)
MATH(tanh, 1, x)
MATH(fabs, 1, x)
MATH(atan2, 2, x, y)
MATH(pow, 2, x, y)

// Its parameters are (values, _, _, _, key).
static V extreme(int op, V *a, int n) {
    V key = n == 5 && a[1].tag == UNSET ? a[4] : Unset, best = Unset, least = Unset, item;
    if (n >= 2 && n <= 4) {
        best = a[0];
        for (int i = 1; i < n; i++) {
            int is_better = test_any(op << 4, a[i], best);
            if (is_better < 0) return Failed;
            if (is_better) best = a[i];
        }
        return keep(best);
    }
    NEEDS((n == 1 || (key.tag == OBJECT && given(4))) && a[0].tag == OBJECT);
    LOOP(loop);
    if (begin_loop(&loop, a[0], 0)) return Failed;
    while (!((item = next_item(&loop)).tag & (UNSET | FAILED))) {
        V size = n == 1 ? keep(item) : apply_to(key, &item, 1, 0);
        int is_better = failed(size) ? -1 : best.tag == UNSET ? 1 : test_any(op << 4, size, least);
        if (is_better > 0) {
            assign(best, item)
            assign(least, size)
            continue;
        }
        let_go(item), let_go(size);
        if (is_better < 0) {
            item = Failed;
            break;
        }
    }
    let_go(loop.over), let_go(least);
    if (failed(item)) return let_go(best), Failed;
    return best.tag == UNSET ? Pass : best;
}
QUICK(min) { return extreme(Py_LT, a, n); }
QUICK(max) { return extreme(Py_GT, a, n); }
QUICK(sum) {
    NEEDS(n == 1);
    LOOP(loop);
    Sum sum = {WHOLE, Int(0)};
    V item = Failed;
    if (!begin_loop(&loop, a[0], 0))
        while (!((item = next_item(&loop)).tag & (UNSET | FAILED)))
            if (sum_add(&sum, item, OWN_B)) {
                item = Failed;
                break;
            }
    let_go(loop.over);
    return failed(item) ? (let_go(sum.total), Failed) : sum_of(&sum);
}
QUICK(append) {
    NEEDS(n == 2 && is_a(a[0], &PyList_Type));
    return nothing_or_failed(list_add(a[0], a[1], 0));
}
QUICK(add) {
    NEEDS(n == 2 && is_a(a[0], &PySet_Type));
    return nothing_or_failed(set_add(a[0], a[1], 0));
}
QUICK(index) {
    NEEDS(n == 2 && is_listed(a[0]));
    long at = find_item(a[0], a + 1, ONE);
    return at < 0 ? Pass : Int(at);
}
QUICK(remove) {
    NEEDS(n == 2 && is_a(a[0], &PyList_Type));
    long at = find_item(a[0], a + 1, ONE);
    return at < 0 ? Pass : nothing_or_failed(PyList_SetSlice(object(a[0]), at, at + 1, NULL));
}
QUICK(count) {
    NEEDS(n == 2 && is_listed(a[0]));
    long count = 0;
    FOR(i, Py_SIZE(object(a[0]))) {
        int is_equal = equal_item(a[1], ITEMS(a[0])[i], 0);
        NEEDS(is_equal != UNSURE);
        count += is_equal;
    }
    return Int(count);
}
QUICK(pop) {
    NEEDS((n == 1 || n == 2) && is_a(a[0], &PyList_Type));
    PyObject **slot = listed_slot(a[0], n == 2 ? a[1] : Int(-1));
    long size = Py_SIZE(object(a[0])) - 1, room = ((PyListObject *)object(a[0]))->allocated;
    NEEDS(slot && (room < 32 || size > room / 2));  // or it has to shrink
    PyObject *item = *slot;
    memmove(slot, slot + 1, (ITEMS(a[0]) + size - slot) * sizeof *slot);
    Py_SET_SIZE(object(a[0]), size);
    return take(item);
}
QUICK(isinstance) {
    NEEDS(n == 2 && a[1].tag == OBJECT);
    static Name class_name;
    if (!class_name.text) set_name(&class_name, PyUnicode_FromString("__class__"));
    PyTypeObject *type = a[0].tag == OBJECT ? Py_TYPE(object(*a)) : BY_PYTHON(Py_TYPE(*o), *a);
    int is_tuple = is_a(a[1], &PyTuple_Type);
    NEEDS(type->tp_getattro == PyObject_GenericGetAttr);  // or it may claim another class
    if (a[0].tag == OBJECT)
        NEEDS(Py_TYPE(way_of(object(*a), &class_name)->found) == &PyGetSetDescr_Type);
    FOR(i, is_tuple ? Py_SIZE(object(a[1])) : 1) {
        PyObject *class = is_tuple ? ITEMS(a[1])[i] : object(a[1]);
        NEEDS(PyType_CheckExact(class));
        if ((void *)type == class || PyType_IsSubtype(type, (void *)class)) return Bool(1);
    }
    return Bool(0);
}
QUICK(get) {
    NEEDS((n == 2 || n == 3) && a[0].tag == OBJECT);
    V r = lent_entry(object(a[0]), a + 1, ONE);
    return keep(r.tag != UNSET ? r : n == 3 ? a[2] : None);
}

// A logger notes the levels that it drops. A class of the program's own may have other rules.
QUICK(debug) {
    static Name levels;
    if (!levels.text) set_name(&levels, PyUnicode_FromString("_cache"));
    NEEDS(n > 1 && a[0].tag == OBJECT && !strcmp(Py_TYPE(object(a[0]))->tp_name, "Logger"));
    V known = lent_attribute(object(a[0]), &levels, 0);
    V is_on = known.tag == OBJECT ? lent_item(object(known), Int(10), 0) : Pass;
    return is_on.tag == BOOL && !is_on.bits ? keep(None) : Pass;
}

// The way that `heapq` takes is found first, so that nothing has moved if a comparison is unsure.
#define IS_LESS(a, b) ({ int is_less = lent_test(Py_LT, a, b); NEEDS(is_less != UNSURE); is_less; })
static V risen(PyObject **items, long at, V item) {
    while (at && IS_LESS(item, peek(items[(at - 1) / 2]))) at = (at - 1) / 2;
    return Int(at);
}
QUICK(heappush) {
    NEEDS(n == 2 && is_a(a[0], &PyList_Type));
    long at = Py_SIZE(object(a[0]));
    V place = risen(ITEMS(a[0]), at, a[1]);
    NEEDS(!passed(place));
    if (list_add(a[0], a[1], 0)) return Failed;
    PyObject **items = ITEMS(a[0]), *item = items[at];
    for (; at > place.bits; at = (at - 1) / 2) items[at] = items[(at - 1) / 2];
    return items[at] = item, keep(None);
}
QUICK(heappop) {
    NEEDS(n == 1 && is_a(a[0], &PyList_Type) && Py_SIZE(object(a[0])));
    long size = Py_SIZE(object(a[0])) - 1, way[64] = {0}, steps = 0;
    PyObject **items = ITEMS(a[0]), *least = *items, *last = items[size];
    for (long at = 1; at < size; at = 2 * way[steps] + 1)
        way[++steps] = at + (at + 1 < size && !IS_LESS(peek(items[at]), peek(items[at + 1])));
    while (steps && IS_LESS(peek(last), peek(items[way[steps]]))) steps--;
    FOR(i, steps) items[way[i]] = items[way[i + 1]];
    items[way[steps]] = last, Py_SET_SIZE(object(a[0]), size);
    return take(least);
}

// What has one reference cannot be met twice, and so needs no place in the memo.
static PyObject *deep_copy(PyObject *how, PyObject *o, PyObject *memo), *copies_plainly;
static int copy_entries(PyObject *how, PyObject *from, PyObject *to, PyObject *memo) {
    PyObject *key, *value, *items = PyDict_Copy(from);
    int is_wrong = !items;
    for (Py_ssize_t at = 0; !is_wrong && PyDict_Next(items, &at, &key, &value);) {
        value = deep_copy(how, value, memo), key = value ? deep_copy(how, key, memo) : NULL;
        is_wrong = !key || PyDict_SetItem(to, key, value);
        Py_XDECREF(key), Py_XDECREF(value);
    }
    Py_XDECREF(items);
    return is_wrong;
}
static PyObject *deep_copy(PyObject *how, PyObject *o, PyObject *memo) {
    V v = peek(o);
    if (v.tag != OBJECT || o == Py_None || PyUnicode_CheckExact(o)) return Py_NewRef(o);
    int is_constant = PyTuple_CheckExact(o), is_object = 0, is_wrong = 0;
    FOR(i, is_constant ? Py_SIZE(o) : 0)
        is_constant &= peek(PyTuple_GET_ITEM(o, i)).tag != OBJECT
                       || PyUnicode_CheckExact(PyTuple_GET_ITEM(o, i));
    if (is_constant) return Py_NewRef(o);
    if (!PyList_CheckExact(o) && !PyDict_CheckExact(o)) {
        V answer = take(PyObject_CallOneArg(copies_plainly, (PyObject *)Py_TYPE(o)));
        if (failed(answer)) return NULL;
        if (!(is_object = answer.bits)) return PyObject_CallFunctionObjArgs(how, o, memo, NULL);
    }
    PyObject **known = Py_REFCNT(o) > 1 ? dict_slot(memo, &Int((long)o), ONE) : NULL;
    if (known > DOUBT) return Py_NewRef(*known);
    if (Py_EnterRecursiveCall(" in deepcopy")) return NULL;
    PyObject *copy = is_object              ? PyBaseObject_Type.tp_new(Py_TYPE(o), no_items, NULL)
                     : PyList_CheckExact(o) ? PyList_GetSlice(o, 0, Py_SIZE(o))
                                            : PyDict_New();
    if (!copy || (Py_REFCNT(o) > 1 && set_item(Object(memo), Int((long)o), Object(copy))))
        is_wrong = 1;
    else if (is_object) {
        PyObject *from = PyObject_GenericGetDict(o, NULL),
                 *to = from ? PyObject_GenericGetDict(copy, NULL) : NULL;
        is_wrong = !to || copy_entries(how, from, to, memo);
        Py_XDECREF(from), Py_XDECREF(to);
    } else if (PyDict_CheckExact(o)) is_wrong = copy_entries(how, o, copy, memo);
    else
        for (long i = 0; !is_wrong && i < Py_SIZE(copy); i++) {
            PyObject *item = PyList_GET_ITEM(copy, i);
            if (peek(item).tag != OBJECT || Py_REFCNT(item) < 2) continue;
            Py_DECREF(item),
                PyList_SET_ITEM(copy, i, Py_NewRef(Py_None));  // the original still has it
            is_wrong = !(item = deep_copy(how, item, memo)) || PyList_SetItem(copy, i, item);
        }
    Py_LeaveRecursiveCall();
    if (is_wrong) Py_CLEAR(copy);
    return copy;
}
QUICK(deepcopy) {
    NEEDS(n == 1 && a[0].tag == OBJECT);
    PyObject *memo = PyDict_New(), *copy = memo ? deep_copy(callee, object(a[0]), memo) : NULL;
    Py_XDECREF(memo);
    return take(copy);
}
