#include "fuse.h"

#include <nanobind/stl/string.h>

#include <string>
#include <utility>
#include <vector>

#include "arguments.h"
#include "breaks.h"
#include "frozen.h"
#include "labels.h"
#include "recorded.h"

namespace lastbit::python {
namespace {

using Mode = Trace::Mode;

// A call's arguments in one list, as the interpreter passes them.
struct Given {
  Given(const nb::tuple& positional, const nb::dict& keywords) : count(positional.size()) {
    values.reserve(positional.size() + keywords.size());
    for (const nb::handle argument : positional) values.push_back(nb::borrow(argument));
    if (keywords.empty()) return;
    names = checked(PySequence_Tuple(keywords.ptr()));
    for (const auto [key, value] : keywords) values.push_back(nb::borrow(value));
  }

  nb::object call(nb::handle function, Objects arguments) const {
    static_assert(sizeof(nb::object) == sizeof(PyObject*));
    return checked(outlasting_exit([&] {
      return PyObject_Vectorcall(function.ptr(), reinterpret_cast<PyObject**>(arguments.data()),
                                 count, names.ptr());
    }));
  }

  Objects values;
  std::size_t count;
  nb::object names;
};

nb::object lastbit_function(const char* name) { return nb::module_::import_("lastbit").attr(name); }

// `out=` as steps of their own. Every value is taken before any output is written.
nb::object assign_outs(Trace& trace, std::string_view name, nb::handle returned, nb::handle out) {
  Objects leaves = leaves_of(returned);
  const Objects outs = outs_for(name, out, leaves.size());
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (!outs[k].is_none() && !is_atom(leaves[k]))
      leaves[k] = invoke(lastbit_function("clone"), leaves[k]);
  }
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (outs[k].is_none()) continue;
    try {
      trace.assign({name, "out"}, outs[k], leaves[k], false);
    } catch (const Break&) {
      hand_over({lastbit_function("copy"), nb::make_tuple(leaves[k], outs[k]), {}, outs[k]},
                std::current_exception());
    }
    leaves[k] = outs[k];
  }
  return with_leaves(returned, leaves);
}

// Inside another fused function, whose containers hold stand-ins or captured arrays already.
nb::object join(Trace& trace, std::string_view name, nb::handle function, const Given& given,
                nb::handle out, bool is_strict) {
  const Scoped<Mode> mode(trace.mode,
                          is_strict && trace.mode == Mode::breaks ? Mode::strict : trace.mode);
  const Scoped<bool> spelling(trace.by_library, false);
  const Replace wrap = [&](nb::handle x) {
    return takes_stand_in(x) ? trace.stand_in_for(x, true) : nb::borrow(x);
  };
  Objects arguments = given.values;
  for (nb::object& argument : arguments) argument = mapped(argument, wrap, Container::tuple);
  const nb::object returned = given.call(function, std::move(arguments));
  return out.is_none() ? returned : assign_outs(trace, name, returned, out);
}

// Tuples are built again when the call has run, which is too late for a refusal.
void check_tuples(nb::handle result, int depth) {
  if (!PyTuple_Check(result.ptr())) return;
  check_depth(depth);
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(result.ptr()); ++k)
    check_tuples(PyTuple_GET_ITEM(result.ptr(), k), depth + 1);
}

// Runs what is left, and writes the results that have an out as part of that.
nb::object finish(Trace& trace, std::string_view name, nb::object returned, nb::handle out) {
  std::vector<Expr> values;
  Objects outs;
  if (!out.is_none()) {
    Objects leaves = leaves_of(returned);
    const Objects given = outs_for(name, out, leaves.size());
    if (std::ranges::any_of(leaves, has_labels) || std::ranges::any_of(given, has_labels)) {
      leaves.clear();
      return finish(trace, name, assign_outs(trace, name, std::exchange(returned, {}), out),
                    nb::none());
    }
    trace.step([&] {
      values.clear();
      for (std::size_t k = 0; k < leaves.size(); ++k) {
        if (!given[k].is_none()) values.push_back(trace.expr(leaves[k], {name, "a result"}));
      }
      return true;
    });
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      if (!given[k].is_none()) leaves[k] = outs.emplace_back(given[k]);
    }
    returned = with_leaves(returned, leaves);
  }
  Trace::current() = nullptr;
  trace.finish(values, outs, {&returned, 1});
  return returned;
}

// The caller gets its arrays back as they were. A stand-in that the function has stored in some
// object still gets its value, since the array that it replaced is gone.
void abandon(Trace& trace, Arguments& arguments) {
  if (!trace.has_failed() && arguments.has_escaped()) {
    try {
      trace.flush();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first error stands
    }
  }
  Trace::current() = nullptr;
  trace.undo();
  arguments.restore(nb::none(), false);
}

bool is_locked_out(const Trace& trace, const nb::python_error& error) {
  return trace.has_locks() && error.matches(PyExc_ValueError) &&
         std::string_view(nb::str(error.value()).c_str()).find("read-only") != std::string::npos;
}

