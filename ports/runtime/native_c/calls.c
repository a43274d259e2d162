// Calls, inner functions and exceptions.

// What is called in the place of a function's code, or of a library's function. For the second,
// `names` are its parameters, and those that a call leaves out are UNSET.
typedef struct Target {
    void *key;
    Function run;
    int arity;
    PyObject *names;
} Target;
enum { TARGETS = 4096, MOST_ARGUMENTS = 62, MOST_CHANGES = 16, LIBRARY = -1, UNEVEN = -2 };
static Target targets[TARGETS];
static int target_count;
int depth;
static PyObject *identify, *frame_for, *frames, *resume, *init_text, *operator_texts[MATMULT + 1];
extern const Function FUNCTIONS[];

INLINE void *key_of(PyObject *o) {
    PyTypeObject *type = Py_TYPE(o);
    if (type == &PyFunction_Type) return PyFunction_GET_CODE(o);
    if (type == &PyMethodDescr_Type) return ((PyMethodDescrObject *)o)->d_method;
    return type == &PyCFunction_Type || type == &PyCMethod_Type
               ? (void *)((PyCFunctionObject *)o)->m_ml
               : o;
}
INLINE Target *place_of(void *key) {
    size_t at = (size_t)key * 0x9e3779b97f4a7c15UL >> 52;
    while (targets[at].key != key && targets[at].key) at = (at + 1) % TARGETS;
    return &targets[at];
}
static void enter_target(PyObject *o, Function run, int arity, PyObject *names) {
    Target *target = place_of(key_of(o));
    if (!target->key && ++target_count > TARGETS / 2) return;
    Py_INCREF(PyFunction_Check(o) ? PyFunction_GET_CODE(o)
                                  : o);  // so that its address stays its own
    *target = (Target){key_of(o), run, arity, Py_XNewRef(names)};
}
// The port's Python says, once for each code object, which of the compiled functions it is.
static Target *target_of(PyObject *function) {
    if (!place_of(key_of(function))->key && target_count < TARGETS / 2) {
        V at = take(PyObject_CallOneArg(identify, function));
        if (failed(at)) return NULL;
        PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
        int is_even = !code->co_kwonlyargcount && !(code->co_flags & (CO_VARARGS | CO_VARKEYWORDS));
        if (at.bits >= 0) CODES[at.bits] = (PyObject *)code;
        enter_target(function, at.bits < 0 ? NULL : FUNCTIONS[at.bits],
                     at.bits >= 0 && is_even ? code->co_argcount : UNEVEN,
                     code->co_localsplusnames);
    }
    return place_of(key_of(function));
}

// A compiled function has no frame, so a library is called from a stand-in for the line `where`.
// Warnings and log records then name that line, and a new class gets the right module.
static PyObject *resume_in_frame(PyObject *module, PyObject *address) {
    void **call = PyLong_AsVoidPtr(address);
    return ((PyObject * (*)(void *)) call[0])(call[1]);
}
static PyObject *in_frame(PyObject *(*run)(void *), void *details) {
    V at = Int(where), stand_in = where ? keep(lent_entry(frames, &at, ONE)) : Pass;
    if (stand_in.tag == UNSET) stand_in = take(BY_PYTHON(PyObject_CallOneArg(frame_for, o[0]), at));
    if (stand_in.tag != OBJECT) return failed(stand_in) ? NULL : run(details);
    void *call[] = {run, details};
    PyObject *r = BY_PYTHON(PyObject_Vectorcall(object(stand_in), o, 2, NULL), Object(resume),
                            Int((long)call));
    let_go(stand_in);
    if (r) return r;
    PyObject *type, *error, *trace;  // the compiled function adds that line itself
    PyErr_Fetch(&type, &error, &trace);
    PyObject *rest = trace ? (PyObject *)((PyTracebackObject *)trace)->tb_next : NULL;
    if (error && PyExceptionInstance_Check(error)) PyException_SetTraceback(error, rest ?: Py_None);
    PyErr_Restore(type, error, Py_XNewRef(rest));
    Py_XDECREF(trace);
    return NULL;
}

