// Orders the loads and stores of the caller's memory, by numbering its versions. A load sees its
// version as it was before the stores to it, unless it is of exactly the elements that one wrote.
#pragma once

#include <map>
#include <optional>

#include "layout/overlap.h"
#include "passes/dataflow.h"

namespace lastbit {

class MemoryVersions {
 public:
  explicit MemoryVersions(Dataflow& flow) : flow_(flow) {}

  // Each of these two starts a new version if a store of this one overlaps the view only in part.
  // The node with the view's present values, if this version has loaded or stored them.
  std::optional<NodeId> value_of(const View& view);
  // Drops the task of this version that stores exactly there, if there is one, by marking it.
  void overwrite(const View& view);

  void add_load(NodeId leaf) {
    loads_.emplace(flow_.leaves[flow_.nodes[leaf].slot].view.data, leaf);
  }
  void add_store(std::size_t task) { stores_.add(flow_.tasks[task].target.view, task); }

 private:
  std::optional<std::size_t> store_to(const View& view);

  Dataflow& flow_;
  std::multimap<const void*, NodeId> loads_;  // by address
  ViewIndex stores_;
};

bool is_same_view(const View& a, const View& b);

}  // namespace lastbit
