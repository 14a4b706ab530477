#include "fuse.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "caller.h"
#include "trace.h"

namespace lastbit::python {
namespace {

using Objects = std::vector<nb::object>;

// A finished Recording, with what adapters ask about it.
struct Recorded {
  std::unique_ptr<Recording> recording;
  std::string name;
  int input_count = 0;
  int result_count = 0;
  bool elementwise = true;
  bool has_numpy_scalars = false;
};

nb::list to_list(std::span<const nb::object> objects) {
  nb::list list;
  for (const nb::object& object : objects) list.append(object);
  return list;
}

Objects to_objects(nb::handle sequence) {
  Objects objects;
  for (const nb::handle item : sequence) objects.push_back(nb::borrow(item));
  return objects;
}

// Nested tuples, lists and dicts, with `replace(leaf)` for everything else.
template <class Replace>
nb::object map_leaves(nb::handle tree, const Replace& replace, int depth = 0) {
  constexpr int kMaxDepth = 64;
  PyObject* node = tree.ptr();
  const bool is_named = PyTuple_Check(node) && !PyTuple_CheckExact(node);
  const bool is_sequence = PyList_CheckExact(node) || PyTuple_CheckExact(node) ||
                           (is_named && nb::hasattr(tree, "_make"));
  if (!is_sequence && !PyDict_CheckExact(node)) return replace(tree);
  if (depth == kMaxDepth) throw ValueError("fuse: the results are nested too deeply");
  if (!is_sequence) {
    nb::dict mapped;
    for (const auto [key, value] : nb::borrow<nb::dict>(tree)) {
      mapped[key] = map_leaves(value, replace, depth + 1);
    }
    return mapped;
  }
  nb::list mapped;
  for (const nb::handle item : tree) mapped.append(map_leaves(item, replace, depth + 1));
  if (is_named) return invoke(tree.attr("_make"), mapped);
  return PyList_CheckExact(node) ? mapped : checked(PyList_AsTuple(mapped.ptr()));
}

Objects leaves_of(nb::handle tree) {
  Objects leaves;
  map_leaves(tree, [&](nb::handle leaf) { return leaves.emplace_back(nb::borrow(leaf)); });
  return leaves;
}

nb::object with_leaves(nb::handle tree, const Objects& leaves) {
  auto next = leaves.begin();
  return map_leaves(tree, [&](nb::handle) { return *next++; });
}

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

// An entry per leaf of the result, None where no output is given.
Objects outs_for(std::string_view name, nb::handle out, std::size_t count) {
  if (out.is_none()) return {count, nb::none()};
  Objects outs = leaves_of(out);
  if (outs.size() != count) {
    throw ValueError(Site{name, "out"} + "has " + std::to_string(outs.size()) + " entries for " +
                     std::to_string(count) + " results");
  }
  return outs;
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

void add_inputs(Caller& caller, const Recorded& recorded, const Objects& inputs,
                std::vector<View>& views) {
  if (std::ssize(inputs) != recorded.input_count) {
    throw ValueError(recorded.name + ": was recorded on " + std::to_string(recorded.input_count) +
                     " arrays, not " + std::to_string(inputs.size()));
  }
  for (const nb::object& input : inputs) {
    caller.add(input, views.emplace_back(), {recorded.name, "an argument"});
  }
}

// `as_object` gives the Python object of `recorded`, should an adapter take over.
template <class AsObject>
Objects run(const Recorded& recorded, const Objects& inputs, const Objects& outs,
            const AsObject& as_object) {
  Objects results(outs.size());
  Caller caller(results);
  if (recorded.has_numpy_scalars && inputs.empty()) caller.prefer_numpy_scalars();
  std::vector<View> views;
  std::vector<const View*> out_views(outs.size());
  std::vector<nb::handle> written;
  views.reserve(inputs.size() + outs.size());
  add_inputs(caller, recorded, inputs, views);
  for (std::size_t k = 0; k < outs.size(); ++k) {
    if (outs[k].is_none()) continue;
    if (as_stand_in(outs[k]) != nullptr) Trace::require({recorded.name, "out"});
    caller.add(outs[k], views.emplace_back(), {recorded.name, "out"});
    out_views[k] = &views.back();
    written.push_back(outs[k]);
  }
  if (!caller.settle()) {
    const nb::object take_over = caller.adapter().self.attr("take_over");
    results = to_objects(invoke(take_over, as_object(), to_list(inputs), to_list(outs)));
    if (results.size() != outs.size()) throw TypeError("an adapter gave too few or many results");
    return results;
  }

  for (int slot = 0; caller.adapter().written && slot < recorded.input_count; ++slot) {
    if (recorded.recording->writes(slot)) written.push_back(inputs[slot]);
  }
  caller.write(written,
               [&] { recorded.recording->run({views.data(), inputs.size()}, out_views, caller); });
  for (int k = 0; k < recorded.result_count; ++k) {
    results[k] = outs[k].is_none() ? caller.take_result(k) : outs[k];
  }
  return results;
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
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (given[k].is_none() && as_stand_in(leaves[k]) == nullptr) continue;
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

nb::list replay(const Recorded& recorded, nb::handle inputs) {
  const Site site{recorded.name, "an argument"};
  Trace& trace = Trace::require(site);
  std::vector<Expr> values;
  for (const nb::handle input : inputs) values.push_back(trace.expr(input, site));
  trace.elementwise = trace.elementwise && recorded.elementwise;
  nb::list results;
  for (const Expr result : recorded.recording->replay(*trace.recording, values)) {
    results.append(trace.stand_in(result));
  }
  return results;
}

nb::list run_recorded(nb::handle self, nb::handle inputs, nb::handle out) {
  const auto& recorded = nb::cast<const Recorded&>(self);
  const Objects outs = outs_for(recorded.name, out, recorded.result_count);
  return to_list(run(recorded, to_objects(inputs), outs, [&] { return self; }));
}

// Adapters need not agree to run on these arrays: only their layout is read.
template <std::string (Recording::*kPrint)(std::span<const View>) const>
std::string print(const Recorded& recorded, nb::handle inputs) {
  const Objects arrays = to_objects(inputs);
  const std::vector<ArrayType> types = recorded.recording->input_types();
  if (arrays.size() != types.size()) throw ValueError(recorded.name + ": wrong number of arrays");
  std::vector<View> views(arrays.size());
  Objects kept;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (!read_array(arrays[k], require_adapter(arrays[k], {recorded.name, "an argument"}), views[k],
                    kept)) {
      throw TypeError(recorded.name + ": printing needs plain arrays, not " + kind_of(arrays[k]));
    }
  }
  return (*recorded.recording.*kPrint)(views);
}

nb::list to_list(const std::vector<ArrayType>& types) {
  nb::list list;
  for (const ArrayType& type : types) {
    list.append(nb::make_tuple(to_str(type.dtype), to_tuple(type.shape)));
  }
  return list;
}

nb::list written_slots(const Recorded& recorded) {
  nb::list slots;
  for (int slot = 0; slot < recorded.input_count; ++slot) {
    if (recorded.recording->writes(slot)) slots.append(slot);
  }
  return slots;
}

nb::bytes serialise(const Recorded& recorded) {
  const std::string bytes = recorded.recording->serialise();
  return nb::bytes(bytes.data(), bytes.size());
}

Recorded adopt(std::unique_ptr<Recording> recording, const std::string& name, bool elementwise) {
  const int input_count = static_cast<int>(recording->input_types().size());
  const int result_count = static_cast<int>(recording->result_types().size());
  return {std::move(recording), name, input_count, result_count, elementwise};
}

Recorded deserialise(const nb::bytes& bytes, const std::string& name, bool elementwise) {
  return adopt(Recording::deserialise({bytes.c_str(), bytes.size()}), name, elementwise);
}

Recorded without_writes(const Recorded& self) {
  return adopt(self.recording->without_writes(), self.name, self.elementwise);
}

Recorded part(const Recorded& self, nb::handle whole, nb::handle shape, nb::handle corner) {
  return adopt(self.recording->part(to_dims(whole), to_dims(shape), to_dims(corner)), self.name,
               self.elementwise);
}

Recorded batched(const Recorded& self, i64 count) {
  return adopt(self.recording->batched(count), self.name, self.elementwise);
}

nb::tuple stages(const Recorded& self) {
  constexpr std::array kActions = {"compute", "sum", "view", "embed"};
  Stages all = self.recording->stages();
  nb::list list;
  for (Stage& stage : all.stages) {
    nb::list window;
    for (const Dims& part : stage.window) window.append(to_tuple(part));
    const nb::object how =
        stage.steps ? nb::cast(adopt(std::move(stage.steps), self.name, true)) : window;
    list.append(nb::make_tuple(kActions[static_cast<int>(stage.action)], stage.operands,
                               to_str(stage.type.dtype), to_tuple(stage.type.shape), how));
  }
  return nb::make_tuple(list, all.results);
}

nb::list weak_results(const Recorded& self) {
  nb::list flags;
  for (const ArrayType& type : self.recording->result_types()) flags.append(type.weak);
  return flags;
}

}  // namespace

void bind_fuse(nb::module_& module) {
  using namespace nb::literals;
  module.def("call_fused", call_fused, "function"_a, "name"_a, "args"_a, "kwargs"_a,
             "out"_a.none());
  module.def("record", record, "function"_a, "name"_a, "args"_a, "kwargs"_a,
             "adapter"_a = nb::none());
  nb::class_<Recorded>(module, "Recording")
      .def_ro("name", &Recorded::name)
      .def_ro("elementwise", &Recorded::elementwise)
      .def_prop_ro("has_draws", [](const Recorded& self) { return self.recording->has_draws(); })
      .def_prop_ro("holds_fresh_seed",
                   [](const Recorded& self) { return self.recording->holds_fresh_seed(); })
      .def_prop_ro("written", written_slots)
      .def_prop_ro("input_types",
                   [](const Recorded& self) { return to_list(self.recording->input_types()); })
      .def_prop_ro("result_types",
                   [](const Recorded& self) { return to_list(self.recording->result_types()); })
      .def_prop_ro("weak_results", weak_results)
      .def("run", run_recorded, "inputs"_a, "outs"_a = nb::none())
      .def("replay", replay)
      .def("without_writes", without_writes)
      .def("part", part)
      .def("batched", batched)
      .def("stages", stages)
      .def("program", print<&Recording::describe>)
      .def("cuda_source", print<&Recording::cuda_source>)
      .def("serialise", serialise)
      .def_static("deserialise", deserialise, "data"_a, "name"_a = "fuse", "elementwise"_a = false)
      .def("__getstate__",
           [](const Recorded& self) {
             return nb::make_tuple(serialise(self), self.name, self.elementwise);
           })
      .def("__setstate__", [](Recorded& self, const nb::tuple& state) {
        new (&self)
            Recorded(deserialise(nb::cast<nb::bytes>(state[0]), nb::cast<std::string>(state[1]),
                                 nb::cast<bool>(state[2])));
      });
}

}  // namespace lastbit::python