static long position_of(PyObject *word, PyObject *names, long first, long count) {
    for (long at = first; at < count; at++)
        if (equal_texts(word, PyTuple_GET_ITEM(names, at))) return at;
    return -1;
}
static V run_library(Target *target, PyObject *callee, V *args, int count, PyObject *keywords) {
    V given[8];
    int named = Py_SIZE(keywords), size = count -= named;
    if (count > 8) return Pass;
    FOR(i, 8) given[i] = i < count ? args[i] : Unset;
    FOR(i, named) {
        long at = position_of(PyTuple_GET_ITEM(keywords, i), target->names, count,
                              Py_SIZE(target->names));
        if (at < 0) return Pass;
        given[at] = args[count + i], size = Py_MAX(size, at + 1);
    }
    return target->run(callee, given, size);
}
// With keywords, defaults or stars.
static V run_uneven(Target *target, PyObject *function, V *args, int count, PyObject *keywords) {
    PyCodeObject *code = (PyCodeObject *)PyFunction_GET_CODE(function);
    PyObject *defaults = PyFunction_GET_DEFAULTS(function),
             *others = PyFunction_GET_KW_DEFAULTS(function);
    int named = keywords ? Py_SIZE(keywords) : 0, plain = code->co_argcount, is_wrong = 0;
    int listed = plain + code->co_kwonlyargcount, size = listed;
    V given[MOST_ARGUMENTS + 2], options = Unset, r = Pass;
    NEEDS(listed <= MOST_ARGUMENTS);
    if ((count -= named) > plain && !(code->co_flags & CO_VARARGS)) return Pass;
    FOR(i, listed) given[i] = i < count && i < plain ? keep(args[i]) : Unset;
    if (code->co_flags & CO_VARARGS)
        given[size++] = make_tuple(args + plain, Py_MAX(count - plain, 0), 0);
    if (code->co_flags & CO_VARKEYWORDS) given[size++] = options = make_dict(NULL, 0, 0);
    FOR(i, named) {
        PyObject *word = PyTuple_GET_ITEM(keywords, i);
        long at = position_of(word, target->names, code->co_posonlyargcount, listed);
        if (at >= 0 && given[at].tag == UNSET) given[at] = keep(args[count + i]);
        else
            is_wrong |= at >= 0 || options.tag != OBJECT
                        || set_item(options, Object(word), args[count + i]);
    }
    FOR(i, listed)
        if (given[i].tag == UNSET) {
            long at = i - plain + (defaults ? Py_SIZE(defaults) : 0);
            PyObject *usual = i < plain ? (at < 0 ? NULL : PyTuple_GET_ITEM(defaults, at))
                              : others  ? PyDict_GetItem(others, PyTuple_GET_ITEM(target->names, i))
                                        : NULL;
            if (usual) given[i] = load(usual);
        }
    FOR(i, size) is_wrong |= given[i].tag & (UNSET | FAILED);
    if (!is_wrong) depth++, r = target->run(function, given, size), depth--;
    FOR(i, size) let_go(given[i]);
    return is_wrong && PyErr_Occurred() ? Failed : r;
}

