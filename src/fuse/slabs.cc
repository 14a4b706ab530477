#include "fuse/slabs.h"

#include <algorithm>
#include <array>
#include <functional>

#include "fuse/epochs.h"
#include "layout/shape.h"

namespace lastbit {
namespace {

using Memory = Dataflow::Memory;
constexpr int kNone = Dataflow::kNone;

i64 hoisted_bytes(const Dataflow::Local& local) {
  return local.is_hoisted ? local.view.size() * size_of(local.view.dtype) : 0;
}

// Whether each local array that the pass reads was written through the very same view.
bool reads_locals_as_written(const FusedPass& pass, const Dataflow& flow) {
  for (const u32 slot : pass.leaves) {
    const Memory& leaf = flow.leaves[slot];
    const auto differs = [&](const Dataflow::Task& task) {
      return task.target.local == leaf.local && !is_same_view(task.target.view, leaf.view);
    };
    if (leaf.local != kNone && std::ranges::any_of(flow.tasks, differs)) return false;
  }
  return true;
}

// A pass that lacks the axis is repeated for each slab, so it must leave its inputs as they were.
bool stays_in_its_slab(const FusedPass& pass, const Slabs& slabs) {
  const std::optional<int> axis = slabs.axis_of(*pass.shape);
  if (!axis) return !pass.writes_callers_memory;
  return (*pass.shape)[*axis] == slabs.extent && (pass.summed >> *axis & 1) == 0;
}

// 0 if not even one layer fits.
i64 thickness_that_fits(const Dataflow& flow, const Slabs& slabs, i64 budget) {
  i64 layer = 0;
  for (const Dataflow::Local& local : flow.locals) {
    if (slabs.axis_of(local.view.shape)) {
      layer += hoisted_bytes(local) / slabs.extent;
    } else {
      budget -= hoisted_bytes(local);
    }
  }
  return std::max<i64>(budget, 0) / layer;
}

void shrink_hoisted(Dataflow& flow, const Slabs& slabs) {
  for (Dataflow::Local& local : flow.locals) {
    const std::optional<int> axis = slabs.axis_of(local.view.shape);
    if (!local.is_hoisted || !axis) continue;
    View& view = local.view;
    const View whole = view;
    view.shape[*axis] = slabs.thickness;
    view.strides = dense_strides(view.shape, size_of(view.dtype), std::array{&whole});
  }
  const auto follow = [&](Memory& memory) {
    if (flow.is_hoisted(memory)) memory.view = flow.locals[memory.local].view;
  };
  std::ranges::for_each(flow.leaves, follow);
  std::ranges::for_each(flow.tasks, follow, &Dataflow::Task::target);
}

}  // namespace

std::optional<Slabs> cut_into_slabs(Dataflow& flow, std::span<const FusedPass> passes, i64 budget) {
  const auto is_plain = [&](const FusedPass& pass) { return reads_locals_as_written(pass, flow); };
  if (flow.has_partial_overlap || !std::ranges::all_of(passes, is_plain)) return std::nullopt;
  const View largest = std::ranges::max(flow.locals, {}, hoisted_bytes).view;
  Dims axes;
  for (int k = 0; k < largest.rank(); ++k) {
    if (largest.shape[k] > 1) axes.push_back(k);
  }
  std::ranges::sort(axes, std::greater(),
                    [&](i64 k) { return largest.strides[static_cast<int>(k)]; });
  for (const i64 k : axes) {
    Slabs slabs{largest.rank() - static_cast<int>(k), largest.shape[static_cast<int>(k)], 0};
    if (!std::ranges::all_of(passes,
                             [&](const auto& pass) { return stays_in_its_slab(pass, slabs); }))
      continue;
    slabs.thickness = thickness_that_fits(flow, slabs, budget);
    if (slabs.thickness < 2) continue;
    shrink_hoisted(flow, slabs);
    return slabs;
  }
  return std::nullopt;
}

}  // namespace lastbit
