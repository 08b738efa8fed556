"""Ops that make, copy, move or pick values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..._rerun.rule import Arguments, Kind, Rule
from . import axes, complexes, reductions
from .table import add, expanded, respelled

aten: Any = torch.ops.aten
Ranges = list[tuple[Tensor, int, int]]

EXACT = Rule(Kind.EXACT)

# ---- Making and copying ----

add(Rule(Kind.UNRECORDED), "_unsafe_view")
add(
    Rule(Kind.FILL),
    "empty empty_like empty_strided empty_permuted new_empty new_empty_strided",
)
add(Rule(Kind.FILL, fill=lambda _: 0), "zeros zeros_like new_zeros zero")
add(Rule(Kind.FILL, fill=lambda _: 1), "ones ones_like new_ones")
add(Rule(Kind.FILL, fill=lambda a: a["fill_value"]), "full full_like new_full")
add(Rule(Kind.FILL, fill=lambda a: a["value"]), "fill.Scalar")
add(Rule(Kind.FILL, fill=lambda a: a["s"]), "scalar_tensor")
add(respelled(lambda x, value: torch.empty_like(x).copy_(value)), "fill.Tensor")

CAST = Rule(Kind.CAST, broadcasts=True, axes=axes.by_broadcasting)
WRITE = Rule(Kind.WRITE)
add(CAST, "_to_copy lift_fresh_copy")
add(replace(CAST, variant=complexes.variant(complexes.clone)), "clone")
add(WRITE, "copy_.default")

# ---- Masks that decide a shape ----
#
# Rounding must not change a shape, as it might in routing tokens to experts. A copy that is not
# recorded is a constant to every rerun.


def _fixed(x: Tensor | None) -> Tensor | None:
    return x.clone() if x is not None and x.dtype == torch.bool else x


def _with_fixed_masks(a: Arguments) -> Arguments:
    if "values" in a and not a["values"].ndim:
        return a
    return a | {"indices": [_fixed(x) for x in a["indices"]]}


add(replace(EXACT, prepare=lambda a: {"self": a["self"].clone()}), "nonzero")
add(
    replace(EXACT, prepare=lambda a: a | {"mask": _fixed(a["mask"])}),
    "masked_select masked_scatter",
)

# ---- Indices ----


def along_dim(a: Arguments) -> Ranges:
    return [(a["index"], 0, a["self"].shape[a["dim"]] if a["self"].ndim else 1)]


def _flat(a: Arguments) -> Ranges:
    return [(a["index"], -a["self"].numel(), a["self"].numel())]


def _for_each_axis(a: Arguments) -> Ranges:
    ranges, axis = [], 0
    for x in a["indices"]:
        is_mask = x is not None and x.dtype in (torch.bool, torch.uint8)
        if x is not None and not is_mask:
            ranges.append((x, -a["self"].shape[axis], a["self"].shape[axis]))
        axis += x.ndim if is_mask else 1
    return ranges


def _offsets(x: Tensor, pick: Callable[[Tensor], Tensor]) -> Tensor:
    """Of the elements that `pick` takes from x, at a cost that follows their number."""
    offsets = torch.tensor(x.storage_offset(), device=x.device)
    for axis, (extent, stride) in enumerate(zip(x.shape, x.stride(), strict=True)):
        along = torch.arange(extent, device=x.device).view(-1, *[1] * (x.ndim - 1 - axis))
        offsets = offsets + pick(along.expand(x.shape)) * stride
    return offsets


def _put(a: Arguments) -> tuple[Tensor, Tensor] | None:
    if a.get("accumulate"):
        return None
    offsets = _offsets(a["self"], lambda x: aten.index(x, a["indices"]))
    values = a["values"]
    return offsets, values[(0,) * max(values.ndim - offsets.ndim, 0)].expand(offsets.shape)


def _copied(a: Arguments) -> tuple[Tensor, Tensor]:
    at = [*[None] * (a["dim"] % a["self"].ndim), a["index"].reshape(-1)]
    return _offsets(a["self"], lambda x: aten.index(x, at)), a["source"]


def _scattered(a: Arguments) -> tuple[Tensor, Tensor] | None:
    if "src" not in a or "reduce" in a:
        return None
    offsets = _offsets(a["self"], lambda x: x.gather(a["dim"], a["index"]))
    return offsets, a["src"][tuple(map(slice, offsets.shape))]


def _if_accumulating(rule: Rule) -> Callable[[Arguments], Rule | None]:
    return lambda a: rule if a.get("accumulate") else None


def _if_reducing(a: Arguments) -> Rule | None:
    return expanded() if "reduce" in a and a["self"].is_floating_point() else None


def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, terms: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    if reduce != "sum":
        return NotImplemented
    return (x if include_self else x.scatter(dim, index, 0)).scatter_add(dim, index, terms)


PUT = replace(EXACT, indices=_for_each_axis, prepare=_with_fixed_masks)
ADDED_AT = replace(
    reductions.scattered_sum("values", partials=reductions.each_term_on_a_cpu),
    indices=_for_each_axis,
    prepare=_with_fixed_masks,
)
ADDED_FLAT = replace(reductions.scattered_sum("source"), indices=_flat)

add(replace(PUT, variant=complexes.variant(complexes.index)), "index")
add(replace(PUT, variant=_if_accumulating(ADDED_AT), written=_put), "index_put")
add(replace(EXACT, indices=_for_each_axis), "_unsafe_index")
add(replace(EXACT, indices=_flat), "take")
add(replace(EXACT, indices=_flat, variant=_if_accumulating(ADDED_FLAT)), "put")
add(replace(EXACT, indices=along_dim), "index_select")
add(replace(EXACT, indices=along_dim, written=_copied), "index_copy")
add(replace(EXACT, indices=along_dim, axes=axes.beside_dim), "gather")
add(
    Rule(
        Kind.EXACT,
        indices=along_dim,
        axes=axes.beside_dim,
        variant=_if_reducing,
        written=_scattered,
    ),
    "scatter",
)
add(
    replace(EXACT, indices=lambda a: [(x, -n, n) for x, _, n in along_dim(a)]),
    "index_fill",
)
add(replace(EXACT, indices=lambda a: [(a["indices"], 0, len(a["weight"]))]), "embedding")
add(expanded(_scatter_reduce), "scatter_reduce.two")
for name, terms in ("index_add", "source"), ("scatter_add", "src"):
    atomic = reductions.scattered_sum(terms, partials=reductions.each_term_on_a_gpu)
    add(replace(atomic, indices=along_dim), name)
add(
    replace(
        reductions.scattered_sum("grad_output"),
        indices=lambda a: [(a["indices"], 0, a["num_weights"])],
    ),
    "embedding_dense_backward",
)

# ---- The others ----

add(replace(EXACT, axes=axes.beside_dim), "cat")
add(replace(EXACT, axes=axes.of_the_batch("self", 2)), "tril triu")
add(replace(EXACT, axes=axes.of_a_reduction), "amax amin aminmax any all")
add(replace(EXACT, axes=axes.of_a_reduction, ranks=True), "max.dim min.dim argmax argmin")
add(replace(EXACT, axes=axes.beside_dim, ranks=True), "sort topk")
add(
    EXACT,
    """stack masked_fill flip roll repeat constant_pad_nd reflection_pad1d reflection_pad2d
    reflection_pad3d replication_pad1d replication_pad2d replication_pad3d im2col slice_scatter
    select_scatter diagonal_scatter as_strided_scatter max min cummax cummin kthvalue median
    nanmedian mode searchsorted bucketize max_pool2d_with_indices max_pool3d_with_indices
    adaptive_max_pool2d adaptive_max_pool3d upsample_nearest1d upsample_nearest2d
    upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d eye _int_mm""",
)
