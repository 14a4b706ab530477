// A Dataflow's memory at the addresses of one call.
#pragma once

#include <span>
#include <vector>

#include "api/execute.h"
#include "fuse/passes.h"

namespace lastbit {

class Placement {
 public:
  // `locals` has the address of each local array.
  Placement(const Dataflow& flow, const Arrays& arrays, std::span<void* const> locals);

  // visit(memory, its view), for each leaf and each task's target.
  template <class Visit>
  void each(const Visit& visit) {
    auto view = views_.begin();
    for (const Dataflow::Memory& leaf : flow_.leaves) visit(leaf, *view++);
    for (const Dataflow::Task& task : flow_.tasks) visit(task.target, *view++);
  }

  // Its Program's inputs, and then the outputs.
  std::vector<const View*> views_of(const FusedPass& pass) const;
  // Copies what `pass` is about to overwrite, if a later pass must see it as it is now.
  void keep_for_later(const FusedPass& pass, std::span<const FusedPass> later, Scratch& scratch);

 private:
  const View& target_of(const Dataflow::Task* task) const {
    return views_[flow_.leaves.size() + (task - flow_.tasks.data())];
  }

  const Dataflow& flow_;
  std::vector<View> views_;  // of the leaves, and then of the tasks' targets
};

}  // namespace lastbit
