#include "stand_in.h"

#include <array>

#include "trace.h"

namespace lastbit::python {
namespace {

PyTypeObject* stand_in_type = nullptr;  // NOLINT(*-avoid-non-const-global-variables): set once

nb::object record(Op op, std::initializer_list<nb::handle> arguments, nb::handle out = {}) {
  Trace& trace = Trace::require({operation(op).name, "an operand"});
  nb::object result = trace.apply(op, arguments, out);
  if (StandIn* const fields = as_stand_in(result); !out)
    fields->is_scalar = trace.gives_scalar(fields->expr);
  return result;
}

template <Op kOp>
PyObject* unary(PyObject* x) {
  return guarded([&] { return record(kOp, {x}); });
}

template <Op kOp>
PyObject* binary(PyObject* x, PyObject* y) {
  return guarded([&] { return record(kOp, {x, y}); });
}

template <Op kOp>
PyObject* in_place(PyObject* x, PyObject* y) {
  return guarded([&] {
    const bool rebinds = Trace::require({operation(kOp).name, "an operand"}).is_immutable(x);
    return record(kOp, {x, y}, rebinds ? nullptr : x);
  });
}

PyObject* compare(PyObject* x, PyObject* y, int relation) {
  // In the order of Py_LT to Py_GE.
  constexpr std::array kOps = {Op::less,      Op::less_equal, Op::equal,
                               Op::not_equal, Op::greater,    Op::greater_equal};
  if (y == Py_None) Py_RETURN_NOTIMPLEMENTED;
  return guarded([&] { return record(kOps[relation], {x, y}); });
}

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

}  // namespace

void bind_stand_ins(nb::module_& module) {
  std::array slots = {slot(Py_nb_add, binary<Op::add>),
                      slot(Py_nb_subtract, binary<Op::sub>),
                      slot(Py_nb_multiply, binary<Op::mul>),
                      slot(Py_nb_true_divide, binary<Op::div>),
                      slot(Py_nb_inplace_add, in_place<Op::add>),
                      slot(Py_nb_inplace_subtract, in_place<Op::sub>),
                      slot(Py_nb_inplace_multiply, in_place<Op::mul>),
                      slot(Py_nb_inplace_true_divide, in_place<Op::div>),
                      slot(Py_nb_negative, unary<Op::neg>),
                      slot(Py_nb_absolute, unary<Op::abs>),
                      slot(Py_tp_richcompare, compare),
                      PyType_Slot{0, nullptr}};
  PyType_Spec spec{"lastbit._core.Value", sizeof(StandIn), 0,
                   Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  const nb::object base = checked(PyType_FromSpec(&spec));
  module.attr("Value") = base;
  module.def("set_stand_in_type", [](const nb::type_object& type) {
    stand_in_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  });
}

nb::object new_stand_in(const Expr& value, u64 trace) {
  nb::object object = checked(stand_in_type->tp_alloc(stand_in_type, 0));
  auto* fields = reinterpret_cast<StandIn*>(object.ptr());
  fields->expr = value;
  fields->trace = trace;
  return object;
}

StandIn* as_stand_in(nb::handle object) {
  return Py_TYPE(object.ptr()) == stand_in_type ? reinterpret_cast<StandIn*>(object.ptr())
                                                : nullptr;
}

}  // namespace lastbit::python
