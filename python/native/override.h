// The kernels that lastbit/torch/_override.py registers for ATen's operators.
#pragma once

#include "interpreter.h"

namespace lastbit::python {

void bind_override(nb::module_& module);

}  // namespace lastbit::python