static V invoke_on(PyObject *callee, PyObject *first, V *args, int count, PyObject *keywords) {
    V all[MOST_ARGUMENTS + 1];
    all[0] = peek(first);
    FOR(i, count) all[i + 1] = args[i];
    return invoke(callee, all, count + 1, keywords);
}
static V construct(PyTypeObject *type, V *args, int count, PyObject *keywords) {
    if (Py_TYPE(type)->tp_call != PyType_Type.tp_call || type->tp_new != PyBaseObject_Type.tp_new)
        return Pass;
    PyObject *init = _PyType_Lookup(type, init_text);
    if (!init || !PyFunction_Check(init)) return Pass;
    Py_INCREF(init), where = 0;
    V made_one = made(new_instance(type));
    V r = failed(made_one) ? Failed : invoke_on(init, object(made_one), args, count, keywords);
    Py_DECREF(init);
    if (r.tag == OBJECT && object(r) == Py_None) return let_go(r), made_one;
    if (!failed(r))
        BY_PYTHON(PyErr_Format(PyExc_TypeError, "__init__() should return None, not '%s'",
                               Py_TYPE(o[0])->tp_name),
                  r);
    return let_go(r), let_go(made_one), Failed;
}
// `a + b` by the class's own method, where no other operand has a say.
static V own_operator(int how, V a, V b) {
    PyTypeObject *type = Py_TYPE(object(a));
    if (how & IN_PLACE || !(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) return Pass;
    if (b.tag & ~FLOAT && !is_a(b, type)) return Pass;
    PyObject *method = _PyType_Lookup(type, operator_texts[how >> 4]);
    if (!method || !PyFunction_Check(method)) return Pass;
    V r = invoke(Py_NewRef(method), (V[]){a, b}, 2, NULL);
    Py_DECREF(method);
    if (r.tag != OBJECT || object(r) != Py_NotImplemented) return r;
    return let_go(r), Pass;
}

static PyObject *from_python(PyObject *function, PyObject *const *args, size_t flags,
                             PyObject *keywords);
static vectorcallfunc interpret;
static PyObject *call_with(void *details) {
    void **parts = details;
    return ((vectorcallfunc)parts[0])(parts[1], parts[2], (size_t)parts[3], parts[4]);
}
// Plain classes, and what is written in C, seldom ask who called them. NumPy does, to warn.
static int may_see_frames(PyObject *callee) {
    if (Py_TYPE(callee) == &PyMethodDescr_Type) return PyDescr_TYPE(callee) == array_type;
    if (PyCFunction_Check(callee)) return !strcmp(((PyMethodDef *)key_of(callee))->ml_name, "warn");
    if (PyType_Check(callee)) return !PyType_CheckExact(callee);
    return PyFunction_Check(callee) || !strncmp(Py_TYPE(callee)->tp_name, "numpy", 5);
}
static __attribute__((noinline)) V invoke_otherwise(PyObject *callee, V *args, int count,
                                                    PyObject *keywords) {
    V r = Pass;
    long called_at = where;
    Target *target = PyFunction_Check(callee) ? target_of(callee) : place_of(key_of(callee));
    if (!target) return Failed;
    if (count >= MOST_ARGUMENTS) {
    } else if (target->run && target->arity != LIBRARY) {
        if (depth < DEEPEST) r = run_uneven(target, callee, args, count, keywords);
    } else if (target->run) {
        V all[MOST_ARGUMENTS + 1];
        PyObject *first = PyCFunction_Check(callee) ? PyCFunction_GET_SELF(callee) : NULL;
        int is_bound = first && !PyModule_Check(first);
        if (is_bound) all[0] = peek(first);
        FOR(i, count) all[i + is_bound] = args[i];
        if (keywords) r = run_library(target, callee, all, count + is_bound, keywords);
        else if (is_bound) r = target->run(callee, all, count + 1);
    } else if (PyType_Check(callee)) r = construct((PyTypeObject *)callee, args, count, keywords);
    if (!passed(r)) return r;
    PyObject *given[count + 1];
    FOR(i, count) given[i + 1] = boxed(args[i]);
    size_t flags = (count - (keywords ? Py_SIZE(keywords) : 0)) | PY_VECTORCALL_ARGUMENTS_OFFSET;
    vectorcallfunc how = PyObject_Vectorcall;
    if (PyFunction_Check(callee) && ((PyFunctionObject *)callee)->vectorcall == from_python) {
        how = interpret;  // which recurses with no use of the C stack, if it is left alone
        if (depth >= DEEPEST) ((PyFunctionObject *)callee)->vectorcall = interpret;
    }
    until_pause -= 256;
    void *details[] = {how, callee, given + 1, (void *)flags, keywords};
    where = depth < DEEPEST && may_see_frames(callee) ? called_at : 0;
    r = heard(in_frame(call_with, details));
    FOR(i, count) Py_DECREF(given[i + 1]);
    return r;
}
static V invoke(PyObject *callee, V *args, int count, PyObject *keywords) {
    if (PyMethod_Check(callee) && count < MOST_ARGUMENTS)
        return invoke_on(PyMethod_GET_FUNCTION(callee), PyMethod_GET_SELF(callee), args, count,
                         keywords);
    Target *target = place_of(key_of(callee));
    V r = Pass;
    if (keywords || !target->run) {
    } else if (target->arity == count && depth < DEEPEST) {
        if (must_stop()) return Failed;
        depth++, r = target->run(callee, args, count), depth--;
    } else if (target->arity == LIBRARY) {
        PyTypeObject *type = Py_TYPE(callee);
        PyObject *first = type == &PyCFunction_Type || type == &PyCMethod_Type
                              ? PyCFunction_GET_SELF(callee)
                              : NULL;
        if (type == &PyMethodDescr_Type
            && !(count && args->tag == OBJECT
                 && PyObject_TypeCheck(object(*args), PyDescr_TYPE(callee)))) {
        } else if (!first || PyModule_CheckExact(first)) r = target->run(callee, args, count);
        else if (!count) r = target->run(callee, &Object(first), 1);
    }
    return passed(r) ? invoke_otherwise(callee, args, count, keywords) : r;
}

// The lowest bit of `own` is for the callee, and the others are for the arguments.
static V apply_to(V callee, V *args, int count, long own) {
    V r = call_anew(NULL, callee, args - 1, count + 1, NULL);
    if (own & OWN_A) let_go(callee);
    drop_each(args, own >> 1);
    return r;
}
static V run_by_python(PyObject *callee, V *args, int count) {
    PyObject *given[MOST_ARGUMENTS + 1];
    FOR(i, count) given[i] = box(args[i]);
    until_pause -= 256;
    V r = heard(PyObject_Vectorcall(callee, given, count, NULL));
    FOR(i, count) Py_DECREF(given[i]);
    return r;
}
static V run_class(PyObject *callee, V *args, int count) {
    return construct((PyTypeObject *)callee, args, count, NULL);
}

// Notes at the site how to make the same call again.
static void remember(Site *site, V callee, int count, int has_keywords) {
    PyObject *o = object(callee), *function = o, *first = NULL;
    int is_builtin = Py_TYPE(o) == &PyCFunction_Type || Py_TYPE(o) == &PyCMethod_Type;
    int is_descriptor = Py_TYPE(o) == &PyMethodDescr_Type, skip = callee.tag != METHOD;
    if (PyMethod_Check(o)) function = PyMethod_GET_FUNCTION(o), first = PyMethod_GET_SELF(o);
    else if (is_builtin) first = PyCFunction_GET_SELF(o);
    if (first && PyModule_CheckExact(first)) first = NULL;
    Target *target = place_of(key_of(function));
    Function run = target->run;
    int is_own = run && target->arity != LIBRARY;
    if (is_own && !first) site->uneven = target;
    if (is_own ? target->arity != count - skip || first : site->changes >= MOST_CHANGES) return;
    if (has_keywords || (run && ((skip && is_descriptor) || (first && !skip)))) return;
    if (!run && PyType_Check(o)) run = run_class;
    if (!run && !first && (is_builtin || is_descriptor) && !may_see_frames(o)) run = run_by_python;
    if (!run) return;
    if (!is_own) Py_INCREF(o), site->changes++;  // for good, since a call of it may be under way
    site->key = SITE_KEY(callee), site->run = run, site->first = first;
}
V call_anew(Site *site, V callee, V *args, int count, PyObject *keywords) {
    if (!(callee.tag & OBJECT)) return take(BY_PYTHON(PyObject_CallNoArgs(o[0]), callee));
    int skip = callee.tag != METHOD;
    if (must_stop()) return Failed;
    Target *last = site && PyFunction_Check(object(callee)) ? site->uneven : NULL;
    if (last && last->key == key_of(object(callee)) && depth < DEEPEST
        && (keywords || last->arity != count - skip)) {
        V r = run_uneven(last, object(callee), args + skip, count - skip, keywords);
        if (!passed(r)) return r;
    } else if (site && site->key != SITE_KEY(callee)) remember(site, callee, count, !!keywords);
    return invoke(object(callee), args + skip, count - skip, keywords);
}

// A quick form that is given only numbers has no effects.
V lent_call(PyObject *callee, V *args, int count) {
    Target *target = place_of(key_of(callee));
    FOR(i, count) NEEDS(is_number(args[i]));
    NEEDS(target->run && target->arity == LIBRARY && Py_TYPE(callee) != &PyMethodDescr_Type);
    V r = target->run(callee, args, count);
    if (failed(r)) PyErr_Clear();
    return is_number(r) ? r : (let_go(r), Pass);
}

// A function's `vectorcall`, so that CPython's and libraries' own calls come to the compiled code.
static PyObject *from_python(PyObject *function, PyObject *const *args, size_t flags,
                             PyObject *keywords) {
    long count = PyVectorcall_NARGS(flags) + (keywords ? Py_SIZE(keywords) : 0);
    if (count > MOST_ARGUMENTS) return interpret(function, args, flags, keywords);
    V given[MOST_ARGUMENTS];
    FOR(i, count) given[i] = peek(args[i]);
    where = 0;
    V r = invoke(function, given, count, keywords);
    return failed(r) ? NULL : r.tag == OBJECT ? object(r) : box(r);
}
V make_function(PyObject *function, V code, V a, V b, int own) {
    PyObject *o = PyFunction_New(object(code), GLOBALS);
    if (o && (PyFunction_SetClosure(o, object(a)) || PyFunction_SetDefaults(o, object(b))))
        Py_CLEAR(o);
    Target *target = o ? target_of(o) : NULL;
    if (!target) Py_CLEAR(o);
    else if (target->run) ((PyFunctionObject *)o)->vectorcall = from_python;
    DROP_AB(own >> 1)
    return made(o);
}

void trace_back(PyObject *function, int line) {
    PyCodeObject *own = (PyCodeObject *)PyFunction_GET_CODE(function);
    PyObject *type, *error, *trace;
    PyErr_Fetch(&type, &error, &trace);
    const char *file = PyUnicode_AsUTF8(own->co_filename), *name = PyUnicode_AsUTF8(own->co_name);
    PyCodeObject *code =
        file && name ? PyCode_NewEmpty(file, name, own->co_firstlineno + line) : NULL;
    PyFrameObject *frame = code ? PyFrame_New(PyThreadState_Get(), code, GLOBALS, NULL) : NULL;
    PyErr_Restore(type, error, trace);
    if (frame) PyTraceBack_Here(frame);
    Py_XDECREF(frame), Py_XDECREF(code);
}
void fail_in_generator(void) {
    if (PyErr_ExceptionMatches(PyExc_StopIteration))
        _PyErr_FormatFromCause(PyExc_RuntimeError, "generator raised StopIteration");
}
void catch_error(V *error, V *outer) {
    PyObject *type, *value, *trace;
    PyErr_Fetch(&type, &value, &trace);
    PyErr_NormalizeException(&type, &value, &trace);
    if (trace) PyException_SetTraceback(value, trace);
    Py_XDECREF(type), Py_XDECREF(trace);
    *error = Object(value), *outer = Object(PyErr_GetHandledException() ?: Py_NewRef(Py_None));
    PyErr_SetHandledException(value);
}
void end_handling(V *error, V *outer) {
    PyErr_SetHandledException(object(*outer));
    assign(*error, Unset)
    assign(*outer, Unset)
}
void raise_again(V error) {
    PyObject *value = error.tag == UNSET ? PyErr_GetHandledException() : boxed(error);
    if (!value) PyErr_SetString(PyExc_RuntimeError, "No active exception to reraise");
    else PyErr_Restore(Py_NewRef(Py_TYPE(value)), value, PyException_GetTraceback(value));
}
int is_caught_by(V a, V b, int own) {
    int r = BY_PYTHON(PyErr_GivenExceptionMatches(o[0], o[1]), a, b);
    DROP_AB(own)
    return r;
}
