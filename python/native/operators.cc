#include "operators.h"

#include <algorithm>
#include <array>

#include "breaks.h"

namespace lastbit::python {
namespace {

// The functions of Python's module `operator`.
struct Spelling {
  Op op;
  const char* name;
  bool is_in_place = false;
};

nb::object operate(const Spelling& spelling, std::initializer_list<nb::handle> operands) {
  const nb::handle x = *operands.begin();
  const auto record = [&](Trace& trace) {
    const bool writes = spelling.is_in_place && !trace.is_immutable(x);
    return trace.apply(spelling.op, operands, writes ? x : nb::handle());
  };
  return record_or_hand_over(operands, record, [&] {
    return LibraryCall{.function = nb::module_::import_("operator").attr(spelling.name),
                       .arguments = tuple_of(operands),
                       .target = spelling.is_in_place ? x : nb::handle()};
  });
}

template <const Spelling& kSpelling>
PyObject* unary(PyObject* x) {
  return guarded([&] { return operate(kSpelling, {x}); });
}

template <const Spelling& kSpelling>
PyObject* binary(PyObject* x, PyObject* y) {
  return guarded([&] { return operate(kSpelling, {x, y}); });
}

PyObject* compare(PyObject* x, PyObject* y, int relation) {
  // In the order of Py_LT to Py_GE.
  constexpr std::array<Spelling, 6> kRelations = {{{Op::less, "lt"},
                                                   {Op::less_equal, "le"},
                                                   {Op::equal, "eq"},
                                                   {Op::not_equal, "ne"},
                                                   {Op::greater, "gt"},
                                                   {Op::greater_equal, "ge"}}};
  if (const Trace* const trace = Trace::current(); y == Py_None && trace && !trace->can_break())
    Py_RETURN_NOTIMPLEMENTED;
  return guarded([&] { return operate(kRelations[relation], {x, y}); });
}

bool is_plain_float(const Trace& trace, nb::handle object) {
  if (!trace.owns(object)) return PyFloat_CheckExact(object.ptr());
  const StandIn& x = *as_stand_in(object);
  if (x.labels) return false;
  if (!x.array) return is_float(x.expr.dtype);
  View view;
  return is_ndarray(x.array) && read_ndarray(x.array, view) && is_float(view.dtype);
}

// From each ufunc that has been seen to need no more than that on floats, to lastbit's function.
nb::dict& plain_ufuncs() {
  static nb::dict* instance = nullptr;  // NOLINT(misc-const-correctness): returned as mutable
  return lazily(instance, [] { return new nb::dict; });
}

// A plain call of such a ufunc takes no Python code. The rest goes to the subclass's `_ufunc`.
PyObject* array_ufunc(PyObject* self, PyObject* const* values, Py_ssize_t count,
                      PyObject* keywords) {
  return guarded([&] {
    const auto call = [&](nb::handle function, Py_ssize_t first) {
      return checked(PyObject_Vectorcall(function.ptr(), values + first, count - first, keywords));
    };
    const Trace* const trace = Trace::current();
    const bool is_call = trace != nullptr && count > 2 && keywords == nullptr &&
                         PyUnicode_Check(values[1]) &&
                         PyUnicode_CompareWithASCIIString(values[1], "__call__") == 0;
    const nb::object function =
        nb::borrow(is_call ? PyDict_GetItem(plain_ufuncs().ptr(), values[0]) : nullptr);
    const auto operands =
        std::span(reinterpret_cast<const nb::handle*>(values), count).subspan(is_call ? 2 : 0);
    if (!function ||
        !std::ranges::all_of(operands, [&](nb::handle x) { return is_plain_float(*trace, x); }))
      return call(nb::getattr(self, "_ufunc"), 0);
    return record_or_hand_over(
        operands, [&](Trace&) { return call(function, 2); },
        [&] { return LibraryCall{nb::borrow(values[0]), tuple_of(operands)}; }, values[0]);
  });
}

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

constexpr Spelling kAdd{Op::add, "add"};
constexpr Spelling kSub{Op::sub, "sub"};
constexpr Spelling kMul{Op::mul, "mul"};
constexpr Spelling kDiv{Op::div, "truediv"};
constexpr Spelling kAddInPlace{Op::add, "iadd", true};
constexpr Spelling kSubInPlace{Op::sub, "isub", true};
constexpr Spelling kMulInPlace{Op::mul, "imul", true};
constexpr Spelling kDivInPlace{Op::div, "itruediv", true};
constexpr Spelling kNeg{Op::neg, "neg"};
constexpr Spelling kAbs{Op::abs, "abs"};

}  // namespace

void bind_operators(nb::module_& module) {
  static std::array methods = {
      PyMethodDef{"__array_ufunc__",
                  reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(array_ufunc)),
                  METH_FASTCALL | METH_KEYWORDS, nullptr},
      PyMethodDef{}};
  module.attr("PLAIN_UFUNCS") = plain_ufuncs();
  std::array slots = {PyType_Slot{Py_tp_methods, methods.data()},
                      slot(Py_nb_add, binary<kAdd>),
                      slot(Py_nb_subtract, binary<kSub>),
                      slot(Py_nb_multiply, binary<kMul>),
                      slot(Py_nb_true_divide, binary<kDiv>),
                      slot(Py_nb_inplace_add, binary<kAddInPlace>),
                      slot(Py_nb_inplace_subtract, binary<kSubInPlace>),
                      slot(Py_nb_inplace_multiply, binary<kMulInPlace>),
                      slot(Py_nb_inplace_true_divide, binary<kDivInPlace>),
                      slot(Py_nb_negative, unary<kNeg>),
                      slot(Py_nb_absolute, unary<kAbs>),
                      slot(Py_tp_richcompare, compare),
                      slot(Py_tp_dealloc, destroy_stand_in),
                      PyType_Slot{0, nullptr}};
  PyType_Spec spec{"lastbit._core.Value", sizeof(StandIn), 0,
                   Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  module.attr("Value") = checked(PyType_FromSpec(&spec));
  module.def("set_stand_in_type", [](const nb::type_object& type) {
    stand_in_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
    // A class statement opts into garbage collection, which would see no link of a stand-in's.
    stand_in_type->tp_flags &= ~Py_TPFLAGS_HAVE_GC;
    stand_in_type->tp_dealloc = destroy_stand_in;
    stand_in_type->tp_free = PyObject_Free;
  });
}

}  // namespace lastbit::python
