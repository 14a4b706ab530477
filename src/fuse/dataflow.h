// A Graph on real arrays: elementwise nodes alone, and tasks that store or sum their values.
// Whatever else the Graph had has become memory that one task writes and others read.
#pragma once

#include <utility>
#include <vector>

#include "fuse/arrays.h"
#include "fuse/graph.h"

namespace lastbit {

inline bool is_leaf(const Node& node) {
  return node.kind == Kind::input || node.kind == Kind::index;
}

// The most arrays that one pass reads and writes. NVRTC's time grows with their square, to 40 s at
// 1,000; on the CPU their buffers crowd the cache.
inline int most_operands(Device device) { return device.is_cpu() ? 768 : 192; }

struct Dataflow {
  static constexpr int kNone = -1;

  // Part of one of the caller's arrays or of a local one, and `view.data` is an offset into that.
  // An index has neither.
  struct Memory {
    View view;
    int array = kNone;
    int local = kNone;
    // The caller's memory is read in an epoch after the stores of all earlier epochs, and as it
    // was before the stores of that one, which do not overlap each other.
    int epoch = 0;
  };
  // An array of this call's own: a result, a sum, or work on a broadcast operand.
  struct Local {
    View view;
    int result = kNone;
    bool is_hoisted = false;
    i64 written = 0;  // elements; the others are zeros
  };
  struct Task {
    NodeId value;
    ShapeId shape;
    Memory target;
    NodeId position;  // nodes before this one do not depend on the task
    bool is_sum = false;
    u64 summed = 0;
  };

  struct Options {
    i64 budget;  // bytes, for hoisted work
    bool merges_equal_numbers;
  };

  // Refuses in-place steps on what cannot be written.
  Dataflow(const Graph& graph, const Arrays& arrays, Options options);

  bool is_hoisted(const Memory& memory) const {
    return memory.local != kNone && locals[memory.local].is_hoisted;
  }

  Device device;
  Shapes shapes;            // the Graph's, and more
  std::vector<Node> nodes;  // the slot of an input or an index is its leaf
  std::vector<Memory> leaves;
  std::vector<Local> locals;
  std::vector<Task> tasks;
  // Slots of the Graph's numbers, by pairs. It is right only while those are equal.
  std::vector<std::pair<u32, u32>> equal_numbers;
  int last_epoch = 0;
  i64 hoisted_bytes = 0;
  // Whether a store to the caller's memory meets another view of it that has other elements.
  bool has_partial_overlap = false;
};

}  // namespace lastbit
