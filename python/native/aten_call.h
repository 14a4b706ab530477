// One call of an ATen operator on dense tensors, with PyTorch's dtypes and memory order.
#pragma once

#include <array>

#include "aten.h"
#include "stable_torch.h"

namespace lastbit::python {

// An overload of ATen's, from lastbit/torch/_routes.py.
struct Overload {
  aten::Formula formula;
  bool is_row_major;    // its results, on which callers rely; otherwise it is pointwise
  bool takes_integers;  // alone, with no float beside them
  int written;          // the argument that takes the result, or -1
};

class AtenCall {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the arguments in use are read
  AtenCall(const Overload& overload, bool holds_gil) : overload_(overload), holds_gil_(holds_gil) {}

  // The next argument, which starts as None. A tensor must outlive the call.
  aten::Argument& add() { return arguments_[count_++]; }
  void set_tensor(aten::Argument& argument, stable::Handle tensor);

  // After a TypeError or a ValueError, no element has been written.
  void run();

  // Null where the operator gives none. Not set if it writes to an argument.
  std::array<stable::Tensor, aten::kMaxResults> results;

 private:
  aten::Arguments inputs() const;
  bool counts_as_number(int k) const;
  void unwrap_number();
  const View* output(const Dims& shape);
  bool needs_order() const;
  void run_single(aten::Single single, stable::Runtime& runtime);
  void run_recorded(stable::Runtime& runtime, bool on_gpu);

  const Overload& overload_;
  bool holds_gil_;
  int count_ = 0;
  std::array<aten::Argument, aten::kMaxParameters> arguments_;
  std::array<stable::Handle, aten::kMaxParameters> tensors_;
};

// Refuses integers unless the overload takes them, or some argument is a float.
void check_floats(const Overload& overload, aten::Arguments arguments);

}  // namespace lastbit::python
