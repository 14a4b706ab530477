// Groups the tasks of a Dataflow into as few walks over memory as their order allows.
#pragma once

#include <optional>
#include <vector>

#include "passes/dataflow.h"

namespace lastbit {

// Tasks that one Kernel does. Each has the group's shape, or a value for each of its rows; axes of
// extent 1 do not count. Where a task reads just what another has written, the value is forwarded
// and needs no memory.
struct Group {
  enum class Fit : u8 { none, elements, rows };

  Fit fit(const Dims& task_shape) const;
  // Whether a fitting task's axes are the group's own, as broadcasting lines them up.
  bool is_aligned(const Dims& task_shape) const;
  // A view that broadcasts to a fitting task's shape, with the group's axes.
  View placed(const View& view, const Dims& task_shape) const;
  // The task of this group that writes just what a fitting task reads there.
  std::optional<int> writer_of(const Dataflow& flow, const Dataflow::Memory& leaf,
                               const Dims& task_shape) const;
  i64 terms() const;  // of a row

  Dims shape;
  RowAxes rows = {};
  std::vector<int> tasks = {};
  bool may_hold_rows = false;
  bool holds_rows = false;  // it has work that waits for a whole row
};

// In the order in which to run them.
std::vector<Group> partition(const Dataflow& flow);

}  // namespace lastbit
