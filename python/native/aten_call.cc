#include "aten_call.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <vector>

namespace lastbit::python {
namespace {

using aten::Argument;
using Kind = Argument::Kind;

void require(bool is_plain) {
  if (!is_plain) throw ValueError("lastbit leaves this call to PyTorch");
}

bool is_float_tensor(const Argument& x) { return x.is_tensor() && is_float(x.dtype); }

bool is_dense(const View& view) {
  i64 span = size_of(view.dtype);
  for (int k = 0; k < view.rank(); ++k) span += (view.shape[k] - 1) * view.strides[k];
  return span == view.size() * size_of(view.dtype);
}

// lastbit would read x first, but to PyTorch this is an error.
bool overlaps_in_part(const View& x, const View& out) {
  const i64 distance = std::bit_cast<i64>(out.data) - std::bit_cast<i64>(x.data);
  const bool meets =
      distance < x.size() * size_of(x.dtype) && -distance < out.size() * size_of(out.dtype);
  const bool is_same = distance == 0 && x.shape == out.shape && x.strides == out.strides;
  return meets && !is_same && is_dense(x) && is_dense(out);
}

Dims broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Dims both = a;
  for (int k = 0, own = a.size() - b.size(); k < b.size(); ++k, ++own) {
    require(b[k] == 1 || both[own] == 1 || both[own] == b[k]);
    if (b[k] != 1) both[own] = b[k];
  }
  return both;
}

// A formula's steps, for tensors of some dtypes and shapes and the other arguments' values.
struct Prepared {
  std::vector<u64> key;
  std::unique_ptr<Recording> recording;
  std::vector<ArrayType> types;
  std::vector<int> places;  // of its results among the operator's
};

void add_to_key(std::vector<u64>& key, const Argument& x) {
  const Dims& list = x.is_tensor() ? x.operand.view.shape : x.integers;
  key.push_back(static_cast<u64>(x.kind) | static_cast<u64>(x.dtype) << 8 | u64(list.size()) << 16);
  key.insert(key.end(), list.begin(), list.end());
  if (x.kind == Kind::number) key.push_back(std::bit_cast<u64>(x.real()));
  for (const char letter : x.text) key.push_back(~u64{0} << 8 | static_cast<u8>(letter));
}

// Among this thread's recent ones, where it stays until the thread's next call.
const Prepared& prepared(const aten::Formula& formula, std::span<Argument> arguments, bool on_gpu) {
  constexpr int kSlotBits = 8;
  thread_local std::vector<Prepared> recent(1 << kSlotBits);
  thread_local std::vector<u64> key;
  key.assign(1, std::bit_cast<u64>(&formula) + (on_gpu ? 1 : 0));
  for (const Argument& x : arguments) add_to_key(key, x);
  u64 hash = 0;
  for (const u64 word : key) hash = (std::rotl(hash, 29) ^ word) * 0x9e3779b97f4a7c15;
  Prepared& entry = recent[hash >> (64 - kSlotBits)];
  if (entry.key == key) return entry;

  Prepared fresh{key, std::make_unique<Recording>(kTorchPromotion), {}, {}};
  for (Argument& x : arguments) {
    if (x.is_tensor()) x.value = fresh.recording->input(x.dtype, x.operand.view.shape);
  }
  std::vector<Expr> results;
  for (int place = 0; const std::optional<Expr>& result : formula.record(arguments, on_gpu)) {
    if (result) {
      results.push_back(*result);
      fresh.places.push_back(place);
    }
    ++place;
  }
  fresh.recording->finish(results);
  fresh.types = fresh.recording->result_types();
  return entry = std::move(fresh);
}

}  // namespace

void check_floats(const Overload& overload, aten::Arguments arguments) {
  const auto gives_float = [&](const Argument& x) {
    return is_float_tensor(x) ||
           (x.kind == Kind::number && arguments.size() == 2 && is_float(x.number().dtype));
  };
  if (!overload.takes_integers && std::ranges::none_of(arguments, gives_float))
    throw TypeError("lastbit leaves integers to PyTorch here");
}

void AtenCall::set_tensor(Argument& argument, stable::Handle tensor) {
  const auto k = static_cast<int>(&argument - arguments_.data());
  stable::read(tensor, argument.operand.view, k == overload_.written);
  argument.kind = Kind::tensor;
  argument.dtype = argument.operand.view.dtype;
  tensors_[k] = tensor;
}

aten::Arguments AtenCall::inputs() const {
  return std::span(arguments_).first(overload_.written > 0 ? overload_.written : count_);
}

