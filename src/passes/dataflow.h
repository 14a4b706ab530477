// A Graph on real arrays: elementwise nodes alone, and tasks that store, reduce or scan their
// values. Whatever else the Graph had has become memory that one task writes and others read. A
// gather or a scatter is a task's whole value, and its arguments are leaves.
#pragma once

#include <utility>
#include <vector>

#include "ir/graph.h"
#include "passes/arrays.h"
#include "runtime/backend.h"

namespace lastbit {

inline bool is_leaf(const Node& node) {
  return node.kind == Kind::input || node.kind == Kind::index;
}

struct Dataflow {
  static constexpr int kNone = -1;

  // Part of one of the caller's arrays or of a local one, and `view.data` is an offset into that.
  // An index has neither.
  struct Memory {
    View view;
    int array = kNone;
    int local = kNone;
    // Of the caller's memory. A read sees the stores to all earlier versions, and none of those to
    // this one, which do not overlap each other.
    int version = 0;
  };
  // An array of this call's own: a result, a reduction, or work on a broadcast operand.
  struct Local {
    View view;
    int result = kNone;
    bool is_hoisted = false;
    bool ends_kernel = false;  // it cuts a long function, so its values are not forwarded
    i64 written = 0;           // elements; the others are zeros
  };
  struct Task {
    NodeId value;
    ShapeId shape;
    Memory target;
    NodeId position;  // nodes before this one do not depend on the task
    Sink::Action action = Sink::Action::store;
    Op combiner{};
    RowAxes rows = {};
    bool lies_across = false;  // the next row is closer in memory than the next term
    bool is_dropped = false;   // a later one overwrites it; only while the Dataflow is built
  };

  struct Facts {
    ShapeId shape;          // may be smaller than in the Graph, since broadcasts are gone
    int cost = 0;           // of the work at this shape that leads to the node, capped
    int exemplar = kNone;   // its largest leaf, whose order of dimensions a new array takes
    int stored_as = kNone;  // the leaf node that holds its values
    int depth = 0;          // of the recent steps that lead to it
    bool has_index = false;
  };

  struct Options {
    Traits traits;
    i64 budget;  // bytes, for hoisted work
    bool merges_equal_numbers;
  };

  // Refuses in-place steps on what cannot be written.
  Dataflow(const Graph& graph, const Arrays& arrays, Options options);

  // A store walks the whole of the caller's array, which its value may broadcast to.
  const Dims& shape_of(const Task& task) const {
    return task.target.local != kNone ? shapes[task.shape] : task.target.view.shape;
  }
  bool is_indexed(const Task& task) const { return lastbit::is_indexed(nodes[task.value]); }
  // For values like that node's, and in its order of dimensions if `takes_order`.
  int add_local(ShapeId shape, NodeId like, bool takes_order = true);
  Memory memory_of(int local) const { return {.view = locals[local].view, .local = local}; }

  Device device;
  Traits traits;
  int array_count;
  Shapes shapes;             // the Graph's, and more
  std::vector<Node> nodes;   // the slot of an input or an index is its leaf
  std::vector<Facts> facts;  // by node
  std::vector<Memory> leaves;
  std::vector<Local> locals;
  std::vector<Task> tasks;
  // Slots of the Graph's numbers, by pairs. It is right only while those are equal.
  std::vector<std::pair<u32, u32>> equal_numbers;
  int last_version = 0;
  bool has_indexed_tasks = false;
  // Whether a store to the caller's memory meets another view of it that has other elements.
  bool has_partial_overlap = false;
};

}  // namespace lastbit
