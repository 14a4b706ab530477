#include "backends/cpu/jit/runs.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/jit/operations.h"
#include "backends/cpu/kernel.h"

namespace lastbit::cpu::jit {
namespace {

constexpr std::size_t kMostNodes = 96;  // so that a loop stays in the cache of decoded instructions

// Takes the nodes in their order. A cheap one joins the open run. Any other goes before that run,
// unless it needs one of its values.
class Finder {
 public:
  Finder(const Program& program, std::span<const int> packings)
      : program_(program), packings_(packings), marks_(program.nodes.size()) {
    for (const NodeId output : program.outputs) ++marks_[output].uses_left;
    for (NodeId id = 0; id < marks_.size(); ++id) {
      const Node& node = program.nodes[id];
      marks_[id].is_uniform = node.arity != 0 || node.kind == Kind::number;
      for (const NodeId argument : node.arguments()) {
        ++marks_[argument].uses_left;
        marks_[id].is_uniform &= marks_[argument].is_uniform;
      }
      marks_[id].is_uniform &= node.kind != Kind::pack && node.kind != Kind::unpack;
    }
  }

  void add(NodeId id, bool may_join) {
    const Node& node = program_.nodes[id];
    const std::optional<int> bytes =
        may_join && !marks_[id].is_uniform ? lane_bytes_of(program_, node) : std::nullopt;
    if (!bytes) {
      if (std::ranges::any_of(node.arguments(), [&](NodeId x) { return marks_[x].is_open; }))
        close();
      runs.push_back({{id}, {}, {id}, {}});
      return;
    }
    if (!fits(id, *bytes)) close();
    lane_bytes_ = std::max(lane_bytes_, *bytes);
    for (const NodeId argument : node.arguments()) {
      Marks& marks = marks_[argument];
      if (!marks.is_open && std::ranges::count(open_.inputs, argument) == 0)
        open_.inputs.push_back(argument);
      if (marks.is_open && --marks.uses_left == 0) std::erase(open_.results, argument);
    }
    open_.nodes.push_back(id);
    open_.results.push_back(id);
    marks_[id].is_open = true;
  }

  void close() {
    if (open_.nodes.empty()) return;
    if (open_.nodes.size() > 1) build_loop();
    for (const NodeId id : open_.nodes) marks_[id].is_open = false;
    runs.push_back(std::exchange(open_, {}));
    lane_bytes_ = 0;
  }

  std::vector<Run> runs;

 private:
  struct Marks {
    int uses_left = 0;        // outside its own run, so far
    bool is_uniform = false;  // it comes from numbers alone, and is computed for one group
    bool is_open = false;
    std::optional<Value> value;
  };

  bool fits(NodeId id, int bytes) const {
    const std::size_t streams = open_.inputs.size() + open_.results.size() + kMaxArguments + 1;
    return open_.nodes.empty() ||
           (packings_[id] == packings_[open_.nodes[0]] && open_.nodes.size() < kMostNodes &&
            streams <= kMostStreams && (bytes == 0 || lane_bytes_ == 0 || bytes == lane_bytes_));
  }

  // The stores come last, since an output may be an input.
  void build_loop() {
    Loop& loop = open_.loop;
    current_loop() = &loop;
    loop.lane_bytes = std::max(lane_bytes_, 4);
    loop.input_count = static_cast<int>(open_.inputs.size());
    for (const NodeId input : open_.inputs) {
      marks_[input].value.reset();
      loop.element_bytes.push_back(size_of(dtype_of(input)));
    }
    std::vector<Value> args;
    for (const NodeId id : open_.nodes) {
      args.clear();
      for (const NodeId argument : program_.nodes[id].arguments())
        args.push_back(value_of(argument));
      marks_[id].value = compute(program_, program_.nodes[id], args);
    }
    for (std::size_t k = 1; k <= open_.results.size(); ++k) {
      const NodeId id = open_.results[k % open_.results.size()];
      store(dtype_of(id), static_cast<int>(loop.element_bytes.size()), value_of(id));
      loop.element_bytes.push_back(size_of(dtype_of(id)));
    }
    current_loop() = nullptr;
  }

  Value value_of(NodeId id) {
    std::optional<Value>& value = marks_[id].value;
    if (!value) {
      const auto stream = std::ranges::find(open_.inputs, id) - open_.inputs.begin();
      value = load(dtype_of(id), static_cast<int>(stream), marks_[id].is_uniform);
    }
    return *value;
  }

  DType dtype_of(NodeId id) const { return program_.nodes[id].dtype; }

  const Program& program_;
  std::span<const int> packings_;
  std::vector<Marks> marks_;
  Run open_;
  int lane_bytes_ = 0;
};

}  // namespace

std::vector<Run> find_runs(const Program& program, std::span<const int> packings, bool may_join) {
  Finder finder(program, packings);
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (program.nodes[id].arity != 0) finder.add(id, may_join);
  }
  finder.close();
  return std::move(finder.runs);
}

}  // namespace lastbit::cpu::jit