// PyTorch wraps a Python number in a 0-d tensor, which then widens no other, and which may stay on
// the CPU. Only the dtype of a result tells it from a true tensor.
bool AtenCall::counts_as_number(int k) const {
  const View& own = arguments_[k].operand.view;
  const View& other = arguments_[1 - k].operand.view;
  if (own.rank() != 0 || !own.device.is_cpu() || own.data == nullptr || k == overload_.written)
    return false;
  if (is_float(other.dtype) && other.rank() > 0) return true;
  if (!other.device.is_cpu() && (!is_float(own.dtype) || own.dtype == other.dtype)) return true;
  if (own.dtype != DType::float64 || stable::result_type(tensors_[0], tensors_[1]) == own.dtype)
    return false;
  require(other.dtype != DType::float64);  // two numbers
  return true;
}

void AtenCall::unwrap_number() {
  const int k = counts_as_number(1) ? 1 : counts_as_number(0) ? 0 : -1;
  if (k < 0) return;
  Argument& x = arguments_[k];
  visit(x.dtype, [&]<class T>(T value) {
    if constexpr (std::is_arithmetic_v<T>) {
      std::memcpy(&value, x.operand.view.data, sizeof value);
      x.set(value);
    }
  });
}

// PyTorch resizes an empty out, and never broadcasts to one.
const View* AtenCall::output(const Dims& shape) {
  View& out = arguments_[overload_.written].operand.view;
  if (out.shape != shape && out.size() == 0 && overload_.written > 0) {
    stable::resize(tensors_[overload_.written], shape);
    stable::read(tensors_[overload_.written], out, true);
  }
  require(out.shape == shape && std::ranges::none_of(inputs(), [&](const Argument& x) {
            return x.is_tensor() && overlaps_in_part(x.operand.view, out);
          }));
  return &out;
}

// lastbit would give a new array the order of the arguments.
bool AtenCall::needs_order() const {
  return overload_.is_row_major && overload_.written < 0 &&
         std::ranges::any_of(
             inputs(),
             [](const Argument& x) { return x.is_tensor() && !x.operand.view.is_row_major(); });
}

void AtenCall::run_single(aten::Single single, stable::Runtime& runtime) {
  const aten::Arguments used = inputs().subspan(single.first, operation(single.op).arity);
  if (std::ranges::none_of(used, is_float_tensor))
    runtime.promotion.default_float = stable::default_dtype();
  const View* out = nullptr;
  if (overload_.written >= 0) {
    Dims shape;
    for (const Argument& x : used) {
      if (x.is_tensor()) shape = broadcast(shape, x.operand.view.shape);
    }
    const DType dtype = arguments_[overload_.written].dtype;
    const bool may_cast = overload_.takes_integers || (used.size() == 2 && used[1].is_tensor());
    require(is_float(dtype) && (may_cast || dtype == used[0].dtype));
    out = output(shape);
  }
  if (used.size() == 1) return call(single.op, {&used[0].operand, 1}, out, runtime);
  call(single.op, std::array{used[0].operand, used[1].operand}, out, runtime);
}

void AtenCall::run_recorded(stable::Runtime& runtime, bool on_gpu) {
  const Prepared& steps =
      prepared(overload_.formula, std::span(arguments_).first(inputs().size()), on_gpu);
  std::array<View, aten::kMaxParameters> views;
  std::size_t count = 0;
  for (const Argument& x : inputs()) {
    if (x.is_tensor()) views[count++] = x.operand.view;
  }
  const std::span given = std::span(views).first(count);

  std::array<View, aten::kMaxResults> fresh;
  std::array<const View*, aten::kMaxResults> outs{};
  const std::vector<ArrayType>& types = steps.types;
  if (overload_.written >= 0) {
    require(arguments_[overload_.written].dtype == types[0].dtype);
    outs[0] = output(types[0].shape);
  }
  for (int k = 0; needs_order() && k < std::ssize(types); ++k) {
    View& view = fresh[k];
    view.dtype = types[k].dtype;
    view.device = views[0].device;
    view.shape = types[k].shape;
    view.strides = row_major_strides(view.shape, size_of(view.dtype));
    view.data = runtime.allocate(view, k);
    outs[k] = &view;
  }
  steps.recording->run(given, std::span(outs).first(outs[0] != nullptr ? types.size() : 0),
                       runtime);
  for (int k = static_cast<int>(types.size()); k-- > 0;) {
    if (steps.places[k] != k) std::swap(results[k], results[steps.places[k]]);
  }
}

void AtenCall::run() {
  const std::optional<aten::Single> single = overload_.formula.as_single(inputs());
  if (single && inputs().size() == 2 && std::ranges::all_of(inputs(), &Argument::is_tensor))
    unwrap_number();
  check_floats(overload_, inputs());
  const auto first = std::ranges::find_if(inputs(), &Argument::is_tensor);
  require(first != inputs().end());
  const Device device = first->operand.view.device;
  stable::Runtime runtime(results, holds_gil_);
  if (single && !needs_order()) return run_single(*single, runtime);
  require(!single || is_float(first->dtype));  // a Recording does not know the default dtype
  run_recorded(runtime, !device.is_cpu());
}

}  // namespace lastbit::python
