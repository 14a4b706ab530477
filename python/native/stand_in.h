// What a fused function gets for an array.
#pragma once

#include "interpreter.h"
#include "lastbit/recording.h"

namespace lastbit::python {

struct StandIn {
  PyObject base;
  Expr expr;
  u64 trace;       // by number, so that a stand-in that escapes is found out rather than followed
  bool is_scalar;  // it stands for a NumPy scalar
};

// Adds the type `Value`, from which the Python class StandIn inherits its arithmetic.
void bind_stand_ins(nb::module_& module);

nb::object new_stand_in(const Expr& value, u64 trace);
// Null for anything else.
StandIn* as_stand_in(nb::handle object);

}  // namespace lastbit::python
