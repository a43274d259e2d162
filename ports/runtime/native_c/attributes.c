// Attributes, globals and cells.

#define is_method(o) (Py_TYPE(o)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR)

INLINE void note_new_field(PyObject **fields, int at) {
    uint8_t *bytes = (uint8_t *)fields;
    if (VERSION < 13) {
        int size = ++bytes[-2];
        bytes[-2 - size] = at;
    } else bytes[8 * bytes[-8] + bytes[-7]++] = at;
}

static void set_name(Name *name, PyObject *text) {
    PyUnicode_InternInPlace(&text);
    name->text = text, name->of_class.version = name->layout = -1;
    FOR(i, 8) name->ways[i].version = name->ways[i].field_version = -1;
}
static Way *learn(PyTypeObject *type, Name *name) {
    PyObject *found = _PyType_Lookup(type, name->text);  // which gives the type a version
    Way *way = &name->ways[type->tp_version_tag & 7];
    int is_data = found && Py_TYPE(found)->tp_descr_set;
    int is_plain = !found || !Py_TYPE(found)->tp_descr_get || is_method(found);
    *way = (Way){type->tp_version_tag ?: -1L,
                 -1,
                 found,
                 0,
                 OTHER,
                 type->tp_setattro == PyObject_GenericSetAttr};
    if (type == &PyModule_Type && !found) way->kind = OF_MODULE;
    else if (type->tp_getattro != PyObject_GenericGetAttr || !type->tp_version_tag) return way;
    else if (is_data && Py_TYPE(found) == &PyProperty_Type && ((PyObject **)(found + 1))[0])
        way->kind = PROPERTY;
    else if (is_data && Py_TYPE(found) == &PyMemberDescr_Type) {
        PyMemberDef *member = ((PyMemberDescrObject *)found)->d_member;
        if (member->type == T_OBJECT_EX && !member->flags
            && PyType_IsSubtype(type, PyDescr_TYPE(found)))
            way->kind = SLOT, way->index = member->offset;
    } else if (is_data && Py_TYPE(found) == part_type && PyType_IsSubtype(type, &PyTuple_Type))
        way->kind = PART, way->index = *(long *)(found + 1);
    else if (is_data || !is_plain) return way;
    else if (type->tp_flags & Py_TPFLAGS_MANAGED_DICT) {
        Keys *keys = SHARED(type);
        TextEntry *entry = keys ? find_entry(keys, &Object(name->text), ONE) : DOUBT;
        if (!entry) way->kind = UNLISTED, way->index = keys->used;
        else if (entry != DOUBT) way->kind = FIELD, way->index = entry - ENTRY(keys, 0);
    } else if (!type->tp_dictoffset && found) way->kind = OF_CLASS;
    if (way->kind == FIELD) way->field_version = way->version;
    way->is_method = found && is_method(found) && (way->kind == OF_CLASS || way->kind == UNLISTED);
    return way;
}
INLINE Way *way_of(PyObject *o, Name *name) {
    PyTypeObject *type = Py_TYPE(o);
    Way *way = WAY(o, name);
    int is_old = way->version != type->tp_version_tag
                 || (way->kind == UNLISTED && way->index != SHARED(type)->used);
    return RARE(is_old) ? learn(type, name) : way;
}

// A class's own attribute, such as a constant, an enum's member or a static method.
static V class_attribute(PyTypeObject *type, Name *name) {
    PyTypeObject *meta = Py_TYPE(type);
    PyObject *found = _PyType_Lookup(type, name->text);
    int is_usual = meta->tp_getattro == PyType_Type.tp_getattro;
    if (!found || !is_usual || way_of((PyObject *)type, name)->found) return Pass;
    if (Py_TYPE(found) == &PyStaticMethod_Type) found = ((PyObject **)(found + 1))[0];
    else if (Py_TYPE(found)->tp_descr_get && !PyFunction_Check(found)) return Pass;
    if (found && type->tp_version_tag)
        name->of_class = (Way){type->tp_version_tag, meta->tp_version_tag, found};
    return found ? peek(found) : Pass;
}

