"""Single machine instructions that Numba has no function for, a plain call among them.

Numba calls each function here with the types of its arguments. It gives back a signature, and a
function `emit` that writes the LLVM instructions.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., object])


def _item_pointer(context: Any, builder: Any, array_type: Any, arguments: Any, pointee: Any) -> Any:
    """A pointer into the array that is the first argument, at the flat index that is the second."""
    array, index = arguments[:2]
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _pointer(context: Any, address: Any, item: Any) -> Any:
    """An integer as a pointer to items of a NumPy type, which can be indexed as an array is."""
    result = types.CPointer(item.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(address, item), emit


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


def by_address(kernel: _Function) -> _Function:
    """A kernel of one signature, as other kernels should call it if it is large.

    Otherwise Numba copies it into each caller and compiles it again there, which takes seconds.
    """
    [compiled] = cast(Any, kernel).overloads.values()
    symbol, signature = f"{kernel.__module__}.{kernel.__name__}", compiled.signature
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    binding.add_symbol(symbol, address)

    def call(context: Any, *arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            convention, result_type = context.call_conv, signature.return_type
            kind = convention.get_function_type(result_type, signature.args)
            function = cgutils.get_or_insert_function(builder.module, kind, symbol)
            values = cgutils.unpack_tuple(builder, packed[0])
            status, result = convention.call_function(
                builder, function, result_type, signature.args, values
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return signature.return_type(types.StarArgTuple.from_types(signature.args)), emit

    return cast(_Function, intrinsic(call))


pointer = intrinsic(_pointer)
add_pair = intrinsic(_add_pair)
