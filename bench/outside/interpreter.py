"""Helps Triton's interpreter to compute as a GPU does. Call `install` before importing a kernel.

The interpreter holds bf16 as 16-bit integers, and adds and multiplies them as such. It truncates
when it casts to bf16, leaves float arguments as Python's doubles, and has no libdevice.
"""

import ast
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

LIBDEVICE: dict[str, Callable[[Any], Any]] = {
    "tanh": np.tanh,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "log1p": np.log1p,
}


def _values(handle: Any) -> Any:
    is_bf16 = handle.dtype.scalar.is_bf16() and handle.data.dtype == np.uint16
    return handle.data.view(ml_dtypes.bfloat16).astype(np.float32) if is_bf16 else handle.data


def _help_with_bf16(interpreter: Any, tl: Any) -> None:
    builder, handle_of = interpreter.InterpreterBuilder, interpreter.TensorHandle

    def stored(values: Any, dtype: Any) -> Any:
        values = np.asarray(values)
        if dtype.is_bf16() and values.dtype != bool:
            return handle_of(values.astype(ml_dtypes.bfloat16).view(np.uint16), dtype)
        return handle_of(values, dtype)

    def widened(x: Any) -> Any:
        is_bf16 = isinstance(x, handle_of) and x.dtype.scalar.is_bf16()
        return handle_of(_values(x), tl.float32) if is_bf16 else x

    def through_f32(method: Callable[..., Any], typed_by: int) -> Callable[..., Any]:
        def patched(self: Any, *args: Any) -> Any:
            result = method(self, *map(widened, args))
            dtype = args[typed_by].dtype.scalar
            return stored(result.data, dtype) if dtype.is_bf16() else result

        return patched

    for name, typed_by in ("binary_op", 0), ("unary_op", 0), ("ternary_op", 2), ("create_fma", 2):
        setattr(builder, name, through_f32(getattr(builder, name), typed_by))
    builder.create_dot = through_f32(builder.create_dot, 2)
    cast, update, add_up = builder.cast_impl, builder.create_atomic_rmw, interpreter.ReduceOps.sum

    def cast_to_nearest(self: Any, source: Any, dtype: Any) -> Any:
        if dtype.scalar.is_bf16():
            return stored(_values(source).astype(np.float32), tl.bfloat16)
        return cast(self, widened(source), dtype)

    def sum_in_f32(self: Any, x: Any) -> Any:
        return add_up(self, x.to(tl.float32)).to(x.dtype) if x.dtype.is_bf16() else add_up(self, x)

    def add_in_turn(self: Any, op: Any, pointers: Any, values: Any, mask: Any, *order: Any) -> Any:
        if not values.dtype.scalar.is_bf16():
            return update(self, op, pointers, values, mask, *order)
        assert op.name == "FADD" and np.unique(pointers.data).size == pointers.data.size
        before = self.create_masked_load(pointers, mask, None, None, None, False)
        self.create_masked_store(pointers, self.create_fadd(before, values), mask, None, None)
        return before

    builder.create_atomic_rmw = add_in_turn
    builder.cast_impl = cast_to_nearest
    builder.get_bf16 = lambda _, value: stored(np.array([value], np.float32), tl.bfloat16)
    interpreter.ReduceOps.sum = sum_in_f32


def _help_with_scalars(interpreter: Any, tl: Any) -> None:
    convert, patch_tensor = interpreter._implicit_cvt, interpreter._patch_lang_tensor

    def convert_floats_too(arg: Any) -> Any:
        if isinstance(arg, float | bool):
            dtype, kind = (
                (tl.float32, np.float32) if isinstance(arg, float) else (tl.int1, np.bool_)
            )
            return tl.tensor(interpreter.TensorHandle(np.array([arg], kind), dtype), dtype)
        return convert(arg)

    def patch_index_too(tensor: Any, scope: Any) -> None:
        patch_tensor(tensor, scope)
        # NumPy no longer takes an array of one value for an integer.
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._implicit_cvt = convert_floats_too
    interpreter._patch_lang_tensor = patch_index_too


def _help_with_loops(interpreter: Any) -> None:
    """A compiled loop's counter is a tensor, which can be cast."""

    class Counter(int):
        def to(self, dtype: Any) -> Any:
            return interpreter._implicit_cvt(int(self)).to(dtype)

    def visit_for(self: Any, loop: ast.For) -> ast.For:
        self.generic_visit(loop)
        loop.iter = ast.Call(ast.Name("as_counters", ast.Load()), [loop.iter], [])
        return loop

    # A kernel is given the interpreter's globals beside its own.
    interpreter.as_counters = lambda values: map(Counter, values)
    interpreter.ASTTransformer.visit_For = visit_for


def _help_with_unpacking(interpreter: Any) -> None:
    """The compiler lets `a, b = x, y, z` pass, and one of fla's kernels has that."""
    visit = interpreter.ASTTransformer.visit_Assign

    def visit_assignment(self: Any, node: ast.Assign) -> Any:
        if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
            del node.value.elts[len(node.targets[0].elts) :]
        return visit(self, node)

    interpreter.ASTTransformer.visit_Assign = visit_assignment


def _supply_libdevice(interpreter: Any, tl: Any) -> None:
    from triton.language.extra import libdevice  # type: ignore[import-untyped]

    def from_numpy(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def call(x: Any) -> Any:
            return tl.tensor(interpreter.interpreter_builder.unary_op(x.handle, function), x.type)

        return call

    for name, function in LIBDEVICE.items():
        setattr(libdevice, name, from_numpy(function))


def _patch_once_a_launch(interpreter: Any) -> None:
    """It patches the language again at each call of a device function, which is slow."""
    call, launch = interpreter.InterpretedFunction.__call__, interpreter.GridExecutor.__call__
    patched_for: set[int] = set()

    def call_patched(self: Any, *args: Any, **kwargs: Any) -> Any:
        if id(self.fn.__globals__) in patched_for:
            return self.rewrite()(*args, **kwargs)
        patched_for.add(id(self.fn.__globals__))
        return call(self, *args, **kwargs)

    def launch_afresh(self: Any, *args: Any, **kwargs: Any) -> Any:
        patched_for.clear()
        with np.errstate(all="ignore"):
            return launch(self, *args, **kwargs)

    interpreter.InterpretedFunction.__call__ = call_patched
    interpreter.GridExecutor.__call__ = launch_afresh


def skip_autotuning() -> None:
    """Every kernel takes its first configuration. The interpreter cannot time them."""
    from triton.runtime.autotuner import Autotuner  # type: ignore[import-untyped]

    start = Autotuner.__init__

    def start_with_one(self: Any, *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        self.configs = self.configs[:1]

    Autotuner.__init__ = start_with_one


@cache
def install() -> None:
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language as tl  # type: ignore[import-untyped]
    from triton.runtime import interpreter  # type: ignore[import-untyped]

    _help_with_bf16(interpreter, tl)
    _help_with_scalars(interpreter, tl)
    _help_with_loops(interpreter)
    _help_with_unpacking(interpreter)
    _supply_libdevice(interpreter, tl)
    _patch_once_a_launch(interpreter)
    skip_autotuning()
