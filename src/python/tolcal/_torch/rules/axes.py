"""How an op's operands line up with its result, for playing it a slice at a time."""

from collections.abc import Callable

from ..._rerun.rule import Axes
from ..._rerun.tape import Place, Step


def broadcast_axis(x: Place, result: Place, axis: int) -> int | None:
    own = axis - (len(result.shape) - len(x.shape))
    return own if own >= 0 and x.shape[own] == result.shape[axis] else None


def by_broadcasting(step: Step, axis: int) -> Axes:
    places = {name: x for name, x in step.arguments.items() if isinstance(x, Place)}
    return {name: broadcast_axis(x, step.result, axis) for name, x in places.items()}


def reduced_axes(step: Step) -> list[int]:
    rank, dims = len(step["self"].shape), step["dim"]
    dims = [dims] if isinstance(dims, int) else dims or range(rank)
    return sorted(dim % rank for dim in dims) if rank else []


def of_a_reduction(step: Step, axis: int) -> Axes | None:
    rank, reduced = len(step["self"].shape), reduced_axes(step)
    if len(step.result.shape) == rank:
        return None if axis in reduced else {"self": axis}
    return {"self": [own for own in range(rank) if own not in reduced][axis]}


def beside_dim(step: Step, axis: int) -> Axes | None:
    """For an op along `dim`, whose operands all have the result's rank."""
    shape = step.result.shape
    fit = all(len(x.shape) == len(shape) and x.shape[axis] == shape[axis] for x in step.inputs)
    return dict.fromkeys(step.arguments, axis) if fit and axis != step["dim"] % len(shape) else None


def of_the_batch(name: str, inner_axes: int) -> Callable[[Step, int], Axes | None]:
    """For an op on the last axes of one operand."""

    def axes(step: Step, axis: int) -> Axes | None:
        return {name: axis} if axis < len(step.result.shape) - inner_axes else None

    return axes
