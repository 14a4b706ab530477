// A reduction as a single call: a fused function of one step, recorded once for each layout.
#include <algorithm>
#include <bit>
#include <string>

#include "backends/cpu/extremes.h"
#include "lastbit/reductions.h"
#include "layout/shape.h"
#include "passes/lowered.h"
#include "runtime/cache.h"
#include "runtime/execute.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

constexpr std::size_t kMostEntries = 1024;
constexpr std::size_t kMostBytes = 8 << 20;

struct Prepared {
  std::shared_ptr<const Lowered> lowered;
  std::vector<u64> numbers;
};

class Key {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the words in use are read
  Key(std::string_view function, const View& x, const ReduceOptions& options, Promotion rules) {
    add(std::hash<std::string_view>()(function));
    add(std::bit_cast<u64>(rules));
    add(std::bit_cast<u64>(options.correction));
    add(static_cast<u64>(x.dtype) |
        (options.dtype ? static_cast<u64>(*options.dtype) + 1 : 0) << 8 |
        u64{options.keepdims} << 16 | u64{options.axes.has_value()} << 17 | u64(x.rank()) << 24 |
        u64{static_cast<u32>(x.device.gpu)} << 32);
    for (const i64 extent : x.shape) add(extent);
    for (const i64 stride : x.strides) add(stride);
    for (int k = 0; options.axes && k < options.axes->size(); ++k) add((*options.axes)[k]);
  }

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), size_ * sizeof(u64)};
  }

 private:
  void add(u64 word) { words_[size_++] = word; }

  std::array<u64, 4 + 3 * kMaxRank> words_;
  std::size_t size_ = 0;
};

// The formula has checked the arguments, and has laid out the result.
bool try_to_find_extremes(std::string_view function, const View& x, const ReduceOptions& options,
                          const Lowered& lowered, Library& library) {
  if (!x.device.is_cpu() || (function != "argmax" && function != "argmin")) return false;
  const Op combiner = function == "argmax" ? Op::maximum : Op::minimum;
  u64 axes = options.axes ? 0 : ~u64{0};
  for (const i64 axis : options.axes.value_or(Dims())) checked_axis(function, axis, x.rank(), axes);
  if (!cpu::can_find_extremes(combiner, x, axes)) return false;

  const View& result = std::ranges::find(lowered.locals, 0, &Dataflow::Local::result)->view;
  View positions = x;
  positions.dtype = result.dtype;
  positions.data = library.allocate(result, 0);
  for (int k = 0, own = 0; k < x.rank(); ++k) {
    const bool is_reduced = (axes >> k & 1) != 0;
    positions.shape[k] = is_reduced ? 1 : x.shape[k];
    positions.strides[k] = is_reduced ? 0 : result.strides[own];
    own += !is_reduced || options.keepdims ? 1 : 0;
  }
  cpu::find_extremes(combiner, x, axes, positions, library);
  return true;
}

}  // namespace

void reduce(std::string_view function, const View& x, const ReduceOptions& options,
            Library& library) {
  const DefaultFloatMode mode;
  check_view(function, "x", x, x.device);
  auto& cache = Cache<Prepared, kMostEntries, kMostBytes>::instance();
  const Key key(function, x, options, library.promotion);
  const Arrays arrays(x);
  std::shared_ptr<const Prepared> prepared = cache.find(key.bytes());
  if (prepared == nullptr) {
    Recording recording(library.promotion);
    recording.finish(
        std::array{recording.reduce(function, recording.input(x.dtype, x.shape), options)});
    const Graph& graph = *recording.graph_;
    auto lowered = std::make_shared<const Lowered>(graph, arrays,
                                                   backend_of(x.device).traits(x.device), false);
    const std::size_t bytes = lowered->size_in_bytes();
    prepared = cache.add(
        std::string(key.bytes()),
        std::make_shared<const Prepared>(Prepared{std::move(lowered), graph.numbers}), bytes);
  }
  if (try_to_find_extremes(function, x, options, *prepared->lowered, library)) return;
  prepared->lowered->run(arrays, prepared->numbers, library);
}

Tensor detail::reduced(std::string_view function, const View& x, const ReduceOptions& options) {
  Tensors library;
  reduce(function, x, options, library);
  return std::move(library.results[0]);
}

}  // namespace lastbit
