// A reduction or a scan as a single call.
#pragma once

#include <nanobind/nanobind.h>

#include "lastbit/recording.h"

namespace lastbit::python {

// `axes` and `dtype` may be None.
ReduceOptions reduce_options(std::string_view function, nanobind::handle axes, bool keepdims,
                             nanobind::handle dtype, double correction);

void bind_reductions(nanobind::module_& module);

}  // namespace lastbit::python
