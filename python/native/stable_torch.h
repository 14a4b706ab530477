// PyTorch's stable C interface, of torch/csrc/stable/c/shim.h. Its functions are found at run time.
#pragma once

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "lastbit/library.h"
#include "lastbit/view.h"

namespace lastbit::python::stable {

// An entry of the dispatcher's stack: a number, or a handle that the stack owns.
using Word = u64;
// It takes the arguments from the stack, and leaves the results there.
using Kernel = void (*)(Word* stack, u64 argument_count, u64 result_count);
// The address of a pointer to a tensor.
using Handle = void*;
using Status = i32;  // 0 for success

// The layout of the stack that lastbit knows: that of PyTorch 2.10, which later ones keep.
inline constexpr u64 kVersion = u64{0x020a} << 48;

struct Interface {
  // From dlopen, of a library that links to PyTorch's. A missing function is a DeviceError.
  explicit Interface(void* library);

  Status (*new_library)(const char* space, const char* key, const char* file, u32 line, void**);
  Status (*add_kernel)(void* library, const char* name, Kernel kernel, u64 version);
  Status (*delete_library)(void* library);
  Status (*dispatch)(const char* name, const char* overload, Word* stack, u64 version);

  Status (*is_defined)(Handle, bool*);
  Status (*rank)(Handle, i64*);
  Status (*sizes)(Handle, i64**);
  Status (*strides)(Handle, i64**);
  Status (*dtype)(Handle, i32*);
  Status (*device_type)(Handle, i32*);
  Status (*device_index)(Handle, i32*);
  Status (*storage_size)(Handle, i64*);
  Status (*storage_offset)(Handle, i64*);
  Status (*data)(Handle, void**);
  Status (*mutable_data)(Handle, void**);
  Status (*empty)(i64 rank, const i64* sizes, const i64* strides, i32 dtype, i32 device_type,
                  i32 device_index, Handle*);
  Status (*undefined)(Handle*);
  Status (*share)(Handle, Handle*);
  Status (*copy)(Handle to, Handle from, i32 non_blocking);
  Status (*delete_tensor)(Handle);
  bool (*is_grad_enabled)();

  Status (*new_list)(std::size_t capacity, void**);
  Status (*append)(void* list, Word item);
  Status (*list_size)(void* list, std::size_t*);
  Status (*list_item)(void* list, std::size_t index, Word*);
  Status (*delete_list)(void* list);
  Status (*text)(void* string, const char**);
  Status (*delete_string)(void* string);

  // These may be null. Before PyTorch 2.13:
  Status (*delete_word)(Word*);
  // Before 2.14:
  Status (*to_python)(Handle, void* type, void**);
  Status (*from_python)(void*, Handle*);
  // In any version, as it is no part of the stable interface:
  bool (*is_neg)(Handle);
  // Without CUDA:
  Status (*current_stream)(i32 device_index, void**);

  std::array<i32, kDTypeCount> dtypes{};
  i32 cpu, cuda;
};

// `load` comes first, under the GIL.
void load(void* library);
const Interface& interface();

class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Handle handle) : handle_(handle) {}
  Tensor(Tensor&& other) noexcept : handle_(other.release()) {}
  Tensor& operator=(Tensor&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor() {
    if (handle_ != nullptr) interface().delete_tensor(handle_);
  }

  Handle get() const { return handle_; }
  Handle release() { return std::exchange(handle_, nullptr); }

 private:
  Handle handle_ = nullptr;
};

// Sets `data`. Null if PyTorch has an error to raise.
Tensor empty(const View& layout, void*& data);

// Whatever fails from here on is a TypeError: PyTorch can then meet that error itself.
void check(Status status);
// Another owner, for a stack.
Word shared(Handle tensor);
DType to_dtype(Word code);
// Of a dense tensor on the CPU or on CUDA.
void read(Handle tensor, View& view, bool is_written);
void* current_stream(Device device);
// 2 ** x wraps its number in a tensor on x's GPU, and PyTorch cannot pass such a one to Python. So
// this replaces any 0-d tensor there by an alias, which is an ordinary one.
void unwrap_gpu_number(Word& tensor);
void resize(Handle tensor, const Dims& shape);
DType result_type(Handle a, Handle b);
DType default_dtype();

// PyTorch's allocator and current stream, for one call.
class Runtime final : public Library {
 public:
  Runtime(std::span<Tensor> results, bool holds_gil)
      : Library(kTorchPromotion), results_(results), holds_gil_(holds_gil) {}

  void* allocate(const View& layout, int result) override;
  void* stream(Device device) override;
  void compute(const std::function<void()>& work) override;

 private:
  std::span<Tensor> results_;
  std::vector<Tensor> scratch_;
  bool holds_gil_;
};

}  // namespace lastbit::python::stable
