#include "passes/arrays.h"

#include <algorithm>
#include <string>
#include <utility>

#include "layout/overlap.h"
#include "layout/shape.h"
#include "refuse.h"
#include "runtime/execute.h"

namespace lastbit {
namespace {

void check_inputs(const Graph& graph, std::span<const View> inputs, Device device) {
  if (!graph.finished || inputs.size() != graph.inputs.size()) {
    refuse<ValueError>("fuse", "the recording is unfinished, or not one of ", inputs.size(),
                       " arrays");
  }
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    check_view("fuse", "an argument", inputs[k], device);
    if (inputs[k].dtype != graph.nodes[graph.inputs[k]].dtype ||
        inputs[k].shape != graph.dims(graph.inputs[k])) {
      refuse<ValueError>("fuse", "array ", k,
                         " has changed its shape or dtype since it was recorded");
    }
  }
}

void check_outs(const Graph& graph, std::span<const View* const> outs, Device device) {
  if (outs.size() != graph.results.size()) {
    refuse<ValueError>("fuse", "out has ", outs.size(), " arrays for ", graph.results.size(),
                       " results");
  }
  for (std::size_t k = 0; k < outs.size(); ++k) {
    if (outs[k] == nullptr) continue;
    const std::string name = outs.size() == 1 ? "out" : "out[" + std::to_string(k) + "]";
    check_store("fuse", name, graph.results[k].dtype, outs[k]->dtype);
    check_output("fuse", name, *outs[k], device);
    if (const Dims& shape = graph.dims(graph.results[k].node);
        !broadcasts_to(shape, outs[k]->shape)) {
      refuse<ValueError>("fuse", name, " has shape ", to_string(outs[k]->shape),
                         ", but the result has ", to_string(shape));
    }
  }
}

void check_outs_are_apart(const Arrays& arrays) {
  const auto first = static_cast<int>(arrays.inputs.size());
  const std::vector<Arrays::Extent> outs = arrays.by_address(first);
  for (auto a = outs.begin(); a != outs.end(); ++a) {
    for (auto b = a + 1; b != outs.end() && b->range.first <= a->range.last; ++b) {
      if (!may_overlap(*arrays[a->array], *arrays[b->array])) continue;
      const auto [earlier, later] = std::minmax(a->array, b->array);
      refuse<ValueError>("fuse", "out[", later - first, "] overlaps out[", earlier - first, "]");
    }
  }
}

}  // namespace

Arrays::Arrays(const Graph& graph, std::span<const View> given_inputs,
               std::span<const View* const> given_outs)
    : inputs(given_inputs), outs(given_outs) {
  for (const View* out : outs) device = out != nullptr ? out->device : device;
  if (!inputs.empty()) device = inputs[0].device;
  check_inputs(graph, inputs, device);
  if (!outs.empty()) check_outs(graph, outs, device);
  if (outs.size() > 1) check_outs_are_apart(*this);
}

std::vector<Arrays::Extent> Arrays::by_address(int first) const {
  std::vector<Extent> extents;
  for (int k = first; k < count(); ++k) {
    if ((*this)[k] == nullptr) continue;
    extents.reserve(count() - first);
    extents.push_back({range_of(*(*this)[k]), k});
  }
  std::ranges::sort(extents, {}, [](const Extent& x) { return std::pair(x.range.first, x.array); });
  return extents;
}

}  // namespace lastbit
