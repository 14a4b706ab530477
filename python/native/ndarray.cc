#include "ndarray.h"

#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <optional>

namespace lastbit::python {
namespace {

PyArrayObject* as_ndarray(nb::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

[[gnu::always_inline]] inline std::optional<DType> numpy_dtype(const PyArray_Descr* type) {
  const int number = type->type_num;
  if (number == NPY_FLOAT) return DType::float32;
  if (number == NPY_DOUBLE) return DType::float64;
  if (number == NPY_HALF) return DType::float16;
  if (number == NPY_BOOL) return DType::boolean;
  if (PyTypeNum_ISINTEGER(number)) {
    return integer_dtype(static_cast<int>(type->elsize), PyTypeNum_ISSIGNED(number));
  }
  if (std::string_view(type->typeobj->tp_name).ends_with("bfloat16")) return DType::bfloat16;
  return {};
}

template <class Scalar>
PyObject* call_on_numpy_float(Op op, PyObject* x) {
  const auto value = call_on_scalar(op, reinterpret_cast<Scalar*>(x)->obval);
  PyObject* const result = checked(Py_TYPE(x)->tp_alloc(Py_TYPE(x), 0)).release().ptr();
  reinterpret_cast<Scalar*>(result)->obval = value;
  return result;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  ndarray_type = reinterpret_cast<PyObject*>(&PyArray_Type);
}

bool is_any_ndarray(nb::handle object) { return PyArray_Check(object.ptr()); }

bool is_numpy_scalar(nb::handle object) { return PyArray_IsScalar(object.ptr(), Generic); }

bool has_real_dtype(nb::handle array) {
  return numpy_dtype(PyArray_DESCR(as_ndarray(array))).has_value();
}

bool is_0d(nb::handle array) { return PyArray_NDIM(as_ndarray(array)) == 0; }

bool read_ndarray(nb::handle array, View& view) {
  const std::optional<DType> dtype = numpy_dtype(PyArray_DESCR(as_ndarray(array)));
  if (!dtype || !PyArray_ISNOTSWAPPED(as_ndarray(array))) return false;
  view.dtype = *dtype;
  read_layout(array, view);
  return true;
}

i64 read_layout(nb::handle array, View& view) {
  const PyArrayObject* fields = as_ndarray(array);
  view.data = PyArray_DATA(fields);
  view.writable = PyArray_ISWRITEABLE(fields);
  for (int k = 0; k < PyArray_NDIM(fields); ++k) {
    view.shape.push_back(PyArray_DIM(fields, k));
    view.strides.push_back(PyArray_STRIDE(fields, k));
  }
  return PyArray_ITEMSIZE(fields);
}

void set_writable(nb::handle array, bool writable) {
  (writable ? PyArray_ENABLEFLAGS : PyArray_CLEARFLAGS)(as_ndarray(array), NPY_ARRAY_WRITEABLE);
}

nb::handle owner_of(nb::handle array) {
  PyObject* const base = PyArray_BASE(as_ndarray(array));
  return base != nullptr && PyArray_Check(base) ? owner_of(base) : array;
}

nb::object copy_of_ndarray(nb::handle array) {
  return checked(PyArray_NewCopy(as_ndarray(array), NPY_KEEPORDER));
}

nb::object new_ndarray(const View& layout, nb::handle dtype, void*& data) {
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype.inc_ref().ptr()), layout.rank(),
      reinterpret_cast<const npy_intp*>(layout.shape.data()),
      layout.rank() > 1 ? reinterpret_cast<const npy_intp*>(layout.strides.data()) : nullptr,
      nullptr, 0, nullptr));
  data = PyArray_DATA(as_ndarray(array));
  return array;
}

PyObject* call_on_float(Op op, PyObject* x) {
  if (PyFloat_CheckExact(x))
    return checked(PyFloat_FromDouble(call_on_scalar(op, PyFloat_AS_DOUBLE(x)))).release().ptr();
  if (Py_IS_TYPE(x, &PyDoubleArrType_Type)) return call_on_numpy_float<PyDoubleScalarObject>(op, x);
  if (Py_IS_TYPE(x, &PyFloatArrType_Type)) return call_on_numpy_float<PyFloatScalarObject>(op, x);
  return nullptr;
}

nb::object to_ndarray(nb::handle scalar) {
  return checked(PyArray_FromScalar(scalar.ptr(), nullptr));
}

nb::object to_scalar(nb::handle array) {
  return checked(PyArray_ToScalar(PyArray_DATA(as_ndarray(array)), as_ndarray(array)));
}

nb::object to_item(nb::handle array) {
  return checked(PyArray_GETITEM(as_ndarray(array), PyArray_BYTES(as_ndarray(array))));
}

}  // namespace lastbit::python
