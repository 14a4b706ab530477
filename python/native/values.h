// Numbers, shapes, dtypes and addresses, from Python's objects and to them.
#pragma once

#include <optional>

#include "interpreter.h"
#include "lastbit/dims.h"
#include "lastbit/number.h"

namespace lastbit::python {

// A Python bool, int or float, but no NumPy scalar.
bool is_number(nb::handle object);
// Leaves `number` alone if the object is none.
bool read_number(nb::handle object, std::optional<Number>& number);

nb::tuple to_tuple(const Dims& dims);
// Byte strides, counted in elements.
nb::tuple to_steps(const Dims& strides, DType dtype);
Dims to_dims(nb::handle integers);

nb::str to_str(DType dtype);
// From a name, or from any library's dtype object.
DType to_dtype(nb::handle dtype, Site site);

void* to_pointer(nb::handle address);

}  // namespace lastbit::python
