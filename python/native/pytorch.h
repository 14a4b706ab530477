// What DLPack does not tell of PyTorch's tensors, and its cheapest ways to make one. Python code
// between these questions would cost more than a whole small operator.
#pragma once

#include <optional>
#include <span>

#include "interpreter.h"
#include "lastbit/recording.h"
#include "lastbit/view.h"
#include "stable_torch.h"

namespace lastbit::python {

class PyTorch {
 public:
  // The functions in `_Native` of lastbit/_adapters/torch.py.
  explicit PyTorch(nb::handle functions);

  // Whether a mode or a tracer must see this thread's calls.
  bool is_traced() const;
  bool has_tangent(nb::handle tensor) const;
  // Whether it has no negation bit, and its storage holds all of the view that DLPack gave. That of
  // a zero tensor, of a functional wrapper and of a freed parameter does not, and a slice's address
  // is then not null.
  bool holds_its_values(nb::handle tensor, const View& view) const;
  bool is_tracked(nb::handle tensor) const;
  // By torch.func.
  bool is_transformed() const;
  // Whether forward mode and torch.func are off.
  bool only_needs_backward() const;

  // With the present default dtype.
  Promotion promotion() const;

  // Enters a finished single call into autograd's graph. A copy or cast has no `op`, and a null
  // argument is None.
  nb::object track(nb::handle result, nb::handle function, std::optional<Op> op,
                   std::span<const nb::handle> arguments) const;
  // The same for a Recording, which is `task` in Python: a node for each Dependence.
  void track(std::span<nb::object> results, nb::handle task, const Recording& recording,
             std::span<const nb::handle> arguments) const;

  // Sets `data`. Null where PyTorch has an error to raise, or torch.func would wrap the tensor.
  nb::object empty(const View& layout, void*& data) const;
  // The next of PyTorch's generator, which manual_seed and checkpointing restore.
  u64 seed_on_cpu() const;

 private:
  bool is_forward_mode() const;
  bool requires_grad(nb::handle tensor) const;
  // `places` are those of the node's results among the results of the steps.
  template <class IsSource, class IsRead>
  nb::object add_node(nb::handle results, nb::handle steps, nb::handle places,
                      std::span<const nb::handle> arguments, const IsSource& is_source,
                      const IsRead& is_read) const;

  nb::object tensor_type_, requires_grad_, shape_, dtype_, is_neg_, has_tangent_, count_modes_,
      has_function_mode_, is_tracing_, is_traced_, is_transformed_, default_dtype_, apply_,
      singles_, recorded_, new_word_, randomise_;
  nb::object forward_ad_, python_dispatch_, level_name_, in_mode_name_;
  nb::object only_result_ = nb::make_tuple(0);
  mutable nb::object last_default_dtype_;
  mutable Promotion promotion_ = kTorchPromotion;
  mutable nb::object spare_word_;  // a 0-d int64 tensor, taken by the thread that draws into it
};

// Null if PyTorch fails.
nb::object to_python(stable::Tensor tensor);
stable::Tensor from_python(nb::handle tensor);

void bind_pytorch(nb::module_& module);

}  // namespace lastbit::python
