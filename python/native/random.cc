#include "random.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>

#include "caller.h"
#include "lastbit/random.h"
#include "trace.h"

namespace lastbit::python {
namespace {

// The function's name, x, p, seed, sequence, offset and dtype.
constexpr int kCount = 7;
using Arguments = std::array<nb::handle, kCount>;

// Empty for anything but a Python int in [0, 2^64).
std::optional<u64> to_word(nb::handle value) {
  u64 word = 0;
  if (!PyLong_CheckExact(value.ptr()) || !nb::try_cast(value, word)) return {};
  return word;
}

// With the stand-ins of a fused function, for any arguments and any library.
nb::object record(const Arguments& arguments) {
  static const nb::object* instance = nullptr;
  const nb::object& function = lazily(instance, [] {
    return new nb::object(nb::module_::import_("lastbit._random").attr("record_draw"));
  });
  return std::apply([&](auto... each) { return call_with(function, each...); }, arguments);
}

// None if it is left to the operating system.
nb::object library_seed(const Adapter& adapter, nb::handle x, Device device) {
  if (&adapter == &numpy_adapter()) return nb::none();
  if (adapter.pytorch && device.is_cpu() && !adapter.pytorch->is_transformed()) {
    return nb::int_(adapter.pytorch->seed_on_cpu());
  }
  nb::list arrays;
  arrays.append(x);
  return call_with(adapter.self.attr("fresh_seed"), arrays);
}

nb::object single_draw(std::span<PyObject* const> given) {
  if (given.size() != kCount) throw TypeError("draw: takes 7 arguments");
  Arguments arguments;
  std::ranges::copy(given, arguments.begin());
  const auto& [name, x, p, seed, sequence, offset, dtype] = arguments;
  const std::optional<u64> sequence_word = to_word(sequence);
  const std::optional<u64> offset_word = to_word(offset);
  Operand chance;
  if (Trace::current() != nullptr || !sequence_word || !offset_word ||
      !(seed.is_none() || to_word(seed)) || !is_array(x) ||
      !(read_number(p, chance.number) || is_array(p))) {
    return record(arguments);
  }

  const auto function = nb::cast<std::string_view>(name);
  const bool in_place = function.ends_with('_');
  nb::object result;
  Caller caller({&result, 1});
  View like;
  caller.add(x, like, {function, "x"});
  if (p.is(x)) {
    chance.view = like;
  } else if (!chance.number) {
    caller.add(p, chance.view, {function, "p"});
  }
  // Draws are constants, so autograd need only hear of one that overwrites a tensor.
  if (!caller.settle() && (in_place || !caller.only_needs_backward())) return record(arguments);

  Random random{.sequence = *sequence_word, .offset = *offset_word, .is_fresh = seed.is_none()};
  if (!dtype.is_none()) random.dtype = to_dtype(dtype, {function, "dtype"});
  const nb::object chosen =
      random.is_fresh ? library_seed(caller.adapter(), x, like.device) : nb::borrow(seed);
  if (const std::optional<u64> word = to_word(chosen)) {
    random.seed = Number(*word);
  } else if (!chosen.is_none()) {
    // An array, so that vmap or a CUDA graph draws it anew.
    return record({name, x, p, chosen, sequence, offset, dtype});
  }
  caller.write({&x, in_place ? 1U : 0U}, [&] {
    draw(function, distribution_of(function), like, chance, random, in_place, caller);
  });
  return in_place ? nb::borrow(x) : caller.take_result(0);
}

}  // namespace

Distribution distribution_of(std::string_view function) {
  if (function == "uniform_like") return Distribution::uniform;
  return function == "normal_like" ? Distribution::normal : Distribution::bernoulli;
}

void bind_random(nb::module_& module) {
  add_builtin<single_draw>(module, "single_draw");
  module.def("pytorch_seed_on_cpu",
             [](nb::handle adapter) { return intern_adapter(adapter).pytorch->seed_on_cpu(); });
}

}  // namespace lastbit::python
