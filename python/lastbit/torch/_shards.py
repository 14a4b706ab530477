"""Steps on DTensors, shard by shard."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from lastbit._adapters._splits import Axis, Dimensions, Splits, splits_of
from lastbit.torch._batches import Apply
from lastbit.torch._steps import Recorded, Steps

Split = list[Axis | None]  # for each dimension of the mesh, that of the steps which it cuts


def run(apply: Apply, steps: Steps, inputs: Sequence[Any]) -> list[torch.Tensor]:
    tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
    mesh = next(x.device_mesh for x in tensors if isinstance(x, DTensor))
    sharded = [_on_mesh(steps.name, x, mesh) for x in tensors]
    recording = steps.record(inputs)
    shapes = [shape for _, shape in recording.result_types]

    # Every rank computes the whole of a row, since the order of its terms is that of the whole.
    splits = splits_of(recording.serialise(), aligns=recording.elementwise)
    split = [_dimension_to_split(splits, sharded, k) for k in range(mesh.ndim)]
    if any(split):
        extents = dict(zip(splits.results[0], shapes[0], strict=True))
        recording = splits.part(steps.name, *_own_block(extents, split, mesh))

    parts = []
    for x, own in zip(sharded, splits.inputs, strict=True):
        # What is broadcast along a split axis gets a share of its gradient from each rank.
        gradients = _placements(own, split, Partial())
        placed = x.redistribute(mesh, _placements(own, split, Replicate()))
        part = placed.to_local(grad_placements=gradients)
        parts.append(part.wait() if hasattr(part, "wait") and not part.requires_grad else part)
    results = apply(Recorded(steps.name, recording), parts)
    return [
        DTensor.from_local(
            y.contiguous(),
            mesh,
            _placements(own, split, Replicate()),
            shape=torch.Size(shape),
            stride=torch.empty(shape, device="meta").stride(),
        )
        for y, shape, own in zip(results, shapes, splits.results, strict=True)
    ]


def shared(x: torch.Tensor, like: Any) -> torch.Tensor:
    """The value that x has on the first rank of the mesh."""
    replicas = [Replicate()] * like.device_mesh.ndim
    return DTensor.from_local(x, like.device_mesh, replicas, run_check=True).to_local()


def _on_mesh(name: str, x: torch.Tensor, mesh: Any) -> DTensor:
    if not isinstance(x, DTensor):
        if x.dim() > 0:
            raise TypeError(f"{name}: a plain tensor is among DTensors; distribute it")
        return DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim)
    if x.device_mesh != mesh:
        raise ValueError(f"{name}: the DTensors are on different meshes")
    return x


def _dimension_to_split(splits: Splits, tensors: Sequence[DTensor], k: int) -> Axis | None:
    """The first along which an input is split already, and which every result has."""
    for x, own in zip(tensors, splits.inputs, strict=True):
        placement = x.placements[k]
        dimension = own[placement.dim] if type(placement) is Shard else None
        if dimension and splits.results and all(dimension in result for result in splits.results):
            return dimension
    return None


def _placements(own: Dimensions, split: Split, otherwise: Any) -> list[Any]:
    return [
        Replicate() if each is None else Shard(own.index(each)) if each in own else otherwise
        for each in split
    ]


def _own_block(
    whole: Mapping[Axis | None, int], split: Split, mesh: Any
) -> tuple[dict[Axis, int], dict[Axis, int]]:
    """This rank's extents and starts. Shards are cut as by torch.chunk."""
    extents = {each: whole[each] for each in split if each is not None}
    starts = dict.fromkeys(extents, 0)
    for each, rank, count in zip(split, mesh.get_coordinate(), mesh.shape, strict=True):
        if each is not None:
            chunk = -(-extents[each] // count)
            start = min(rank * chunk, extents[each])
            starts[each] += start
            extents[each] = min(chunk, extents[each] - start)
    return extents, starts
