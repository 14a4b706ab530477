// Fused calls: recording a Python function, and running or handing over what was recorded.
#pragma once

#include "interpreter.h"

namespace lastbit::python {

void bind_fuse(nb::module_& module);

}  // namespace lastbit::python
