#include "fuse/placement.h"

#include <algorithm>

#include "layout/overlap.h"

namespace lastbit {

constexpr int kNone = Dataflow::kNone;

Placement::Placement(const Dataflow& flow, const Arrays& arrays, std::span<void* const> locals)
    : flow_(flow) {
  views_.reserve(flow.leaves.size() + flow.tasks.size());
  const auto place = [&](const Dataflow::Memory& memory) {
    void* first = memory.array != kNone ? arrays[memory.array]->data : nullptr;
    if (memory.local != kNone) first = locals[memory.local];
    views_.emplace_back(memory.view).data =
        advanced(first, reinterpret_cast<i64>(memory.view.data));
  };
  std::ranges::for_each(flow.leaves, place);
  std::ranges::for_each(flow.tasks, place, &Dataflow::Task::target);
}

std::vector<const View*> Placement::views_of(const FusedPass& pass) const {
  std::vector<const View*> views;
  views.reserve(pass.leaves.size() + pass.tasks.size());
  for (const u32 leaf : pass.leaves) views.push_back(&views_[leaf]);
  for (const Dataflow::Task* task : pass.tasks) views.push_back(&target_of(task));
  return views;
}

void Placement::keep_for_later(const FusedPass& pass, std::span<const FusedPass> later,
                               Scratch& scratch) {
  for (const FusedPass& reader : later) {
    for (const u32 slot : reader.leaves) {
      const Dataflow::Memory& leaf = flow_.leaves[slot];
      const auto overwrites = [&](const Dataflow::Task* task) {
        return task->target.array != kNone && leaf.epoch <= task->target.epoch &&
               may_overlap(views_[slot], target_of(task));
      };
      if (leaf.array != kNone && std::ranges::any_of(pass.tasks, overwrites))
        views_[slot] = scratch.copy_of(views_[slot]);
    }
  }
}

}  // namespace lastbit
