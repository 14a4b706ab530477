// An array that someone else owns.
#pragma once

#include <optional>
#include <ranges>
#include <string>
#include <type_traits>

#include "lastbit/dims.h"
#include "lastbit/dtype.h"

namespace lastbit {

struct Device {
  int gpu = -1;  // the CUDA ordinal

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int ordinal = 0) { return {ordinal}; }
  constexpr bool is_cpu() const { return gpu < 0; }
  friend constexpr bool operator==(Device, Device) = default;
};

std::string to_string(Device device);

// The byte strides of a row-major array.
Dims row_major_strides(const Dims& shape, int element_size);

struct View {
  View() = default;

  // Row-major. A view of const elements is read-only.
  template <class T>
  View(T* first, const Dims& extents, Device where = {})
      : data(const_cast<std::remove_const_t<T>*>(first)),
        dtype(dtype_of<std::remove_const_t<T>>()),
        writable(!std::is_const_v<T>),
        device(where),
        shape(extents),
        strides(row_major_strides(extents, sizeof(T))) {}

  // With strides counted in elements.
  template <class T>
  static View strided(T* first, const Dims& extents, const Dims& steps, Device where = {}) {
    View view(first, {}, where);
    view.shape = extents;
    for (const i64 step : steps) view.strides.push_back(step * i64{sizeof(T)});
    return view;
  }

  // std::span, std::vector, std::array and the like.
  template <std::ranges::contiguous_range Range>
    requires Storable<std::ranges::range_value_t<Range>>
  // NOLINTNEXTLINE(google-explicit-constructor, bugprone-forwarding-reference-overload)
  View(Range&& range)
      : View(std::ranges::data(range), {static_cast<i64>(std::ranges::size(range))}) {}

  int rank() const { return shape.size(); }
  i64 size() const { return shape.product(); }
  bool is_row_major() const;
  // The same elements in row-major order, if strides can give them in that shape.
  std::optional<View> reshaped(const Dims& extents) const;

  void* data = nullptr;  // the element whose indices are all 0
  DType dtype = DType::float32;
  bool writable = true;
  Device device;
  Dims shape;
  Dims strides;  // in bytes; any value, also negative, zero or misaligned
};

}  // namespace lastbit