// An exception of the function's own leaves the arrays as it would have unfused.
nb::object call_function(Trace& trace, nb::handle function, const Given& given,
                         Arguments& arguments, std::exception_ptr& own_error) {
  try {
    nb::object returned = given.call(function, arguments.take());
    if (!trace.refusal) return returned;
  } catch (const nb::python_error& error) {
    if (is_locked_out(trace, error)) throw changed_capture();
    if (!trace.refusal) {
      if (trace.has_failed() || !error.matches(PyExc_Exception)) throw;
      own_error = std::current_exception();
      return nb::none();
    }
  }
  PyErr_SetObject(trace.refusal.type().ptr(), trace.refusal.ptr());
  throw nb::python_error();
}

nb::object call_fused(nb::handle function, const nb::str& function_name,
                      const nb::tuple& positional, const nb::dict& keywords, nb::handle out,
                      bool is_strict) {
  const std::string_view name = function_name.c_str();
  const Given given(positional, keywords);
  if (Trace* outer = Trace::current()) return join(*outer, name, function, given, out, is_strict);

  Trace trace(name, is_strict ? Mode::strict : Mode::breaks);
  Arguments arguments(trace, function, given.values);
  std::exception_ptr own_error;
  nb::object returned;
  try {
    returned = call_function(trace, function, given, arguments, own_error);
    if (trace.has_failed()) throw TypeError("fuse: the function caught the error of a failed step");
    check_tuples(returned, 1);
    returned = finish(trace, name, std::move(returned), own_error ? nb::none() : out);
  } catch (const std::exception&) {
    abandon(trace, arguments);
    if (!own_error) throw;
    std::rethrow_exception(own_error);
  }
  returned = arguments.restore(std::move(returned), true);
  if (trace.interruption) std::rethrow_exception(trace.interruption);
  if (own_error) std::rethrow_exception(own_error);
  return returned;
}

// Runs the function, and takes back what it does to its arrays and containers.
void explain(nb::handle function, const std::string& name, const nb::tuple& positional,
             const nb::dict& keywords, nb::handle log) {
  if (Trace::current() != nullptr) throw TypeError("explain: this is inside a fused function");
  const Given given(positional, keywords);
  Trace trace(name, Mode::breaks);
  trace.log = log;
  Arguments arguments(trace, function, given.values);
  std::exception_ptr error;
  try {
    const nb::object returned = call_function(trace, function, given, arguments, error);
    if (!error) trace.flush();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  abandon(trace, arguments);
  if (error) std::rethrow_exception(error);
}

template <bool kIsClosed>
nb::tuple record(nb::handle function, const std::string& name, const nb::tuple& positional,
                 const nb::dict& keywords, nb::handle adapter) {
  Trace trace(name, Mode::record);
  if (!adapter.is_none()) trace.segment.join(intern_adapter(adapter));
  const Given given(positional, keywords);
  Arguments arguments(trace, function, given.values);
  const nb::object returned = given.call(function, arguments.take());
  if (kIsClosed && arguments.has_escaped()) {
    abandon(trace, arguments);
    throw TypeError(name +
                    ": it stores an array in another object, which a frozen call would not do");
  }
  std::vector<Expr> values;
  for (const nb::object& leaf : leaves_of(returned)) {
    if (!leaf.is_none()) values.push_back(trace.expr(leaf, {name, "a result"}));
  }
  return nb::make_tuple(trace.segment.finish(name, values), to_list(trace.segment.inputs));
}

}  // namespace

void bind_fuse(nb::module_& module) {
  using namespace nb::literals;
  module.def("call_fused", call_fused, "function"_a, "name"_a, "args"_a, "kwargs"_a, "out"_a.none(),
             "strict"_a = false);
  module.def("explain", explain);
  module.def("record_closed", record<true>, "function"_a, "name"_a, "args"_a, "kwargs"_a,
             "adapter"_a = nb::none());
  module.def("record", record<false>, "function"_a, "name"_a, "args"_a, "kwargs"_a,
             "adapter"_a = nb::none());
  module.def(
      "leaves_of", [](nb::handle tree) { return to_list(leaves_of(tree)); }, "tree"_a.none());
  module.def(
      "with_leaves",
      [](nb::handle tree, nb::handle leaves) { return with_leaves(tree, to_objects(leaves)); },
      "tree"_a.none(), "leaves"_a);
  module.def(
      "entries_of",
      [](nb::handle tree) -> nb::object {
        const Container kind = container_of(tree);
        if (kind == Container::none) return nb::none();
        const Contents contents(tree, kind);
        nb::dict entries;
        for (std::size_t k = 0; k < contents.values.size(); ++k)
          entries[contents.keys.empty() ? nb::int_(k) : contents.keys[k]] = contents.values[k];
        return entries;
      },
      "tree"_a.none());
  bind_frozen(module);
  bind_labels(module);
  bind_recorded(module);
}

}  // namespace lastbit::python
