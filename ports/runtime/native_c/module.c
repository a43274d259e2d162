// What the port's Python calls.

#define EXPORT(name) static PyObject *export_##name(PyObject *module, PyObject *args)
#define EACH(into, tuple) \
    FOR(i, Py_SIZE(tuple)) into[i] = (void *)PyTuple_GET_ITEM(tuple, i)

// These keep their arguments for good.
EXPORT(start) {
    PyObject *constants, *names, *specials;
    if (!PyArg_ParseTuple(Py_NewRef(args), "OOOOOOOOOOOOOOO", &constants, &names, &specials,
                          &identify, &frame_for, &frames, &do_nothing, &copies_plainly,
                          &is_one_element, &default_dict, &counter_type, &deque_type, &part_type,
                          &random_type, &plain_class))
        return NULL;
    FOR(i, Py_SIZE(constants)) K[i] = peek(PyTuple_GET_ITEM(constants, i));
    FOR(i, Py_SIZE(names)) set_name(&N[i], Py_NewRef(PyTuple_GET_ITEM(names, i)));
    EACH(operator_texts, specials);
    FOR(i, 262) small_ints[i] = PyLong_FromLong(i - 5);
    set_name(&gauss_name, PyUnicode_FromString("gauss_next"));
    init_text = PyUnicode_InternFromString("__init__"), no_items = PyTuple_New(0);
    static PyMethodDef resuming = {"resume", resume_in_frame, METH_O};
    resume = PyCFunction_New(&resuming, NULL);
    interpret = ((PyFunctionObject *)do_nothing)->vectorcall;
    Py_RETURN_NONE;
}
// It only reads. The dict has the object's second field under `key`, which the set holds too.
EXPORT(knows_layouts) {
    PyObject *o, *dict, *set, *key, *number, *own;
    if (!PyArg_ParseTuple(args, "OOOOO", &o, &dict, &set, &key, &number)) return NULL;
    PyObject **slot = dict_slot(dict, &Object(key), ONE), **fields = fields_of(o, &own);
    return PyBool_FromLong(hash_of(Object(key)) == PyObject_Hash(key) && slot > DOUBT && fields
                           && !own && *slot == PyDict_GetItem(dict, key) && fields[1] == *slot
                           && SHARED(Py_TYPE(o))->used == 2
                           && in_set((PySetObject *)set, &Object(key), ONE) == 1
                           && peek(number).bits == PyLong_AsLong(number));
}
EXPORT(use_arrays) {
    PyObject *api, *scalars, *bools, *kinds;
    int is_second;
    if (!PyArg_ParseTuple(Py_NewRef(args), "OOOOOOOp", &api, &array_type, &word_type, &array_text,
                          &scalars, &bools, &kinds, &is_second))
        return NULL;
    numpy_api = PyCapsule_GetPointer(api, NULL);
    EACH(scalar_types, scalars);
    EACH(numpy_bools, bools);
    EACH(dtypes, kinds);
    void **routines =
        is_second ? ((void **(*)(Dtype *))numpy_api[365])(dtypes[F8]) : ((void ***)dtypes[F8])[8];
    dot_routine = routines[27];
    Py_RETURN_NONE;
}
EXPORT(use_ufuncs) {
    Py_INCREF(args);
    EACH(arithmetic, PyTuple_GET_ITEM(args, 0));
    EACH(comparisons, PyTuple_GET_ITEM(args, 1));
    square = (Ufunc *)PyTuple_GET_ITEM(args, 2);
    Py_RETURN_NONE;
}
// It finds where a generator keeps its copy of what the capsule holds.
EXPORT(use_generator) {
    PyObject *o, *capsule;
    int is_legacy;
    if (!PyArg_ParseTuple(args, "OOpkk", &o, &capsule, &is_legacy, &new_normal, &new_exponential))
        return NULL;
    Bits *bits = PyCapsule_GetPointer(capsule, "BitGenerator");
    if (!bits) return NULL;
    for (long at = 16; at + (long)sizeof(Bits) <= Py_TYPE(o)->tp_basicsize; at += 8) {
        Bits *copy = (Bits *)((char *)o + at);
        if (memcmp(copy, bits, offsetof(Bits, own)) || (is_legacy && copy->own != copy)) continue;
        if (is_legacy) legacy_type = Py_TYPE(o), legacy_offset = at;
        else generator_type = Py_TYPE(o), generator_offset = at;
    }
    Py_RETURN_NONE;
}
// With no such form, the function is left to itself again.
EXPORT(quicken) {
    PyObject *function, *names;
    const char *form;
    if (!PyArg_ParseTuple(args, "OsO", &function, &form, &names)) return NULL;
    Function run = NULL;
    FOR(i, form_count)
        if (!strcmp(form, forms[i].name)) run = forms[i].run;
    enter_target(function, run, LIBRARY, names);
    Py_RETURN_NONE;
}
static PyObject *export_call(PyObject *module, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    return from_python(args[0], args + 1, count - 1, keywords);
}
// Sends all calls of these functions to their compiled code, or no longer.
EXPORT(divert) {
    PyObject *functions;
    int is_on;
    if (!PyArg_ParseTuple(args, "O!p", &PyList_Type, &functions, &is_on)) return NULL;
    FOR(i, Py_SIZE(functions)) {
        PyFunctionObject *function = (PyFunctionObject *)PyList_GET_ITEM(functions, i);
        Target *target = PyFunction_Check(function) ? target_of((PyObject *)function) : NULL;
        if (PyErr_Occurred()) return NULL;
        if (target && target->run && function->vectorcall == (is_on ? interpret : from_python))
            function->vectorcall = is_on ? from_python : interpret;
    }
    Py_RETURN_NONE;
}
#define METHOD_OF(name) {#name, export_##name, METH_VARARGS}
static PyMethodDef methods[] = {
    METHOD_OF(start), METHOD_OF(knows_layouts), METHOD_OF(use_arrays), METHOD_OF(use_ufuncs),
    METHOD_OF(use_generator), METHOD_OF(quicken), METHOD_OF(divert),
    {"call", (PyCFunction)export_call, METH_FASTCALL | METH_KEYWORDS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "compiled", NULL, -1, methods};
#pragma GCC visibility pop
PyMODINIT_FUNC PyInit_compiled(void) { return PyModule_Create(&definition); }
