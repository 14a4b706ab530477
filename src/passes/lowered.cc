#include "passes/lowered.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory_resource>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "runtime/cache.h"

namespace lastbit {
namespace {

constexpr std::size_t kMostEntries = 512;
constexpr std::size_t kMostBytes = 8 << 20;

// Everything that shapes a Dataflow: the Graph but for its numbers, each array's layout, and the
// distance between any two whose ranges of addresses meet.
class Key {
 public:
  Key(const Graph& graph, const Arrays& arrays, bool merges_equal_numbers) {
    words_.reserve(4 * graph.nodes.size() + 12 * static_cast<std::size_t>(arrays.count()) + 64);
    add(merges_equal_numbers ? 1 : 0);
    add_graph(graph);
    add_arrays(arrays);
  }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(i64)};
  }

 private:
  void add(i64 word) { words_.push_back(word); }
  void add(const Dims& dims) {
    add(dims.size());
    for (const i64 value : dims) add(value);
  }
  template <class T>
  void add_all(const std::vector<T>& items) {
    static_assert(std::has_unique_object_representations_v<T>);
    add(std::ssize(items));
    const std::size_t first = words_.size();
    words_.resize(first + (items.size() * sizeof(T) + sizeof(i64) - 1) / sizeof(i64));
    if (!items.empty()) std::memcpy(&words_[first], items.data(), items.size() * sizeof(T));
  }

  void add_graph(const Graph& graph) {
    add_all(graph.nodes);
    add_all(graph.stores);
    words_.resize(words_.size() + graph.details.size());
    std::ranges::transform(graph.details, words_.end() - std::ssize(graph.details),
                           [](const auto& each) { return i64{each.shape} * 2 + each.is_place; });
    add(std::ssize(graph.shapes.all));
    for (const Dims& shape : graph.shapes.all) add(shape);
    add(std::ssize(graph.windows));
    for (const Window& window : graph.windows) {
      for (const Dims* part : {&window.shape, &window.sources, &window.steps, &window.starts})
        add(*part);
    }
    add(std::ssize(graph.results));
    for (const Expr& result : graph.results) add(result.node);
  }

  void add_arrays(const Arrays& arrays) {
    constexpr i64 kEnd = -1;
    add(arrays.device.gpu);
    for (int k = 0; k < arrays.count(); ++k) {
      if (const View* const view = arrays[k]) {
        add(2 * static_cast<i64>(view->dtype) + (view->writable ? 1 : 0));
        add(view->shape);
        add(view->strides);
      }
      add(kEnd);
    }
    if (arrays.count() > 1) add_distances(arrays.by_address());
  }

  // For each array whose range meets an earlier one's, the distance from the array just before it.
  // They go in the order of the arrays' numbers, since that of unrelated addresses varies.
  void add_distances(const std::vector<Arrays::Extent>& extents) {
    std::vector<std::array<i64, 3>> distances;
    i64 reach = std::numeric_limits<i64>::min();
    for (std::size_t k = 1; k < extents.size(); ++k) {
      const auto& [before, own] = std::tie(extents[k - 1], extents[k]);
      reach = std::max(reach, before.range.last);
      if (own.range.first <= reach)
        distances.push_back({own.array, before.array, own.range.first - before.range.first});
    }
    std::ranges::sort(distances);
    add_all(distances);
  }

  std::array<std::byte, 4096> buffer_;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
  std::pmr::vector<i64> words_{&memory_};
};

std::shared_ptr<const Lowered> cached(const Graph& graph, const Arrays& arrays, bool merges) {
  auto& cache = Cache<Lowered, kMostEntries, kMostBytes>::instance();
  const Key key(graph, arrays, merges);
  if (auto known = cache.find(key.bytes())) return known;
  auto fresh = std::make_shared<const Lowered>(
      graph, arrays, backend_of(arrays.device).traits(arrays.device), merges);
  // The step of an optimiser must not evict all others, nor they it.
  const std::size_t bytes = std::min(key.bytes().size() + fresh->size_in_bytes(), kMostBytes / 8);
  return cache.add(std::string(key.bytes()), std::move(fresh), bytes);
}

}  // namespace

Lowered::Lowered(const Graph& graph, const Arrays& arrays, const Traits& traits,
                 bool merges_equal_numbers) {
  graph.verify();
  Dataflow flow(graph, arrays, {traits, std::numeric_limits<i64>::max(), merges_equal_numbers});
  passes = plan_passes(flow, arrays);
  if (hoisted_bytes(flow) > traits.hoisted_bytes) {
    tiles = cut_into_tiles(flow, passes, traits.hoisted_bytes);
    if (!tiles) {
      flow = Dataflow(graph, arrays, {traits, traits.hoisted_bytes, merges_equal_numbers});
      passes = plan_passes(flow, arrays);
    }
  }
  for (std::size_t k = 0; k < passes.size() && arrays.device.is_cpu(); ++k) {
    if (passes[k].compiled->kernel().is_indexed()) undoable_passes = k;
  }
  Buffers buffers(flow, passes);
  if (traits.runs_together) find_batches(passes, flow, arrays);
  offsets = std::move(buffers.offsets);
  scratch_bytes = buffers.bytes;
  locals = std::move(flow.locals);
  equal_numbers = std::move(flow.equal_numbers);
}

std::size_t Lowered::size_in_bytes() const {
  std::size_t bytes = locals.capacity() * sizeof(View) + passes.capacity() * sizeof(FusedPass);
  for (const FusedPass& pass : passes) {
    bytes += pass.operands.capacity() * sizeof(View);
    for (const Phase& phase : pass.compiled->kernel().phases)
      bytes += 2 * phase.body.nodes.size() * sizeof(Node);
  }
  return bytes;
}

// Equal numbers may not stay so. A second entry then serves for any numbers, which on a GPU would
// mean compiling again.
std::shared_ptr<const Lowered> lower(const Graph& graph, const Arrays& arrays) {
  auto lowered = cached(graph, arrays, arrays.device.is_cpu());
  const bool holds = std::ranges::all_of(lowered->equal_numbers, [&](const auto& slots) {
    return graph.numbers[slots.first] == graph.numbers[slots.second];
  });
  return holds ? lowered : cached(graph, arrays, false);
}

}  // namespace lastbit