// A METHOD still needs the object as its first argument.
V lent_attribute(PyObject *o, Name *name, int is_called) {
    PyObject *dict, **fields, **slot = NULL;
    if (PyType_Check(o)) {
        int is_known = ((PyTypeObject *)o)->tp_version_tag == name->of_class.version
                       && Py_TYPE(o)->tp_version_tag == name->of_class.field_version;
        return is_known ? peek(name->of_class.found) : class_attribute((PyTypeObject *)o, name);
    }
    Way *way = way_of(o, name);
    switch (way->kind) {
    case FIELD:
    case UNLISTED:
        if ((fields = fields_of(o, &dict))) slot = way->kind == FIELD ? fields + way->index : NULL;
        else if (dict) slot = named(dict, name);
        if (slot == DOUBT || (slot && *slot) || !way->found) break;
        // fall through
    case OF_CLASS:
        if (!is_method(way->found)) return peek(way->found);
        return is_called ? Value(METHOD, (long)way->found) : Pass;
    case SLOT: slot = (PyObject **)((char *)o + way->index); break;
    case PART: NEEDS(way->index < Py_SIZE(o)); return peek(PyTuple_GET_ITEM(o, way->index));
    case OF_MODULE: slot = named(*(PyObject **)(o + 1), name);
    }
    return slot > DOUBT && *slot ? peek(*slot) : Pass;
}
V lent_getter(PyObject *o, Name *name) {
    Way *way = way_of(o, name);
    return way->kind == PROPERTY ? Object(((PyObject **)(way->found + 1))[0]) : Pass;
}
static V look_up(V a, Name *name, int is_called) {
    if (a.tag != OBJECT) return take(BY_PYTHON(PyObject_GetAttr(o[0], name->text), a));
    V r = lent_getter(object(a), name);
    if (!passed(r)) return call(&name->getter, keep(r), (V[]){Unset, a}, 2, NULL, OWN_A);
    r = keep(lent_attribute(object(a), name, is_called));
    return passed(r) ? take(PyObject_GetAttr(object(a), name->text)) : r;
}
V other_method(V a, Name *name) { return look_up(a, name, 1); }
// `super(class, self).name`, for a call.
V super_method(V class, V self, Name *name) {
    PyObject *order = self.tag == OBJECT ? Py_TYPE(object(self))->tp_mro : no_items;
    for (long i = 0, is_past = 0; i < Py_SIZE(order) && !PyType_Check(object(self)); i++) {
        PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(order, i);
        if (is_past && !(base->tp_flags & Py_TPFLAGS_HEAPTYPE)) break;
        PyObject *found = is_past ? PyDict_GetItem(base->tp_dict, name->text) : NULL;
        if (found && !PyFunction_Check(found)) break;
        if (found) return Value(METHOD, (long)Py_NewRef(found));
        is_past |= class.tag == OBJECT && (PyObject *)base == object(class);
    }
    V proxy = apply_to(Object(&PySuper_Type), (V[]){class, self}, 2, 0);
    return failed(proxy) ? Failed : get_attribute(proxy, name, OWN_A);
}
V get_attribute(V a, Name *name, int own) {
    V r = look_up(a, name, 0);
    if (own) let_go(a);
    return r;
}
int stored_attribute(PyObject *o, Name *name, V value) {
    PyObject *dict = NULL, **fields, **slot = NULL;
    Way *way = way_of(o, name);
    int kind = way->is_settable ? way->kind : OTHER;
    if (kind == FIELD && (fields = fields_of(o, &dict))) {
        slot = fields + way->index;
        if (!*slot && !dict) note_new_field(fields, way->index);
    } else if (kind == SLOT) slot = (PyObject **)((char *)o + way->index);
    else if ((kind == FIELD || kind == UNLISTED) && !fields_of(o, &dict) && dict)
        slot = named(dict, name);
    else if (PyType_CheckExact(o) && !way->found && PyObject_IS_GC(o)) {
        // A count that a class keeps. With a new box, all that is known of the class would be void.
        slot = named(((PyTypeObject *)o)->tp_dict, name);
        return slot > DOUBT && refilled(*slot, value) ? 0 : UNSURE;
    }
    if (slot <= DOUBT || (dict && !(*slot && may_hold(dict, value)))) return UNSURE;
    return store_in(slot, value), 0;
}
int set_attribute(V a, Name *name, V b, int own) {
    int r = a.tag == OBJECT ? stored_attribute(object(a), name, b) : UNSURE;
    if (r == UNSURE) r = BY_PYTHON(PyObject_SetAttr(o[0], name->text, o[1]), a, b);
    DROP_AB(own)
    return r;
}
int delete_attribute(V a, Name *name, int own) {
    int r = BY_PYTHON(PyObject_DelAttr(o[0], name->text), a);
    if (own) let_go(a);
    return r;
}

#define BUILTINS (((PyFunctionObject *)function)->func_builtins)
V undefined(Name *name) {
    PyErr_Format(PyExc_NameError, "name '%U' is not defined", name->text);
    return Failed;
}
V peek_global(PyObject *function, Name *name) {
    PyObject *found = PyDict_GetItem(GLOBALS, name->text);
    return found ? load(found) : Unset;
}
V lent_global(PyObject *function, Name *name) {
    PyObject **slot = named(GLOBALS, name);
    if (!slot && PyDict_CheckExact(BUILTINS)) slot = named(BUILTINS, name);
    return slot > DOUBT ? peek(*slot) : Pass;
}
V get_global(PyObject *function, Name *name) {
    V r = lent_global(function, name);
    if (!passed(r)) return keep(r);
    PyObject *found = PyDict_GetItem(GLOBALS, name->text);
    if (!found) found = PyDict_GetItem(BUILTINS, name->text);
    return found ? load(found) : undefined(name);
}
int set_global(PyObject *function, Name *name, V a, int own) {
    PyObject **slot = named(GLOBALS, name);
    int r = 0;
    if (slot > DOUBT && may_hold(GLOBALS, a)) store_in(slot, a);
    else r = BY_PYTHON(PyDict_SetItem(GLOBALS, name->text, o[0]), a);
    if (own) let_go(a);
    return r;
}
int delete_global(PyObject *function, Name *name) {
    if (PyDict_GetItem(GLOBALS, name->text)) return PyDict_DelItem(GLOBALS, name->text);
    return -failed(undefined(name));
}
int unbound(Name *name) {
    const char *words = "cannot access local variable '%U' where it is not associated with a value";
    return !PyErr_Format(PyExc_UnboundLocalError, words, name->text);
}

// These take the value's reference.
V make_cell(V value) {
    V cell = made(PyCell_New(NULL));
    if (failed(cell)) let_go(value);
    else write_cell(cell, value);
    return cell;
}
void write_cell(V cell, V value) {
    if (value.tag == UNSET) PyCell_Set(object(cell), NULL);
    else store_in(&((PyCellObject *)object(cell))->ob_ref, value), let_go(value);
}
V read_cell(V cell, Name *name) {
    PyObject *value = PyCell_GET(object(cell));
    return value ? load(value) : (unbound(name), Failed);
}
