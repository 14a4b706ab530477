// A random draw as a single call.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "lastbit/recording.h"

namespace lastbit::python {

// Of a function of the Random row.
Distribution distribution_of(std::string_view function);

void bind_random(nanobind::module_& module);

}  // namespace lastbit::python
