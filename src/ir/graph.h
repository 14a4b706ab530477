// What a Recording holds: a Program's nodes with shapes, and steps on whole arrays among them.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "ir/builder.h"
#include "ir/shapes.h"
#include "ir/window.h"
#include "lastbit/recording.h"
#include "layout/plan.h"

namespace lastbit {

// The `slot` of a scan. It counts from the end, where the last is 1, as shapes broadcast.
struct ScanAxis {
  static ScanAxis of(const Node& node) {
    return {static_cast<int>(node.slot / 2), node.slot % 2 == 1};
  }
  u32 slot() const { return 2 * from_end + (is_reversed ? 1 : 0); }
  int index_in(const Dims& shape) const { return shape.size() - from_end; }

  int from_end;
  bool is_reversed;
};

// A place is an input, or a view or a reshape of a place. It names memory, so only those, `load`
// and a Store use it. Window `slot` of a reduction shows the result with the reduced axes put back.
// That of an index holds its strides as steps, and its offset as the one start. An index may have
// an argument, whose order of dimensions a new array then takes.
struct Graph : Builder {
  struct Store {
    NodeId place;
    NodeId value;
    NodeId position;  // it happens before the nodes from here on
  };
  struct Details {
    ShapeId shape = 0;
    NodeId last_load = 0;  // of a place
    u16 depth = 0;         // of a place: the views between it and its input
    bool is_place = false;
    bool is_written = false;  // an input that a Store reaches
    bool is_shared = false;   // a value that an in-place step could not update for everyone
  };
  struct Draw {
    bool seed_is_node;
    u64 seed;
    u64 sequence;
    u64 offset;

    friend bool operator==(const Draw&, const Draw&) = default;
  };

  static constexpr int kMostNestedViews = 2000;  // each use of a place walks through them

  explicit Graph(Promotion rules);
  // As empty, but with the memory of one that is no longer needed.
  Graph(Promotion rules, Graph& spent);

  // Refuses one too many.
  void count_operation();

  ShapeId shape_of(NodeId node) const { return details[node].shape; }
  const Dims& dims(NodeId node) const { return shapes[shape_of(node)]; }

  // Gives new nodes their shapes, by broadcasting. Returns `last`.
  NodeId infer_shapes(NodeId last);
  NodeId add_shaped(const Node& node, ShapeId shape);
  NodeId add_windowed(Node node, const Window& window, ShapeId shape);

  // The node with x's present value.
  NodeId read(NodeId x) { return details[x].is_place ? load(x) : x; }
  NodeId convert(NodeId x, DType dtype) { return infer_shapes(cast(x, dtype)); }
  NodeId literal(double value, DType dtype);
  NodeId broadcast(NodeId x, ShapeId shape);
  NodeId view(NodeId x, const Window& window);
  NodeId reshape(NodeId x, ShapeId shape);
  // x, broadcast to the window, in an array of shape `whole` that has zeros or continues `into`.
  NodeId embed(NodeId x, const Window& window, ShapeId whole, std::optional<NodeId> into);
  // The other axes of x and the positions broadcast.
  NodeId gather(NodeId x, NodeId positions, IndexedAxis axis);
  // Its transpose, into that many elements along the axis. The positions broadcast to x.
  NodeId scatter(NodeId x, NodeId positions, IndexedAxis axis, i64 extent);
  // Whether each of that many elements along the axis is at its row's one position.
  NodeId one_hot(NodeId positions, IndexedAxis axis, i64 extent);
  // Over the axes whose bit is set. The result has `shape`: with those axes of extent 1, or the
  // leading ones of them dropped, or with `keepdims` false all of them.
  NodeId reduce(Op combiner, NodeId x, u64 axes, const Dims& shape, bool keepdims);
  NodeId scan(Op combiner, NodeId x, ScanAxis axis);
  i64 extent_of(NodeId node, IndexedAxis axis) const {
    return dims(node)[dims(node).size() - axis.from_end];
  }
  // Of a reduction or a scan whose terms have that shape. Axes of extent 1 are left out.
  RowAxes rows_of(const Node& node, const Dims& terms) const;
  int input_under(NodeId place) const;
  void store(NodeId place, NodeId value);
  // A node of another Graph that is no input or load. `copies` has those of its arguments.
  NodeId copy_of(const Graph& from, NodeId id, std::span<const NodeId> copies);
  // Throws std::logic_error unless each step that is used has what its Kind needs.
  void verify() const;

  Promotion promotion;
  std::vector<Details> details;
  Shapes shapes;
  std::vector<Window> windows;
  std::vector<NodeId> inputs;
  std::vector<Store> stores;
  std::vector<Expr> results;  // rounded to their dtypes
  std::vector<Draw> draws;
  // By each argument of a node, for later sweeps to use again; 0 until one has asked.
  std::vector<std::array<NodeId, kMaxArguments>> partials;
  NodeId last_fresh_draw = 0;
  bool holds_fresh_seed = false;
  int operation_count = 0;
  bool finished = false;

 private:
  NodeId load(NodeId place);
  NodeId as_view(NodeId part, NodeId whole);
};

}  // namespace lastbit
