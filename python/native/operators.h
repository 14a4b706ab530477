// The arithmetic operators of stand-ins, which are too frequent to be written in Python.
#pragma once

#include "interpreter.h"

namespace lastbit::python {

// Adds the type `Value`, from which the Python class StandIn inherits them.
void bind_operators(nb::module_& module);

}  // namespace lastbit::python
