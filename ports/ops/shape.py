"""Functions that rearrange an array's elements, or write into it."""

from ports.ops.row import LIBRARY, PRIMITIVE, Access, Kind, Needs, Row

ROWS = (
    Row("numpy.reshape", Kind.ARRAY, "matrix, -1 | cube, (-1, 2)", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.ravel", Kind.ARRAY, "matrix", (PRIMITIVE,), method=True, access=Access.VIEWS),
    Row("numpy.ndarray.flatten", Kind.ARRAY, "matrix", (PRIMITIVE,)),
    Row("numpy.transpose", Kind.ARRAY, "matrix | cube, (1, 2, 0)", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.swapaxes", Kind.ARRAY, "cube, 0, -1", (PRIMITIVE,), method=True,
        access=Access.VIEWS),
    Row("numpy.expand_dims", Kind.ARRAY, "matrix, 1 | vector, -1", (PRIMITIVE,),
        access=Access.VIEWS),
    Row("numpy.flip", Kind.ARRAY, "matrix | matrix, 1", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.flipud fliplr", Kind.ARRAY, "matrix", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.lib.stride_tricks.sliding_window_view", Kind.ARRAY,
        "vector, count | matrix, (2, 2) | matrix, 2, 1", (PRIMITIVE,), access=Access.VIEWS),
    Row("numpy.diag", Kind.ARRAY, "vector | matrix", (LIBRARY,), access=Access.VIEWS),
    Row("""numpy.atleast_1d atleast_2d atleast_3d broadcast_arrays diagonal matrix_transpose
        permute_dims require rot90 squeeze unstack""", Kind.ARRAY, "matrix", access=Access.VIEWS),
    Row("numpy.array_split dsplit hsplit rollaxis split vsplit", Kind.ARRAY, "cube, 1",
        access=Access.VIEWS),
    Row("numpy.broadcast_to moveaxis trim_zeros", Kind.ARRAY, access=Access.VIEWS),
    Row("numpy.ndarray.view", Kind.ARRAY, "matrix", access=Access.VIEWS),

    Row("numpy.roll", Kind.TRANSFORM, "vector, count | matrix, (1, -2), (0, 1) | matrix, count",
        (PRIMITIVE, LIBRARY)),
    Row("numpy.repeat", Kind.ARRAY, "matrix, count | matrix, count, 1 | vector, indices",
        (PRIMITIVE, LIBRARY), method=True),
    Row("numpy.tile", Kind.ARRAY, "vector, count | matrix, (2, 1)", (LIBRARY,)),
    Row("numpy.pad", Kind.ARRAY,
        """matrix, 1 | vector, (1, 2), constant_values=number | matrix, 2, 'edge'
        | matrix, 2, 'wrap' | vector, count, 'reflect' | vector, count, 'symmetric'
        | vector, 1, 'maximum'""", (PRIMITIVE, LIBRARY), gpu_needs=Needs.ELEMENTS),
    Row("numpy.triu tril", Kind.ARRAY, "matrix | matrix, -1 | vector", (PRIMITIVE, LIBRARY)),
    Row("numpy.concatenate", Kind.ARRAY, "(vector, vector) | [matrix, matrix], 1 | cube",
        (PRIMITIVE, LIBRARY)),
    Row("numpy.stack", Kind.ARRAY, "(vector, vector) | [matrix, matrix], -1", (PRIMITIVE,)),
    Row("numpy.hstack vstack column_stack", Kind.ARRAY,
        "(vector, vector) | [matrix, matrix] | (vector[0], vector[0])", (PRIMITIVE, LIBRARY)),
    Row("numpy.dstack", Kind.ARRAY, "(matrix, matrix)", (LIBRARY,)),
    Row("numpy.append", Kind.ARRAY, "vector, vector | matrix, matrix, 0", (LIBRARY,)),
    Row("numpy.delete", Kind.ARRAY, "vector, 1", gpu_differs="CuPy does not check its indices"),
    Row("numpy.take_along_axis", Kind.ARRAY, "vector, indices, 0", (LIBRARY,),
        gpu_differs="CuPy does not check its indices"),
    Row("numpy.unravel_index", Kind.ARRAY, "count, (2, 3)", (PRIMITIVE,)),

    Row("numpy.fill_diagonal", Kind.ARRAY, "matrix, number", (PRIMITIVE,), access=Access.WRITES),
    Row("numpy.ndarray.fill", Kind.ARRAY, "matrix, number", (PRIMITIVE,), access=Access.WRITES),
    Row("numpy.copyto", Kind.ARRAY, "vector, vector", access=Access.WRITES),
    Row("numpy.place putmask", Kind.ARRAY, "vector, mask, vector", access=Access.WRITES),
    Row("numpy.put", Kind.ARRAY, "vector, indices, vector", method=True, access=Access.WRITES),
    Row("numpy.put_along_axis", Kind.ARRAY, "vector, indices, vector, 0", access=Access.WRITES),
)  # fmt: skip
