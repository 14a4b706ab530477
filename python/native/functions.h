// The functions of single calls. They are built-in functions, which CPython calls fastest, and
// which pickle by name.
#pragma once

#include "interpreter.h"

namespace lastbit::python {

void bind_functions(nb::module_& module);

}  // namespace lastbit::python
