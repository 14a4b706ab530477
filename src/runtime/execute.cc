#include "runtime/execute.h"

#include <algorithm>
#include <array>
#include <forward_list>

#include "layout/overlap.h"
#include "layout/plan.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {

void Scratch::allocate(View& view) {
  if (view.device.is_cpu()) {
    blocks_.push_back(std::make_unique_for_overwrite<char[]>(view.size() * size_of(view.dtype)));
    view.data = blocks_.back().get();
  } else {
    view.data = library_.allocate(view, Library::kScratch);
  }
}

View Scratch::copy_of(const View& view) {
  View distinct = view;
  for (int k = 0; k < view.rank(); ++k) {
    if (view.strides[k] == 0) distinct.shape[k] = std::min<i64>(view.shape[k], 1);
  }
  View copy = distinct;
  std::array<const View*, 2> views = {&distinct, &copy};
  copy.strides = dense_strides(copy.shape, size_of(copy.dtype), std::span(views).first(1));
  allocate(copy);
  execute(*compile(copying_kernel(view.dtype)),
          {.shape = copy.shape,
           .views = views,
           .numbers = {},
           .device = view.device,
           .outputs_are_fresh = true},
          library_);
  for (int k = 0; k < view.rank(); ++k) {
    if (view.strides[k] == 0) copy.strides[k] = 0;
  }
  copy.shape = view.shape;
  return copy;
}

void execute(const Compiled& compiled, const Pass& pass, Library& library) {
  if (pass.shape.product() == 0) return;
  const auto outputs = pass.views.last(compiled.kernel().output_count());
  const auto input_count = static_cast<int>(pass.views.size() - outputs.size());

  Scratch scratch(library);
  std::forward_list<View> copies;
  for (int k = 0; k < input_count && !pass.outputs_are_fresh; ++k) {
    const View& input = *pass.views[k];
    if (compiled.kernel().operands[k].is_index) continue;
    bool clashes = false;
    for (const View* output : outputs) {
      const bool is_same = same_elements(input, *output);
      if (!is_same && !may_overlap(input, *output)) continue;
      library.updates_inputs = true;
      clashes = clashes || !is_same;
    }
    if (clashes) {
      pass.views[k] = &copies.emplace_front(scratch.copy_of(input));
    }
  }

  compiled.on(pass.device).run(pass, library);
}

void allocate_result(View& view, DType dtype, Device device, std::span<const View* const> like,
                     Library& library) {
  view.dtype = dtype;
  view.device = device;
  view.strides = dense_strides(view.shape, size_of(dtype), like);
  view.data = library.allocate(view, 0);
}

void check_view(std::string_view function, std::string_view argument, const View& view,
                Device device) {
  if (view.strides.size() != view.rank()) {
    refuse<ValueError>(function, argument, " has shape ", to_string(view.shape), " but strides ",
                       to_string(view.strides));
  }
  if (checked_size(function, argument, view.shape) != 0 && view.data == nullptr) {
    refuse<ValueError>(function, argument, " has no memory");
  }
  if (view.device != device) {
    refuse<ValueError>(function, argument, " is on ", to_string(view.device),
                       ", but another array is on ", to_string(device));
  }
}

void check_output(std::string_view function, std::string_view argument, const View& view,
                  Device device) {
  check_view(function, argument, view, device);
  if (!view.writable) refuse<ValueError>(function, argument, " is read-only");
  if (may_overlap_itself(view)) {
    refuse<ValueError>(function, argument, " overlaps itself: shape ", to_string(view.shape),
                       ", byte strides ", to_string(view.strides));
  }
}

}  // namespace lastbit
