#include "passes/outer_tiles.h"

#include <algorithm>
#include <array>
#include <functional>

#include "layout/shape.h"
#include "passes/memory_versions.h"

namespace lastbit {
namespace {

using Memory = Dataflow::Memory;
constexpr int kNone = Dataflow::kNone;

i64 bytes_if_hoisted(const Dataflow::Local& local) {
  return local.is_hoisted ? local.view.size() * size_of(local.view.dtype) : 0;
}

// Whether each local array is written whole, and read through that very view.
bool reads_locals_as_written(std::span<const FusedPass> passes, const Dataflow& flow) {
  std::vector<const View*> written(flow.locals.size());
  for (const FusedPass& pass : passes) {
    for (const Memory& operand : pass.operands) {
      if (operand.local == kNone) continue;
      const Dataflow::Local& local = flow.locals[operand.local];
      const View*& first = written[operand.local];
      if (first == nullptr) first = local.is_hoisted ? &local.view : &operand.view;
      if (!is_same_view(operand.view, *first) || local.written != local.view.size()) return false;
    }
  }
  return true;
}

// A pass that lacks the axis is repeated for each tile, so it must leave its inputs as they were.
bool stays_in_its_tile(const FusedPass& pass, const OuterTiles& tiles) {
  const std::optional<int> axis = tiles.axis_of(pass.shape);
  if (!axis) return !pass.writes_callers_memory;
  return pass.shape[*axis] == tiles.extent && (pass.rows.axes >> *axis & 1) == 0;
}

// 0 if not even one layer fits.
i64 thickness_that_fits(const Dataflow& flow, const OuterTiles& tiles, i64 budget) {
  i64 layer = 0;
  for (const Dataflow::Local& local : flow.locals) {
    if (tiles.axis_of(local.view.shape)) {
      layer += bytes_if_hoisted(local) / tiles.extent;
    } else {
      budget -= bytes_if_hoisted(local);
    }
  }
  return std::max<i64>(budget, 0) / layer;
}

void shrink_hoisted(Dataflow& flow, std::span<FusedPass> passes, const OuterTiles& tiles) {
  for (Dataflow::Local& local : flow.locals) {
    const std::optional<int> axis = tiles.axis_of(local.view.shape);
    if (!local.is_hoisted || !axis) continue;
    View& view = local.view;
    const View whole = view;
    view.shape[*axis] = tiles.thickness;
    view.strides = dense_strides(view.shape, size_of(view.dtype), std::array{&whole});
  }
  for (FusedPass& pass : passes) {
    for (Memory& operand : pass.operands) {
      if (operand.local != kNone && flow.locals[operand.local].is_hoisted)
        operand.view = flow.locals[operand.local].view;
    }
  }
}

}  // namespace

Dims OuterTiles::cut(Dims shape, i64 first) const {
  if (const std::optional<int> own = axis_of(shape))
    shape[*own] = std::min(thickness, extent - first);
  return shape;
}

void OuterTiles::cut(View& view, i64 first, bool is_hoisted) const {
  if (const std::optional<int> own = axis_of(view.shape); own && !is_hoisted)
    view.data = advanced(view.data, static_cast<i64>(u64(first) * u64(view.strides[*own])));
  view.shape = cut(view.shape, first);
}

i64 hoisted_bytes(const Dataflow& flow) {
  i64 bytes = 0;
  for (const Dataflow::Local& local : flow.locals) bytes += bytes_if_hoisted(local);
  return bytes;
}

std::optional<OuterTiles> cut_into_tiles(Dataflow& flow, std::span<FusedPass> passes, i64 budget) {
  if (flow.has_partial_overlap || flow.has_indexed_tasks || !reads_locals_as_written(passes, flow))
    return std::nullopt;
  const View largest = std::ranges::max(flow.locals, {}, bytes_if_hoisted).view;
  Dims axes;
  for (int k = 0; k < largest.rank(); ++k) {
    if (largest.shape[k] > 1) axes.push_back(k);
  }
  std::ranges::sort(axes, std::greater(),
                    [&](i64 k) { return largest.strides[static_cast<int>(k)]; });
  for (const i64 k : axes) {
    OuterTiles tiles{largest.rank() - static_cast<int>(k), largest.shape[static_cast<int>(k)], 0};
    if (!std::ranges::all_of(passes,
                             [&](const auto& pass) { return stays_in_its_tile(pass, tiles); }))
      continue;
    tiles.thickness = thickness_that_fits(flow, tiles, budget);
    if (tiles.thickness < 2) continue;
    shrink_hoisted(flow, passes, tiles);
    return tiles;
  }
  return std::nullopt;
}

}  // namespace lastbit
