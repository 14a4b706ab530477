// What DLPack does not tell of PyTorch's tensors, and its cheapest ways to make one. Python code
// between these questions would cost more than a whole small operator.
#pragma once

#include <optional>
#include <span>

#include "interpreter.h"
#include "lastbit/view.h"

namespace lastbit::python {

class PyTorch {
 public:
  // The functions in `_Native` of lastbit/_adapters/torch.py.
  explicit PyTorch(nb::handle functions);

  // Whether a dispatch mode or the tracer must see this thread's calls.
  bool is_traced() const;
  // Whether its memory holds its values, and it has no tangent.
  bool is_plain(nb::handle tensor) const;
  bool is_tracked(nb::handle tensor) const;
  // By torch.func.
  bool is_transformed() const;
  // Whether forward mode and torch.func are off.
  bool only_needs_backward() const;

  // Enters a finished call into autograd's graph: a function's, with one result, or a Recording's,
  // with a tuple. A null argument is None.
  nb::object track(nb::handle results, nb::handle task,
                   std::span<const nb::handle> arguments) const;

  // Null for a GPU other than the current one. `dtype` is PyTorch's object for the layout's.
  // Sets `data`.
  nb::object empty(const View& layout, nb::handle dtype, void*& data) const;
  // The next of PyTorch's generator, which manual_seed and checkpointing restore.
  u64 seed_on_cpu() const;

 private:
  bool is_forward_mode() const;

  nb::object tensor_type_, requires_grad_, is_neg_, has_tangent_, is_grad_enabled_, count_modes_,
      is_tracing_, is_transformed_, apply_, singles_, recorded_, empty_on_cpu_, empty_on_gpu_,
      current_gpu_, new_word_, randomise_;
  void* (*data_of_)(PyObject* tensor);
  nb::object forward_ad_;
  nb::object level_name_ = checked(PyUnicode_InternFromString("_current_level"));
  // Calls in a row mostly ask for the same layout, and so for the same arguments.
  mutable View last_layout_;
  mutable nb::object last_arguments_;
  mutable nb::object spare_word_;  // a 0-d int64 tensor, taken by the thread that draws into it
};

void bind_pytorch(nb::module_& module);

}  // namespace lastbit::python
