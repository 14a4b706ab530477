#include "ir/window.h"

#include <algorithm>

#include "layout/plan.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {
namespace {

void add_slice(Window& window, i64 extent, const Slice& slice) {
  if (slice.step == 0) refuse<ValueError>("slice", "the step is zero");
  const i64 step = std::clamp(slice.step, -extent - 1, extent + 1);
  const i64 lowest = step > 0 ? 0 : -1;
  const auto bound = [&](std::optional<i64> given, bool low) {
    if (!given) return low ? lowest : lowest + extent;
    return std::clamp(*given < 0 ? *given + extent : *given, lowest, lowest + extent);
  };
  const i64 start = bound(slice.start, step > 0);
  const i64 distance = (bound(slice.stop, step < 0) - start) * (step > 0 ? 1 : -1);
  const i64 count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  window.add_axis(count, window.starts.size(), step);
  window.starts.push_back(count > 0 ? start : 0);
}

}  // namespace

Window Window::of_slice(const Dims& whole, std::span<const Index> indices) {
  const auto count = [&]<class T>(T) {
    return std::ranges::count_if(
        indices, [](const Index& index) { return std::holds_alternative<T>(index); });
  };
  i64 unnamed = whole.size() - count(i64{}) - count(Slice{});
  if (unnamed < 0) refuse<ValueError>("slice", "too many indices for shape ", to_string(whole));
  if (count(Ellipsis{}) > 1) refuse<ValueError>("slice", "more than one ellipsis");

  Window window;
  const auto extent = [&] { return whole[window.starts.size()]; };
  const auto add_unnamed = [&] {
    for (; unnamed > 0; --unnamed) add_slice(window, extent(), {});
  };
  for (const Index& index : indices) {
    if (const i64* at = std::get_if<i64>(&index)) {
      if (*at < -extent() || *at >= extent())
        refuse<ValueError>("slice", "index ", *at, " is out of range for extent ", extent());
      window.starts.push_back(*at < 0 ? *at + extent() : *at);
    } else if (const Slice* slice = std::get_if<Slice>(&index)) {
      add_slice(window, extent(), *slice);
    } else if (std::holds_alternative<NewAxis>(index)) {
      window.add_axis(1, kNewAxis, 0);
    } else {
      add_unnamed();
    }
  }
  add_unnamed();
  return window;
}

Window Window::of_transpose(const Dims& whole, const Dims& axes) {
  if (axes.size() != whole.size())
    refuse<ValueError>("transpose", "axes ", to_string(axes), " do not fit shape ",
                       to_string(whole));
  Window window;
  window.starts = Dims::filled(whole.size(), 0);
  u64 seen = 0;
  for (const i64 given : axes) {
    const int axis = checked_axis("transpose", given, whole.size(), seen);
    window.add_axis(whole[axis], axis, 1);
  }
  return window;
}

void Window::add_axis(i64 extent, i64 source, i64 step) {
  shape.push_back(extent);
  sources.push_back(source);
  steps.push_back(step);
}

View Window::of(const View& whole) const {
  View part = whole;
  for (int k = 0; k < starts.size(); ++k)
    part.data = advanced(part.data, starts[k] * whole.strides[k]);
  part.shape = shape;
  part.strides = steps;
  for (int k = 0; k < shape.size(); ++k) {
    if (sources[k] != kNewAxis) part.strides[k] *= whole.strides[static_cast<int>(sources[k])];
  }
  return part;
}

}  // namespace lastbit
