#include "values.h"

#include <bit>
#include <limits>
#include <string>

#include "ndarray.h"

namespace lastbit::python {
namespace {

Number integer_number(PyObject* integer) {
  int overflow = 0;
  const auto value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return value;
  const auto positive = PyLong_AsUnsignedLongLong(integer);
  if (PyErr_Occurred() == nullptr) return positive;
  PyErr_Clear();
  const double nearest = PyLong_AsDouble(integer);
  if (PyErr_Occurred() == nullptr) return Number::huge_integer(nearest);
  PyErr_Clear();
  return Number::huge_integer(overflow * std::numeric_limits<double>::infinity());
}

}  // namespace

bool is_number(nb::handle object) {
  PyObject* value = object.ptr();
  if (PyFloat_CheckExact(value) || PyLong_Check(value)) return true;
  return !is_ndarray(object) && PyFloat_Check(value) && !is_numpy_scalar(object);
}

bool read_number(nb::handle object, std::optional<Number>& number) {
  if (!is_number(object)) return false;
  PyObject* value = object.ptr();
  if (!PyLong_Check(value)) {
    number.emplace(PyFloat_AS_DOUBLE(value));
  } else {
    number = PyBool_Check(value) ? Number(value == Py_True) : integer_number(value);
  }
  return true;
}

nb::tuple to_tuple(const Dims& dims) {
  const nb::object tuple = checked(PyTuple_New(dims.size()));
  for (int k = 0; k < dims.size(); ++k) {
    PyTuple_SET_ITEM(tuple.ptr(), k, checked(PyLong_FromLongLong(dims[k])).release().ptr());
  }
  return nb::borrow<nb::tuple>(tuple);
}

nb::tuple to_steps(const Dims& strides, DType dtype) {
  Dims steps = strides;
  for (i64& step : steps) step >>= std::countr_zero<u32>(size_of(dtype));
  return to_tuple(steps);
}

Dims to_dims(nb::handle integers) {
  Dims dims;
  for (const nb::handle item : integers) {
    const Py_ssize_t value = PyNumber_AsSsize_t(item.ptr(), PyExc_ValueError);
    if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    dims.push_back(value);
  }
  return dims;
}

nb::str to_str(DType dtype) { return nb::str(name_of(dtype).data(), name_of(dtype).size()); }

DType to_dtype(nb::handle dtype, Site site) {
  static const nb::dict* instance = nullptr;
  const nb::dict& known = lazily(instance, [] { return new nb::dict; });
  if (PyObject* found = PyDict_GetItem(known.ptr(), dtype.ptr())) {
    return static_cast<DType>(PyLong_AsLong(found));
  }
  const nb::object dtype_name = nb::module_::import_("lastbit._adapters").attr("dtype_name");
  const std::string name = nb::str(invoke(dtype_name, dtype)).c_str();
  for (int k = 0; k < kDTypeCount; ++k) {
    if (name_of(static_cast<DType>(k)) != name) continue;
    known[dtype] = k;
    return static_cast<DType>(k);
  }
  throw TypeError(site + "is " + name + ", which is not a supported dtype");
}

void* to_pointer(nb::handle address) { return std::bit_cast<void*>(nb::cast<u64>(address)); }

}  // namespace lastbit::python
