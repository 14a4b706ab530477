#include "breaks.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

namespace lastbit::python {
namespace {

// The stand-ins and the other arrays among a call's arguments.
struct Operands {
  explicit Operands(const LibraryCall& call) {
    for (const nb::handle part : {call.arguments, call.keywords}) {
      if (!part) continue;
      for (nb::object& leaf : leaves_of(part)) {
        if (as_stand_in(leaf) != nullptr) {
          stand_ins.push_back(std::move(leaf));
        } else if (!is_atom(leaf) && adapter_of(leaf) != nullptr) {
          arrays.push_back(std::move(leaf));
        }
      }
    }
  }

  Objects stand_ins;
  Objects arrays;
};

nb::object real(nb::handle leaf) {
  StandIn* const x = as_stand_in(leaf);
  if (x == nullptr) return nb::borrow(leaf);
  if (!x->root().array || (x->trace != nullptr && !x->trace->lends_arrays)) {
    throw TypeError(
        "fuse: a stand-in escaped from a fused call that failed, or from the thread that runs the "
        "call; return a value from that function to get an array");
  }
  return array_of(*x);
}

nb::object call_on_arrays(const LibraryCall& call) {
  const Scoped<Trace*> suspended(Trace::current(), nullptr);
  const nb::object arguments = mapped(call.arguments, real);
  const nb::object keywords = call.keywords ? mapped(call.keywords, real) : nb::object();
  return checked(outlasting_exit(
      [&] { return PyObject_Call(call.function.ptr(), arguments.ptr(), keywords.ptr()); }));
}

// Also true where their libraries do not tell, unless one of them never changes.
bool may_share_memory(nb::handle a, nb::handle b) {
  if (is_atom(a) || is_atom(b)) return false;
  if (PyTuple_Check(a.ptr()))
    return std::ranges::any_of(to_objects(a), [&](nb::handle x) { return may_share_memory(x, b); });
  const Adapter* const first = adapter_of(a);
  const Adapter& second = *adapter_of(b);
  if (second.is_immutable || (first != nullptr && first->is_immutable)) return false;
  if (first == nullptr) return !PyType_Check(a.ptr());
  const std::array extents = {Extent::of(a, *first), Extent::of(b, second)};
  return !extents[0].is_known() || !extents[1].is_known() || extents[0].meets(extents[1]);
}

// A result may be a view of an operand. Where it gets no stand-in, that operand is exposed.
nb::object adopt(Trace& trace, const Operands& operands, nb::handle result, bool gives_stand_in) {
  const auto is_result = [&](nb::handle x) { return x.is(result); };
  if (is_atom(result) || std::ranges::any_of(operands.arrays, is_result)) return nb::borrow(result);
  gives_stand_in = gives_stand_in && takes_stand_in(result);
  bool is_exposed = false;
  for (const nb::object& object : operands.stand_ins) {
    StandIn& x = as_stand_in(object)->root();
    if (gives_stand_in && x.array.is(result)) return nb::borrow(x.object());
    if (gives_stand_in && !x.is_exposed && x.trace == &trace) continue;
    if (!may_share_memory(result, x.array)) continue;
    is_exposed = true;
    if (x.trace == &trace && !x.is_exposed) trace.expose(x);
  }
  if (!gives_stand_in) return nb::borrow(result);
  is_exposed = is_exposed || std::ranges::any_of(operands.arrays, [&](nb::handle array) {
                 return may_share_memory(result, array);
               });
  return trace.stand_in_for(result, is_exposed);
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const nb::python_error& raised) {
    return nb::str(raised.value()).c_str();
  } catch (const std::exception& thrown) {
    return thrown.what();
  }
}

// While lastbit differentiates, it can run nothing. A step on the caller's own arrays needs
// nothing.
bool needs_no_break(const Trace& trace, const Operands& operands) {
  return trace.mode == Trace::Mode::breaks && !trace.has_failed() && !trace.segment.has_writes() &&
         std::ranges::all_of(operands.stand_ins,
                             [](nb::handle x) { return bool(as_stand_in(x)->root().array); });
}

// NumPy keeps its error state in a context variable, so a new value is a new object.
bool raises_float_errors() {
  struct State {
    nb::object module = nb::module_::import_("lastbit._errstate");
    nb::object variable = module.attr("VARIABLE");
    nb::object value;
    bool raises = false;
  };
  static State* instance = nullptr;  // NOLINT(misc-const-correctness): returned as mutable
  State& state = lazily(instance, [] { return new State; });
  PyObject* found = nullptr;
  if (PyContextVar_Get(state.variable.ptr(), nullptr, &found) != 0) throw nb::python_error();
  if (nb::object value = nb::steal(found); !value.is(state.value)) {
    const bool raises = invoke(state.module.attr("raises")).is(Py_True);
    state.value = std::move(value);
    state.raises = raises;
  }
  return state.raises;
}

// spelled(record, function, args, kwargs, target), which _core.pyi documents.
nb::object spelled(std::span<PyObject* const> given) {
  if (given.size() != 5) throw TypeError("spelled: takes 5 arguments");
  const nb::handle record = given[0];
  const nb::handle arguments = given[2];
  const nb::handle keywords = given[3];
  const std::span operands(reinterpret_cast<const nb::handle*>(PySequence_Fast_ITEMS(given[2])),
                           nb::len(nb::cast<nb::tuple>(arguments)));
  return record_or_hand_over(
      operands,
      [&](Trace&) {
        return checked(outlasting_exit(
            [&] { return PyObject_Call(record.ptr(), arguments.ptr(), keywords.ptr()); }));
      },
      [&] {
        return LibraryCall{nb::borrow(given[1]), nb::borrow(arguments), nb::borrow(keywords),
                           given[4] == Py_None ? nullptr : given[4]};
      },
      given[1]);
}

}  // namespace

