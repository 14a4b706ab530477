// NumPy's arrays and scalars, through its C API.
#pragma once

#include "interpreter.h"
#include "lastbit/call.h"

namespace lastbit::python {

// Sets `ndarray_type`.
void import_numpy();
inline nb::handle ndarray_type;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

// False for subclasses.
inline bool is_ndarray(nb::handle object) { return object.type().is(ndarray_type); }
bool is_any_ndarray(nb::handle object);
bool is_numpy_scalar(nb::handle object);
// One that lastbit has, in either byte order.
bool has_real_dtype(nb::handle array);
bool is_0d(nb::handle array);

// False for a dtype that lastbit lacks, or another byte order.
bool read_ndarray(nb::handle array, View& view);
// The same but for the dtype, which may be any. Returns the size of an element.
i64 read_layout(nb::handle array, View& view);
void set_writable(nb::handle array, bool writable);
// The array that owns the memory, or else the last one on the way to its owner.
nb::handle owner_of(nb::handle array);
nb::object copy_of_ndarray(nb::handle array);
// `dtype` is NumPy's object for the layout's. Sets `data`.
nb::object new_ndarray(const View& layout, nb::handle dtype, void*& data);

// `call_on_scalar`, with a result of x's type. Null unless that is float, np.float32 or np.float64.
PyObject* call_on_float(Op op, PyObject* x);

// A NumPy scalar as a 0-d array, and back.
nb::object to_ndarray(nb::handle scalar);
nb::object to_scalar(nb::handle array);
// The element of a 0-d array as a Python number.
nb::object to_item(nb::handle array);

}  // namespace lastbit::python
