// What Python asks about stand-ins and the current recording. _core.pyi documents it.
#pragma once

#include "interpreter.h"

namespace lastbit::python {

void bind_queries(nb::module_& module);

}  // namespace lastbit::python
