// A sum as a single call.
#pragma once

#include <nanobind/nanobind.h>

namespace lastbit::python {

void bind_sum(nanobind::module_& module);

}  // namespace lastbit::python
