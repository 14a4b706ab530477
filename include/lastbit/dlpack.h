// A DLTensor as a View. Needs DLPack's own header, which the rest of lastbit's interface does not.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <bit>
#include <optional>
#include <string>

#include "lastbit/error.h"
#include "lastbit/view.h"

namespace lastbit {

namespace detail {

inline std::optional<DType> dtype_of(DLDataType type) {
  const int size = type.bits / 8;
  if (type.lanes != 1 || size < 1 || size > 8 || !std::has_single_bit(type.bits)) return {};
  if (type.code == kDLInt || type.code == kDLUInt) return integer_dtype(size, type.code == kDLInt);
  if (type.code == kDLBool && size == 1) return DType::boolean;
  if (type.code == kDLBfloat && size == 2) return DType::bfloat16;
  if (type.code != kDLFloat || size == 1) return {};
  if (size == 2) return DType::float16;
  return size == 4 ? DType::float32 : DType::float64;
}

inline std::string name_of(DLDataType type) {
  constexpr std::array kKinds = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  if (type.code > kDLFloat4_e2m1fn) return "code " + std::to_string(type.code);
  const std::string kind = type.code < kKinds.size() ? kKinds[type.code] : "float";
  return kind + std::to_string(type.bits) +
         (type.lanes == 1 ? "" : "x" + std::to_string(type.lanes));
}

inline std::optional<Device> device_of(DLDevice device) {
  const DLDeviceType place = device.device_type;
  const bool is_cuda = place == kDLCUDA || place == kDLCUDAManaged;
  if (is_cuda && device.device_id >= 0) return Device::cuda(device.device_id);
  if (place == kDLCPU || place == kDLCUDAHost) return Device::cpu();
  return {};
}

// A write to a copy would be lost.
inline bool is_writable(const DLManagedTensorVersioned& managed) {
  return (managed.flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0;
}

// Fills a view that has no dimensions yet. False for a dtype or device that is not supported.
inline bool read_dlpack(const DLTensor& tensor, View& view) {
  const std::optional<DType> dtype = dtype_of(tensor.dtype);
  const std::optional<Device> device = device_of(tensor.device);
  if (!dtype || !device) return false;
  if (tensor.ndim < 0) throw ValueError("a DLPack tensor has a negative number of dimensions");
  // An empty tensor has no data, and a dimension of one element may have any stride.
  view.data =
      tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
  view.dtype = *dtype;
  view.device = *device;
  for (int k = 0; k < tensor.ndim; ++k) {
    view.shape.push_back(tensor.shape[k]);
    if (tensor.strides == nullptr) continue;
    view.strides.push_back(static_cast<i64>(static_cast<u64>(tensor.strides[k]) * size_of(*dtype)));
  }
  if (tensor.strides == nullptr) view.strides = row_major_strides(view.shape, size_of(*dtype));
  return true;
}

}  // namespace detail

inline View view_of(const DLTensor& tensor) {
  View view;
  if (detail::read_dlpack(tensor, view)) return view;
  if (!detail::device_of(tensor.device)) {
    throw ValueError("DLPack device " + std::to_string(tensor.device.device_id) + " of type " +
                     std::to_string(tensor.device.device_type) +
                     " is neither the CPU nor a CUDA GPU");
  }
  throw TypeError("dtype " + detail::name_of(tensor.dtype) + " is not supported");
}

inline View view_of(const DLManagedTensorVersioned& managed) {
  if (managed.version.major != DLPACK_MAJOR_VERSION) {
    throw ValueError("DLPack version " + std::to_string(managed.version.major) +
                     " is not supported");
  }
  View view = view_of(managed.dl_tensor);
  view.writable = detail::is_writable(managed);
  return view;
}

}  // namespace lastbit
