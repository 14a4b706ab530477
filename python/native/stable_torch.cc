#include "stable_torch.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <string>

#include "interpreter.h"
#include "lastbit/runtime.h"

namespace lastbit::python::stable {
namespace {

const Interface* loaded = nullptr;

// Converts to a pointer to any function.
struct Symbol {
  template <class Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address);
  }
  void* address;
};

Symbol optional(void* library, const char* name) { return {dlsym(library, name)}; }

Symbol required(void* library, const std::string& name) {
  const Symbol symbol = optional(library, name.c_str());
  if (symbol.address == nullptr) throw DeviceError("lastbit: this PyTorch has no " + name);
  return symbol;
}

i32 constant(void* library, const std::string& name) {
  i32 (*const function)() = required(library, name);
  return function();
}

Word to_list(const Dims& items) {
  void* list = nullptr;
  check(interface().new_list(items.size(), &list));
  for (const i64 item : items) interface().append(list, item);
  return std::bit_cast<Word>(list);
}

}  // namespace

Interface::Interface(void* library)
    : new_library(required(library, "aoti_torch_library_init_impl")),
      add_kernel(required(library, "torch_library_impl")),
      delete_library(required(library, "aoti_torch_delete_library_object")),
      dispatch(required(library, "torch_call_dispatcher")),
      is_defined(required(library, "aoti_torch_is_defined")),
      rank(required(library, "aoti_torch_get_dim")),
      sizes(required(library, "aoti_torch_get_sizes")),
      strides(required(library, "aoti_torch_get_strides")),
      dtype(required(library, "aoti_torch_get_dtype")),
      device_type(required(library, "aoti_torch_get_device_type")),
      device_index(required(library, "aoti_torch_get_device_index")),
      storage_size(required(library, "aoti_torch_get_storage_size")),
      storage_offset(required(library, "aoti_torch_get_storage_offset")),
      data(required(library, "torch_get_const_data_ptr")),
      mutable_data(required(library, "torch_get_mutable_data_ptr")),
      empty(required(library, "aoti_torch_empty_strided")),
      undefined(required(library, "aoti_torch_new_uninitialized_tensor")),
      share(required(library, "aoti_torch_new_tensor_handle")),
      copy(required(library, "aoti_torch_copy_")),
      delete_tensor(required(library, "aoti_torch_delete_tensor_object")),
      is_grad_enabled(required(library, "aoti_torch_grad_mode_is_enabled")),
      new_list(required(library, "torch_new_list_reserve_size")),
      append(required(library, "torch_list_push_back")),
      list_size(required(library, "torch_list_size")),
      list_item(required(library, "torch_list_get_item")),
      delete_list(required(library, "torch_delete_list")),
      text(required(library, "torch_string_c_str")),
      delete_string(required(library, "torch_delete_string")),
      delete_word(optional(library, "torch_delete_stable_ivalue")),
      to_python(optional(library, "torch_tensor_to_pyobject")),
      from_python(optional(library, "torch_tensor_from_pyobject")),
      is_neg(optional(library, "_ZN2at6native6is_negERKNS_6TensorE")),
      current_stream(optional(library, "aoti_torch_get_current_cuda_stream")),
      cpu(constant(library, "aoti_torch_device_type_cpu")),
      cuda(constant(library, "aoti_torch_device_type_cuda")) {
  for (int k = 0; k < kDTypeCount; ++k)
    dtypes[k] = constant(library, "aoti_torch_dtype_" + std::string(name_of(DType(k))));
}

// Never destroyed: PyTorch's threads may outlive static objects.
void load(void* library) {
  if (loaded == nullptr) loaded = new Interface(library);
}

const Interface& interface() { return *loaded; }

Tensor empty(const View& layout, void*& data) {
  const Interface& torch = interface();
  Dims steps = layout.strides;
  for (i64& step : steps) step >>= std::countr_zero<u32>(size_of(layout.dtype));
  Handle tensor = nullptr;
  const Status status =
      torch.empty(layout.rank(), layout.shape.data(), steps.data(),
                  torch.dtypes[static_cast<int>(layout.dtype)],
                  layout.device.is_cpu() ? torch.cpu : torch.cuda, layout.device.gpu, &tensor);
  Tensor owner(tensor);
  return status == 0 && torch.mutable_data(tensor, &data) == 0 ? std::move(owner) : Tensor();
}

