// Calls of a function that was recorded once: see lastbit/_frozen.py.
#pragma once

#include "interpreter.h"

namespace lastbit::python {

void bind_frozen(nb::module_& module);

}  // namespace lastbit::python
