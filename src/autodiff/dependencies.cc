// What the results of a Recording owe to its inputs, for libraries with their own gradients.
#include <algorithm>
#include <utility>

#include "ir/graph.h"
#include "lastbit/recording.h"
#include "refuse.h"

namespace lastbit {
namespace {

// Walks from one result at a time towards the inputs, visiting only what that result was made of.
class Walk {
 public:
  Walk(const Graph& graph, std::span<const int> tracked)
      : graph_(graph), marks_(graph.nodes.size()) {
    for (const int slot : tracked) {
      const NodeId input = graph.inputs.at(slot);
      marks_[input].is_active = is_float(graph.nodes[input].dtype);
    }
    for (std::size_t id = 0; id < marks_.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (!is_float(node.dtype) || node.kind == Kind::constant) continue;
      for (const NodeId argument : node.arguments())
        marks_[id].is_active |= marks_[argument].is_active;
    }
    pending_.reserve(kUsualDepth);
  }

  Dependence from(NodeId result) {
    ++walk_;
    Dependence found;
    differentiate(result);
    while (!pending_.empty()) {
      const auto [id, is_read] = pending_.back();
      pending_.pop_back();
      const Node& node = graph_.nodes[id];
      if (node.kind == Kind::input) {
        (is_read ? found.reads : found.sources).push_back(static_cast<int>(node.slot));
      } else if (!is_read) {
        differentiate_arguments(node);
      } else if (node.kind != Kind::index) {  // whose argument gives only an order of dimensions
        for (const NodeId argument : node.arguments()) read(argument);
      }
    }
    std::ranges::sort(found.sources);
    std::ranges::sort(found.reads);
    return found;
  }

 private:
  static constexpr int kUsualDepth = 16;

  struct Marks {
    bool is_active = false;  // a gradient can flow from it to a tracked input
    u32 differentiated = 0;  // the last walk that did so
    u32 read = 0;
  };

  void differentiate(NodeId id) {
    if (marks_[id].is_active && std::exchange(marks_[id].differentiated, walk_) != walk_)
      pending_.emplace_back(id, false);
  }

  void read(NodeId id) {
    if (std::exchange(marks_[id].read, walk_) != walk_) pending_.emplace_back(id, true);
  }

  void differentiate_arguments(const Node& node) {
    for (int k = 0; k < node.arity; ++k) {
      if (!marks_[node.args[k]].is_active) continue;
      differentiate(node.args[k]);
      const bool combines = node.kind == Kind::reduce || node.kind == Kind::scan;
      const u32 needed = node.kind == Kind::apply         ? partial_reads(node.op, k)
                         : combines && node.op != Op::add ? 1
                         : is_indexed(node)               ? 0b10
                                                          : 0;
      for (int other = 0; other < node.arity; ++other) {
        if ((needed >> other & 1) != 0) read(node.args[other]);
      }
    }
  }

  const Graph& graph_;
  std::vector<Marks> marks_;
  std::vector<std::pair<NodeId, bool>> pending_;  // each with whether its value is needed
  u32 walk_ = 0;
};

}  // namespace

u32 partial_reads(Op op, int argument) {
  switch (op) {
    case Op::add:
    case Op::sub:
    case Op::neg:
    case Op::sign:
    case Op::ceil:
    case Op::floor:
    case Op::round:
    case Op::trunc:
    case Op::frac:
      return 0;
    case Op::mul:
    case Op::fma:
      return argument == 2 ? 0 : 0b10U >> argument;
    case Op::div:
      return argument == 0 ? 0b10 : 0b11;
    case Op::where:
    case Op::blend:
      return 0b1;
    default:
      return ~0U;
  }
}

std::vector<Dependence> Recording::dependencies(std::span<const int> tracked) const {
  if (!graph_->stores.empty())
    refuse<ValueError>("dependencies", "the function writes to an argument; use without_writes");
  Walk walk(*graph_, tracked);
  std::vector<Dependence> groups;
  for (int k = 0; k < std::ssize(graph_->results); ++k) {
    Dependence own = walk.from(graph_->results[k].node);
    if (own.sources.empty()) continue;
    const auto same = std::ranges::find_if(groups, [&](const Dependence& other) {
      return other.sources == own.sources && other.reads == own.reads;
    });
    (same == groups.end() ? groups.emplace_back(std::move(own)) : *same).results.push_back(k);
  }
  return groups;
}

}  // namespace lastbit