nb::object tuple_of(std::span<const nb::handle> objects) {
  nb::list list;
  for (const nb::handle object : objects) list.append(object ? object : nb::handle(Py_None));
  return checked(PyList_AsTuple(list.ptr()));
}

nb::object hand_over(const LibraryCall& call, const std::exception_ptr& why) {
  if (Trace::current() == nullptr) return call_on_arrays(call);
  Trace& trace = *Trace::current();
  trace.check_tracking();
  const Operands operands(call);
  if (trace.can_break()) {
    trace.flush(trace.log ? message_of(why).c_str() : "");
  } else if (needs_no_break(trace, operands)) {
    for (const nb::object& x : operands.stand_ins) {
      if (trace.owns(x)) trace.expose(as_stand_in(x)->root());
    }
  } else {
    trace.refuse(why);
  }

  nb::object result;
  {
    const Scoped<bool> lending(trace.lends_arrays, true);
    if (call.target) {
      for (const nb::object& target : leaves_of(call.target)) trace.save(real(target));
    }
    result = call_on_arrays(call);
  }
  if (!PyTuple_Check(result.ptr()) && !PyList_CheckExact(result.ptr()))
    return adopt(trace, operands, result, call.gives_stand_ins);
  return mapped(
      result, [&](nb::handle leaf) { return adopt(trace, operands, leaf, call.gives_stand_ins); });
}

void check_errstate(const Trace& trace, std::span<const nb::handle> operands) {
  if (trace.mode == Trace::Mode::record || !raises_float_errors()) return;
  const auto is_numpys = [&](nb::handle object) {
    StandIn* const x = as_stand_in(object);
    if (x == nullptr) return false;
    const nb::handle array = x->root().array;
    const Adapter* const library = array ? adapter_of(array) : trace.segment.adapter;
    return library != nullptr && (library->has_scalars || library->has_labels);
  };
  if (std::ranges::any_of(operands, is_numpys)) {
    throw Break(
        "fuse: np.errstate or np.seterr asks for an exception or a call on floating-point errors, "
        "which lastbit's kernels do not report; use np.errstate(all='ignore') around this call");
  }
}

bool is_declined(const Trace& trace) {
  if (trace.has_failed() || trace.refusal) return false;
  try {
    throw;
  } catch (const nb::python_error& error) {
    return error.matches(PyExc_TypeError) || error.matches(PyExc_ValueError);
  } catch (const std::invalid_argument&) {
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void bind_breaks(nb::module_& module) {
  using namespace nb::literals;
  add_builtin<spelled>(module, "spelled");
  module.def(
      "hand_over",
      [](const char* why, nb::object function, nb::tuple arguments, nb::handle target,
         bool gives_stand_ins) {
        return hand_over({std::move(function),
                          std::move(arguments),
                          {},
                          target.is_none() ? nb::handle() : target,
                          gives_stand_ins},
                         std::make_exception_ptr(Break(why)));
      },
      "why"_a, "function"_a, "args"_a, "target"_a = nb::none(), "gives_stand_ins"_a = true);
  module.def("can_break",
             [] { return Trace::current() == nullptr || Trace::current()->can_break(); });
}

}  // namespace lastbit::python
