"""Answering one request."""

import traceback
from pathlib import Path

import numpy as np

from .devices import BINARY, OVER_ROWS, Device, Unusable
from .file import File
from .formats import FORMATS, Array
from .reductions import ColumnSums, MatrixProduct, Reduction, RowProducts, RowSums
from .wire import Action, Content, Reply, Request, Stored
from .xla import COLUMN_SUM

TRIAL_SIDE = 3  # odd, so that code which takes every value for four bytes cannot get by
HEAD_SIZE = 64

Answer = tuple[Reply, Content]


def explain(error: BaseException) -> str:
    """One line, with the first place in the traceback that is not tolcal's or Python's own."""
    if isinstance(error, Unusable):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    text = f"{type(error).__name__}: {first_line}".removesuffix(": ")
    for frame in traceback.extract_tb(error.__traceback__):
        path = Path(frame.filename)
        if path.is_file() and path.parent != Path(__file__).parent:
            return f"{path.name}:{frame.lineno} raised {text}"
    return text


def _operands(request: Request) -> list[Array]:
    return [FORMATS[x.dtype].widen(x.bits) for x in request.operands]


def _compute(device: Device, request: Request) -> Answer:
    format = FORMATS[request.dtype]
    a, *others = _operands(request)
    if request.op not in ("sum", "dot"):
        vectors = (np.ascontiguousarray(x[:, 0]) for x in (a, *others))
        result = device.compute(request.op, format, *vectors)
        return (Reply.NARROW_VALUES if result.is_narrow else Reply.VALUES), result.values
    kind: type[Reduction]
    if request.op == "sum":
        kind = RowSums if a.flags.c_contiguous else ColumnSums
    else:
        kind = MatrixProduct if request.action == Action.DENSE else RowProducts
    values = kind(device, format).accumulated(a, others[0] if others else None)
    return Reply.VALUES, values.astype(format.held_as, copy=False)


def _run_fused(device: Device, request: Request) -> Answer:
    format = FORMATS[request.dtype]
    result = device.compute(request.op, format, *_operands(request))
    if result.is_narrow:
        return Reply.ARRAYS, [Stored(request.dtype, format.narrow(result.values))]
    return Reply.ARRAYS, [Stored("f32", result.values)]


def _trial_operands(op: str, held_as: type) -> list[Array]:
    if op == "attention":
        return [np.ones((TRIAL_SIDE, HEAD_SIZE), held_as)] * 3
    is_matrix = op in ("sum", "dot", *OVER_ROWS)
    ones: Array = np.ones((TRIAL_SIDE,) * (2 if is_matrix else 1), held_as)
    return [ones] * (2 if op in ("dot", "pow", "maximum", "minimum", *BINARY) else 1)


def _try_out(device: Device, op: str, dtype: str) -> Answer:
    """Whether the device has that op in that type."""
    if not device.defines(op):
        return Reply.LACKS, ""
    format = FORMATS[dtype]
    try:
        device.compute(op, format, *_trial_operands(op, format.held_as))
    except Exception as error:
        # Every file is written for f32, so an error there is a bug in it. But a helper of the
        # file's own, which takes other arguments, may happen to have an op's name.
        is_helper = isinstance(error, TypeError) and op not in ("sum", "dot")
        is_refusal = isinstance(error, NotImplementedError)
        if isinstance(device, File) and dtype == "f32" and not is_refusal and not is_helper:
            raise
        return Reply.LACKS, explain(error)
    return Reply.READY, ""


def _try_columns(device: Device, dtype: str) -> Answer:
    """A file's sum may hand its array to C code that takes the rows to be contiguous."""
    if (
        dtype not in FORMATS
        or FORMATS[dtype].is_fp8
        or _try_out(device, "sum", dtype)[0] != Reply.READY
    ):
        return Reply.LACKS, ""
    format = FORMATS[dtype]
    columns: Array = np.arange(TRIAL_SIDE**2, dtype=format.held_as).reshape(TRIAL_SIDE, -1).T
    try:
        sums = [device.compute("sum", format, x).values for x in (columns, columns.copy("C"))]
    except Exception as error:
        return Reply.LACKS, explain(error)
    if not np.allclose(sums[0], sums[1], rtol=0, atol=0.5):
        return Reply.LACKS, "its sum takes every array for contiguous"
    return Reply.READY, ""


def _answer(device: Device, request: Request) -> Answer:
    own_ops = device.own_ops if isinstance(device, File) else {}
    own = own_ops.get(request.op)
    if request.action == Action.LIST:
        entries = [f"{op.name}\n{op.dtypes}\n{op.sizes}" for op in own_ops.values()]
        return (Reply.READY, entries[request.n]) if request.n < len(entries) else (Reply.LACKS, "")
    if request.action in (Action.ROWS, Action.DENSE):
        return _compute(device, request)
    if own is None and request.action == Action.KERNEL:
        return _run_fused(device, request)
    if own is None and request.op == COLUMN_SUM:
        return _try_columns(device, request.dtype)
    if own is None:
        return _try_out(device, request.op, request.dtype)
    if request.action == Action.DRAW:
        return Reply.ARRAYS, own.draw_inputs(request.seed, request.n, request.dtype)
    if request.action == Action.KERNEL:
        return Reply.ARRAYS, [own.run_kernel(request.operands)]
    if request.action == Action.REFERENCE:
        return Reply.ARRAYS, [own.run_reference(request.operands)]
    return Reply.READY, ""


def answer(device: Device, request: Request) -> Answer:
    try:
        return _answer(device, request)
    except Exception as error:
        if not request.may_decline:
            raise
        return Reply.LACKS, explain(error)
