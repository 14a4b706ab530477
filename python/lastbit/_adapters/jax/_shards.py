"""Steps on sharded arrays. XLA's partitioner runs them shard by shard where the steps allow."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax._src import dispatch
from jax.experimental.custom_partitioning import ArrayMapping, SdyShardingRule, custom_partitioning
from jax.interpreters import mlir

from lastbit._adapters._splits import Axis, Dimensions, Splits, splits_of
from lastbit._adapters.jax import _custom_call
from lastbit._adapters.jax._steps import Steps

Split = dict[Axis, tuple[str, ...]]  # the axes of the mesh that cut each dimension


def register(primitive: Any) -> None:
    dispatch.prim_requires_devices_during_lowering.add(primitive)  # as custom_partitioning does
    for platform in "cpu", "cuda":
        mlir.register_lowering(primitive, _lower, platform=platform)


def _splits(steps: Steps) -> Splits:
    """A weight's gradient is added up over the shards. Any other sum keeps its order."""
    return splits_of(steps.code, adds_shares=steps.is_backward)


def _choose(dimensions: Sequence[Dimensions], arrays: Sequence[Any]) -> Split:
    """As the arrays are cut already, and the largest first."""
    split: Split = {}
    for own, x in sorted(zip(dimensions, arrays, strict=True), key=lambda pair: -pair[1].size):
        spec = getattr(x.sharding, "spec", ())
        for dimension, extent, entry in zip(own, x.shape, spec, strict=False):
            if dimension is None or dimension in split or not entry:
                continue
            names = entry if isinstance(entry, tuple) else (entry,)
            is_free = set(names).isdisjoint(itertools.chain(*split.values()))
            if is_free and extent % math.prod(x.sharding.mesh.shape[k] for k in names) == 0:
                split[dimension] = names
    return split


def _spec(dimensions: Dimensions, split: Split) -> Any:
    return jax.P(*(None if each is None else split.get(each) for each in dimensions))


def result_types(steps: Steps, inputs: Sequence[Any]) -> list[Any]:
    """On a mesh with explicit axes, a type says how its array is sharded."""
    results = _custom_call.result_types(steps.results, inputs)
    if not any(any(x.sharding.spec) for x in inputs):
        return results
    splits = _splits(steps)
    split = _choose(splits.inputs, inputs)
    sharded = {
        (x.shape, own): x.sharding
        for x, own in zip(inputs, splits.inputs, strict=True)
        if any(x.sharding.spec)
    }
    first = next(iter(sharded.values()))
    return [
        y.update(sharding=sharded.get((y.shape, own), first.update(spec=_spec(own, split))))
        for y, own in zip(results, splits.results, strict=True)
    ]


def _lower(context: Any, *operands: Any, steps: Steps) -> Any:
    mesh = getattr(context.module_context.axis_context, "abstract_mesh", None)
    if mesh is None or mesh.size <= 1:  # or under shard_map
        return _custom_call.lower(context, *operands, steps=steps)

    @custom_partitioning
    def whole(*arrays: Any) -> Any:
        return _custom_call.call(steps.code, context.avals_out, *arrays)

    partition = partial(_partition, steps)
    whole.def_partition(
        partition,
        infer_sharding_from_operands=lambda *arguments: partition(*arguments)[2],
        sharding_rule=_rule(_splits(steps)),
    )
    return mlir.lower_fun(whole)(context, *operands)


def _rule(splits: Splits) -> Any:
    """A factor for each dimension, and one of its own for each axis that stays whole."""
    whole: list[str] = []

    def factor(dimension: Axis | None) -> str:
        if dimension is not None:
            return "d{}_{}".format(*dimension)
        whole.append(f"whole{len(whole)}")
        return whole[-1]

    inputs, results = (
        tuple(ArrayMapping(*map(factor, own)) for own in side)
        for side in (splits.inputs, splits.results)
    )
    return SdyShardingRule(inputs, results, need_replication_factors=tuple(whole))


def _partition(steps: Steps, mesh: Any, inputs: Sequence[Any], results: Sequence[Any]) -> Any:
    """The mesh, the function of one shard, and the shardings of its results and inputs."""
    splits = _splits(steps)
    dimensions, arrays = [*splits.inputs, *splits.results], [*inputs, *results]
    split = _choose(dimensions, arrays)
    counts = {key: math.prod(mesh.shape[k] for k in names) for key, names in split.items()}
    extents = {
        dimension: extent // counts[dimension]
        for own, x in zip(dimensions, arrays, strict=True)
        for dimension, extent in zip(own, x.shape, strict=True)
        if dimension in split
    }
    # Every shard runs the same program, so that has a branch for each place that draws can have.
    counted = [key for key in split if key in splits.counted]
    corners = itertools.product(*(range(0, counts[k] * extents[k], extents[k]) for k in counted))
    parts = [splits.part(steps.name, extents, dict(zip(counted, k, strict=True))) for k in corners]
    types = [jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in parts[0].result_types]
    branches = [partial(_custom_call.call, part.serialise(), types) for part in parts]

    def over(keys: Any) -> tuple[str, ...]:
        return tuple(name for key in split if key in keys for name in split[key])

    def one_shard(*blocks: Any) -> Any:
        place = jax.lax.axis_index(over(counted)) if counted else 0
        shares = zip(jax.lax.switch(place, branches, *blocks), splits.summed, strict=True)
        return tuple(jax.lax.psum(y, over(keys)) if over(keys) else y for y, keys in shares)

    def sharding(own: Dimensions) -> Any:
        return jax.NamedSharding(mesh, _spec(own, split))

    return (
        mesh,
        one_shard,
        tuple(map(sharding, splits.results)),
        tuple(map(sharding, splits.inputs)),
    )
