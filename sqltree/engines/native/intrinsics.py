"""Single machine instructions that Numba has no function for.

Numba calls each function here with the types of its arguments. It gives back a signature, and a
function `emit` that writes the LLVM instructions.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _item_pointer(context: Any, builder: Any, array_type: Any, arguments: Any, pointee: Any) -> Any:
    """A pointer into the array that is the first argument, at the flat index that is the second."""
    array, index = arguments[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _pointer(context: Any, address: Any) -> Any:
    """An integer as a pointer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), emit


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start loading the item at a flat index into the cache. It may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        item = _item_pointer(context, builder, array, arguments, ir.IntType(8))
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [item.type, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_nearest_cache, as_data = int32(0), int32(3), int32(1)
        builder.call(prefetch, [item, for_reading, into_nearest_cache, as_data])

    return types.void(array, index), emit


def _add_pair(context: Any, array: Any, index: Any, pair: Any) -> Any:
    """`array[index : index + 2] += pair`, as one 128-bit addition."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(64), 2)
        item = _item_pointer(context, builder, array, arguments, vector)
        addend = vector(None)
        for lane in range(2):
            value = builder.extract_value(arguments[2], lane)
            addend = builder.insert_element(addend, value, ir.IntType(32)(lane))
        builder.store(builder.add(builder.load(item, align=8), addend), item, align=8)

    return types.void(array, index, pair), emit


pointer = intrinsic(_pointer)
prefetch = intrinsic(_prefetch)
add_pair = intrinsic(_add_pair)
