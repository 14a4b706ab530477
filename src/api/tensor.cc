#include "lastbit/tensor.h"

#include <algorithm>
#include <new>

#include "backends/cuda/backend.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {
namespace {

thread_local void* current_stream = nullptr;

Tensor allocate_like(View layout) {
  constexpr std::align_val_t kAlignment{64};
  const std::size_t bytes = std::max<i64>(layout.size() * size_of(layout.dtype), 1);
  const std::shared_ptr<void> owner =
      layout.device.is_cpu()
          ? std::shared_ptr<void>(operator new(bytes, kAlignment),
                                  [](void* data) { operator delete(data, kAlignment); })
          : cuda::allocate(layout.device, bytes, current_stream);
  layout.data = owner.get();
  return {layout, owner};
}

Tensor duplicated(std::string_view function, const View& x, DType dtype, Order order) {
  detail::Tensors library;
  duplicate(function, x, dtype, order, library);
  return std::move(library.results[0]);
}

void store(std::string_view function, const Operand& x, const View& out) {
  detail::Tensors library;
  copy(function, x, out, library);
}

}  // namespace

Tensor Tensor::empty(const Dims& shape, DType dtype, Device device) {
  checked_size("empty", "the tensor", shape);
  View layout;
  layout.dtype = dtype;
  layout.device = device;
  layout.shape = shape;
  layout.strides = row_major_strides(shape, size_of(dtype));
  return allocate_like(layout);
}

void Tensor::check_values(DType wanted) const {
  if (wanted != dtype)
    refuse<TypeError>("values", "the tensor is ", name_of(dtype), ", not ", name_of(wanted));
  if (!device.is_cpu()) refuse<ValueError>("values", "the tensor is on ", to_string(device));
  if (!is_row_major()) refuse<ValueError>("values", "the tensor is not row-major; call contiguous");
}

UseStream::UseStream(void* stream) : previous_(std::exchange(current_stream, stream)) {}
UseStream::~UseStream() { current_stream = previous_; }

void copy(const Operand& x, const View& out) { store("copy", x, out); }
void fill_(const View& x, Number value) { store("fill_", value, x); }
void zero_(const View& x) { store("zero_", 0, x); }
Tensor astype(const View& x, DType dtype) { return duplicated("astype", x, dtype, Order::same); }
Tensor clone(const View& x) { return duplicated("clone", x, x.dtype, Order::same); }
Tensor contiguous(const View& x) { return contiguous(Tensor(x, nullptr)); }
Tensor contiguous(const Tensor& x) {
  return x.is_row_major() ? x : duplicated("contiguous", x, x.dtype, Order::row_major);
}

namespace detail {

void* Tensors::allocate(const View& layout, int result) {
  if (result == kScratch) return scratch_.emplace_back(allocate_like(layout)).data;
  if (result >= std::ssize(results)) results.resize(result + 1);
  results[result] = allocate_like(layout);
  return results[result].data;
}

void* Tensors::stream(Device /*device*/) { return current_stream; }

Tensor evaluate(Op op, std::initializer_list<Operand> arguments) {
  Tensors library;
  call(op, arguments, nullptr, library);
  return std::move(library.results[0]);
}

void evaluate(Op op, std::initializer_list<Operand> arguments, const View& out) {
  Tensors library;
  call(op, arguments, &out, library);
}

}  // namespace detail
}  // namespace lastbit