void check(Status status) {
  if (status != 0) throw TypeError("lastbit: a call of PyTorch's stable interface failed");
}

Word shared(Handle tensor) {
  Handle another = nullptr;
  check(interface().share(tensor, &another));
  return std::bit_cast<Word>(another);
}

// PyTorch has few operators for its wider unsigned integers.
DType to_dtype(Word code) {
  const auto& known = interface().dtypes;
  const auto index = std::ranges::find(known, static_cast<i32>(code)) - known.begin();
  const auto dtype = static_cast<DType>(std::min<i64>(index, kDTypeCount - 1));
  if (index == kDTypeCount || (is_unsigned(dtype) && dtype != DType::uint8))
    throw TypeError("lastbit: a dtype is not supported");
  return dtype;
}

void read(Handle tensor, View& view, bool is_written) {
  const Interface& torch = interface();
  i32 dtype = 0;
  i32 device = 0;
  i64 rank = 0;
  i64* sizes = nullptr;
  i64* strides = nullptr;
  check(torch.dtype(tensor, &dtype) | torch.device_type(tensor, &device) |
        torch.rank(tensor, &rank) | torch.sizes(tensor, &sizes) | torch.strides(tensor, &strides) |
        (is_written ? torch.mutable_data : torch.data)(tensor, &view.data));
  if (device != torch.cpu) {
    check(device != torch.cuda || torch.current_stream == nullptr
              ? 1
              : torch.device_index(tensor, &view.device.gpu));
  }
  view.dtype = to_dtype(dtype);
  view.shape = std::span<const i64>(sizes, rank);
  view.strides = std::span<const i64>(strides, rank);
  for (i64& stride : view.strides) stride *= size_of(view.dtype);
}

void* current_stream(Device device) {
  void* stream = nullptr;
  check(interface().current_stream == nullptr ? 1
                                              : interface().current_stream(device.gpu, &stream));
  return stream;
}

void unwrap_gpu_number(Word& tensor) {
  i64 rank = 1;
  i32 device = 0;
  interface().rank(std::bit_cast<Handle>(tensor), &rank);
  interface().device_type(std::bit_cast<Handle>(tensor), &device);
  if (rank != 0 || device != interface().cuda) return;
  Word alias = shared(std::bit_cast<Handle>(tensor));
  check(interface().dispatch("aten::alias", "", &alias, kVersion));
  interface().delete_tensor(std::bit_cast<Handle>(std::exchange(tensor, alias)));
}

void resize(Handle tensor, const Dims& shape) {
  std::array<Word, 3> stack = {shared(tensor), to_list(shape), 0};
  check(interface().dispatch("aten::resize_", "", stack.data(), kVersion));
  interface().delete_tensor(std::bit_cast<Handle>(stack[0]));
}

DType result_type(Handle a, Handle b) {
  std::array stack = {shared(a), shared(b)};
  check(interface().dispatch("aten::result_type", "Tensor", stack.data(), kVersion));
  return to_dtype(stack[0]);
}

DType default_dtype() {
  std::array<Word, 6> stack = {to_list({0})};
  check(interface().dispatch("aten::empty", "memory_format", stack.data(), kVersion));
  const Tensor empty(std::bit_cast<Handle>(stack[0]));
  i32 dtype = 0;
  check(interface().dtype(empty.get(), &dtype));
  return to_dtype(dtype);
}

void* Runtime::allocate(const View& layout, int result) {
  void* data = nullptr;
  Tensor& tensor = result == kScratch ? scratch_.emplace_back() : results_[result];
  tensor = empty(layout, data);
  check(tensor.get() == nullptr ? 1 : 0);
  return data;
}

void* Runtime::stream(Device device) { return current_stream(device); }

void Runtime::compute(const std::function<void()>& work) {
  detail::share_openmp_pool();
  if (!holds_gil_) return work();
  PyThreadState* thread = nullptr;
  without_gil(thread, work);
}

}  // namespace lastbit::python::stable
