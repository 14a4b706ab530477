// The steps of a recording that rearrange or pick elements. python/lastbit/_core.pyi documents
// them.
#pragma once

#include "interpreter.h"

namespace lastbit::python {

void bind_shapes(nb::module_& module);

}  // namespace lastbit::python
