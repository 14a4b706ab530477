#include "fuse.h"

#include <nanobind/stl/string.h>

#include <string>
#include <utility>
#include <vector>

#include "recorded.h"
#include "trace.h"
#include "trees.h"

namespace lastbit::python {
namespace {

// Lists, numbers and NumPy scalars stay as they are, so that Python can loop and branch on them.
const Adapter* array_adapter(nb::handle x) {
  const bool stays = PyFloat_Check(x.ptr()) || PyLong_Check(x.ptr()) || PyList_Check(x.ptr()) ||
                     PyTuple_Check(x.ptr()) || PyRange_Check(x.ptr()) || is_numpy_scalar(x);
  return stays ? nullptr : adapter_of(x);
}

nb::object with_stand_ins(Trace& trace, nb::handle argument, Site site) {
  if (PyTuple_CheckExact(argument.ptr())) {
    nb::list items;
    for (const nb::handle item : argument) items.append(with_stand_ins(trace, item, site));
    return checked(PyList_AsTuple(items.ptr()));
  }
  if (array_adapter(argument) == nullptr) return nb::borrow(argument);
  return trace.stand_in(trace.expr(argument, site));
}

void align(Trace& trace, Objects& arguments) {
  for (const nb::object& argument : arguments) {
    const Adapter* adapter = array_adapter(argument);
    if (adapter == nullptr || !adapter->align) continue;
    const nb::object aligned = invoke(adapter->align, to_list(arguments));
    if (aligned.is_none()) return;
    arguments = to_objects(aligned);
    trace.realigned = true;
    return;
  }
}

nb::object call_on_stand_ins(Trace& trace, std::string_view name, nb::handle function,
                             const nb::tuple& positional, const nb::dict& keywords) {
  Objects arguments;
  arguments.reserve(positional.size() + keywords.size());
  for (const nb::handle argument : positional) arguments.push_back(nb::borrow(argument));
  nb::object names;
  if (!keywords.empty()) {
    names = checked(PySequence_Tuple(keywords.ptr()));
    for (const auto [key, value] : keywords) arguments.push_back(nb::borrow(value));
  }
  align(trace, arguments);
  for (nb::object& argument : arguments) {
    argument = with_stand_ins(trace, argument, {name, "an argument"});
  }
  static_assert(sizeof(nb::object) == sizeof(PyObject*));
  return checked(outlasting_exit([&] {
    return PyObject_Vectorcall(function.ptr(), reinterpret_cast<PyObject**>(arguments.data()),
                               positional.size(), names.ptr());
  }));
}

Recorded finish(Trace& trace, std::string_view name, std::span<const Expr> results) {
  trace.recording->finish(results);
  trace.close();
  const int input_count = static_cast<int>(trace.inputs.size());
  for (int slot = 0; trace.realigned && slot < input_count; ++slot) {
    if (!trace.recording->writes(slot)) continue;
    throw ValueError(std::string(name) + ": in-place steps need arguments with equal labels");
  }
  return {std::move(trace.recording),       std::string(name), input_count,
          static_cast<int>(results.size()), trace.elementwise, trace.has_numpy_scalars};
}

// Inside another fused function. Every value is taken before any output is written.
nb::object assign_outs(Trace& trace, std::string_view name, nb::handle returned, nb::handle out) {
  Objects leaves = leaves_of(returned);
  const Objects outs = outs_for(name, out, leaves.size());
  std::vector<std::pair<std::size_t, Expr>> values;
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (outs[k].is_none()) continue;
    const Expr value = trace.expr(leaves[k], {name, "a result"});
    values.emplace_back(k, trace.recording->cast(value, value.dtype));
  }
  for (const auto& [k, value] : values) {
    leaves[k] = trace.assign({name, "out"}, outs[k], value, false);
  }
  return with_leaves(returned, leaves);
}

// Its stand-ins would stay in it, where the caller expects arrays.
void check_holds_no_stand_in(const Trace& trace, std::string_view name, nb::handle result) {
  if (!holds(result, [&](nb::handle x) { return trace.owns(x); })) return;
  throw TypeError(Site{name, "a result"} + "of type " + kind_of(result) +
                  " holds computed values; return them in a tuple, list, dict or dataclass");
}

nb::object call_fused(nb::handle function, const nb::str& function_name,
                      const nb::tuple& positional, const nb::dict& keywords, nb::handle out) {
  const std::string_view name = function_name.c_str();
  if (Trace* outer = Trace::current()) {
    const nb::object returned = call_on_stand_ins(*outer, name, function, positional, keywords);
    return out.is_none() ? returned : assign_outs(*outer, name, returned, out);
  }

  Trace trace;
  const nb::object returned = call_on_stand_ins(trace, name, function, positional, keywords);
  Objects leaves = leaves_of(returned);
  const Objects given = outs_for(name, out, leaves.size());
  std::vector<Expr> values;
  std::vector<nb::object*> places;
  Objects outs;
  values.reserve(leaves.size());
  places.reserve(leaves.size());
  outs.reserve(leaves.size());
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (given[k].is_none() && as_stand_in(leaves[k]) == nullptr) {
      check_holds_no_stand_in(trace, name, leaves[k]);
      continue;
    }
    const Expr value = trace.expr(leaves[k], {name, "a result"});
    const std::optional<int> slot = trace.recording->input_slot(value);
    if (given[k].is_none() && slot) {
      leaves[k] = trace.inputs[*slot];
      continue;
    }
    values.push_back(value);
    places.push_back(&leaves[k]);
    outs.push_back(given[k]);
  }
  Recorded recorded = finish(trace, name, values);
  Objects results =
      run(recorded, trace.inputs, outs, [&] { return nb::cast(std::move(recorded)); });
  for (std::size_t k = 0; k < places.size(); ++k) *places[k] = std::move(results[k]);
  return with_leaves(returned, leaves);
}

nb::tuple record(nb::handle function, const std::string& name, const nb::tuple& positional,
                 const nb::dict& keywords, nb::handle adapter) {
  Trace trace;
  if (!adapter.is_none()) trace.join(intern_adapter(adapter));
  const nb::object returned = call_on_stand_ins(trace, name, function, positional, keywords);
  std::vector<Expr> values;
  for (const nb::object& leaf : leaves_of(returned)) {
    if (!leaf.is_none()) values.push_back(trace.expr(leaf, {name, "a result"}));
  }
  return nb::make_tuple(finish(trace, name, values), to_list(trace.inputs));
}

}  // namespace

void bind_fuse(nb::module_& module) {
  using namespace nb::literals;
  module.def("call_fused", call_fused, "function"_a, "name"_a, "args"_a, "kwargs"_a,
             "out"_a.none());
  module.def("record", record, "function"_a, "name"_a, "args"_a, "kwargs"_a,
             "adapter"_a = nb::none());
  bind_recorded(module);
}

}  // namespace lastbit::python
