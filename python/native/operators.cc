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
    const auto arguments = std::span(operands).first(operation(spelling.op).arity);
    return trace.apply(spelling.op, arguments, writes ? x : nb::handle());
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

// A Python float, or a stand-in for floats with no labels.
bool is_plain_float(const Trace& trace, nb::handle object) {
  if (!trace.owns(object)) return PyFloat_CheckExact(object.ptr());
  const StandIn& x = *as_stand_in(object);
  if (x.labels) return false;
  if (!x.array) return is_float(x.expr.dtype);
  const Adapter* const library = adapter_of(x.array);
  View view;
  Objects kept;
  return (is_ndarray(x.array) || (library != nullptr && library->pytorch)) &&
         read_array(x.array, *library, view, kept) && is_float(view.dtype);
}

// As in NumPy and PyTorch, a float to the power 2 is its square, and to 0.5 its root. Other kinds
// of operands go to the subclass's `_pow`.
PyObject* power(PyObject* x, PyObject* y, PyObject* modulus) {
  if (modulus != Py_None) Py_RETURN_NOTIMPLEMENTED;
  return guarded([&] {
    const Trace* const current = Trace::current();
    if (current == nullptr || !is_plain_float(*current, x) ||
        !(PyLong_CheckExact(y) || is_plain_float(*current, y)))
      return call_with(nb::handle(stand_in_type).attr("_pow"), nb::handle(x), nb::handle(y));
    const bool is_square = PyLong_CheckExact(y)
                               ? nb::handle(y).equal(nb::int_(2))
                               : PyFloat_CheckExact(y) && PyFloat_AS_DOUBLE(y) == 2;
    const bool is_root = PyFloat_CheckExact(y) && PyFloat_AS_DOUBLE(y) == 0.5;
    const Op op = is_square ? Op::square : is_root ? Op::sqrt : Op::pow;
    return operate({op, "pow"}, {x, y});
  });
}

// From each of a library's functions that has been seen to need no more than that on floats, to
// lastbit's. A plain call of one takes no Python code.
nb::dict& plain_functions() {
  static nb::dict* instance = nullptr;  // NOLINT(misc-const-correctness): returned as mutable
  return lazily(instance, [] { return new nb::dict; });
}

// Null unless the call is such a one.
nb::object call_if_plain(nb::handle own, std::span<PyObject* const> values) {
  const Trace* const trace = Trace::current();
  const nb::object function = nb::borrow(PyDict_GetItem(plain_functions().ptr(), own.ptr()));
  const std::span operands(reinterpret_cast<const nb::handle*>(values.data()), values.size());
  if (trace == nullptr || !function ||
      !std::ranges::all_of(operands, [&](nb::handle x) { return is_plain_float(*trace, x); }))
    return {};
  return record_or_hand_over(
      operands,
      [&](Trace&) {
        return checked(PyObject_Vectorcall(function.ptr(), values.data(), values.size(), nullptr));
      },
      [&] { return LibraryCall{nb::borrow(own), tuple_of(operands)}; }, own);
}

nb::object call_method(nb::handle self, const char* name, std::span<PyObject* const> values,
                       PyObject* keywords) {
  return checked(
      PyObject_Vectorcall(nb::getattr(self, name).ptr(), values.data(), values.size(), keywords));
}

// (ufunc, method, *operands). What is not plain goes to the subclass's `_ufunc`.
PyObject* array_ufunc(PyObject* self, PyObject* const* first, Py_ssize_t count,
                      PyObject* keywords) {
  return guarded([&] {
    const std::span values(first, count);
    const bool is_call = count > 2 && keywords == nullptr && PyUnicode_Check(values[1]) &&
                         PyUnicode_CompareWithASCIIString(values[1], "__call__") == 0;
    const nb::object result = is_call ? call_if_plain(values[0], values.subspan(2)) : nb::object();
    return result ? result : call_method(self, "_ufunc", values, keywords);
  });
}

// (function, types, args, kwargs), and likewise `_torch_function`.
PyObject* torch_function(PyObject* type, PyObject* const* first, Py_ssize_t count,
                         PyObject* keywords) {
  return guarded([&] {
    const std::span values(first, count);
    const bool is_call = keywords == nullptr && count >= 3 && PyTuple_Check(values[2]) &&
                         (count == 3 || PyObject_Not(values[3]) == 1);
    const nb::object result =
        is_call ? call_if_plain(values[0], {PySequence_Fast_ITEMS(values[2]), nb::len(values[2])})
                : nb::object();
    return result ? result : call_method(type, "_torch_function", values, keywords);
  });
}

// For C code that takes it as a sequence. PyTorch would read `table[k]` as `table[tuple(k)]`.
PyObject* item(PyObject* self, Py_ssize_t index) {
  return guarded([&] {
    const StandIn& root = as_stand_in(self)->root();
    const Adapter* const library = root.array              ? adapter_of(root.array)
                                   : root.trace != nullptr ? root.trace->segment.adapter
                                                           : nullptr;
    if (library != nullptr && library->library.equal(nb::str("PyTorch")))
      throw TypeError("fuse: PyTorch's native code takes no stand-in for a tensor here");
    return checked(PyObject_GetItem(self, nb::int_(index).ptr()));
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
      PyMethodDef{"__torch_function__",
                  reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(torch_function)),
                  METH_FASTCALL | METH_KEYWORDS | METH_CLASS, nullptr},
      PyMethodDef{}};
  module.attr("PLAIN_FUNCTIONS") = plain_functions();
  std::array slots = {PyType_Slot{Py_tp_methods, methods.data()},
                      slot(Py_nb_add, binary<kAdd>),
                      slot(Py_nb_subtract, binary<kSub>),
                      slot(Py_nb_multiply, binary<kMul>),
                      slot(Py_nb_true_divide, binary<kDiv>),
                      slot(Py_nb_power, power),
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
    stand_in_type->tp_as_sequence->sq_item = item;
  });
}

}  // namespace lastbit::python
