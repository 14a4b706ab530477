#include "recorded.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <memory_resource>
#include <utility>
#include <vector>

#include "caller.h"
#include "exposed.h"
#include "signals.h"
#include "trace.h"

namespace lastbit::python {
namespace {

void add_inputs(Caller& caller, const Recorded& recorded, const Objects& inputs,
                std::pmr::vector<View>& views) {
  if (std::ssize(inputs) != recorded.input_count) {
    throw ValueError(recorded.name + ": was recorded on " + std::to_string(recorded.input_count) +
                     " arrays, not " + std::to_string(inputs.size()));
  }
  for (const nb::object& input : inputs) {
    caller.add(input, views.emplace_back(), {recorded.name, "an argument"});
  }
}

nb::list replay(const Recorded& recorded, nb::handle inputs) {
  const Site site{recorded.name, "an argument"};
  Trace& trace = Trace::require(site);
  std::vector<Expr> values;
  for (const nb::handle input : inputs) values.push_back(trace.expr(input, site));
  trace.segment.elementwise = trace.segment.elementwise && recorded.elementwise;
  nb::list results;
  for (const Expr result : recorded.recording->replay(*trace.segment.recording, values)) {
    results.append(trace.stand_in(result));
  }
  return results;
}

nb::list run_recorded(nb::handle self, nb::handle inputs, nb::handle out) {
  const auto& recorded = nb::cast<const Recorded&>(self);
  const Objects outs = outs_for(recorded.name, out, recorded.result_count);
  return to_list(run(recorded, to_objects(inputs), outs, [&] { return nb::borrow(self); }));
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

// Arrays that need not exist, each from a Memory of lastbit/_adapters/_base.py. An out may be None.
struct Layouts {
  Layouts(nb::handle given_inputs, nb::handle given_outs) : out_views(nb::len(given_outs)) {
    for (const nb::handle memory : given_inputs) read_memory(memory, inputs.emplace_back());
    for (View& view : out_views)
      outs.push_back(read_memory(given_outs[outs.size()], view) ? &view : nullptr);
  }

  std::vector<View> inputs, out_views;
  std::vector<const View*> outs;
};

nb::list result_strides(const Recorded& self, nb::handle inputs, nb::handle outs) {
  const Layouts layouts(inputs, outs);
  nb::list list;
  for (const Dims& strides : self.recording->result_strides(layouts.inputs, layouts.outs))
    list.append(to_tuple(strides));
  return list;
}

void precompile(const Recorded& self, nb::handle inputs, nb::handle outs) {
  struct Idle final : Library {
    using Library::Library;
    void* allocate(const View& /*layout*/, int /*result*/) override { return nullptr; }
    void* stream(Device /*device*/) override { return nullptr; }
  } library(kTorchPromotion);
  const Layouts layouts(inputs, outs);
  PyThreadState* thread = nullptr;
  without_gil(thread, [&] { self.recording->precompile(layouts.inputs, layouts.outs, library); });
}

nb::list described(const std::vector<ArrayType>& types) {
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
  constexpr std::array kActions = {"compute", "reduce",  "scan",   "view",
                                   "embed",   "reshape", "gather", "scatter"};
  Stages all = self.recording->stages();
  nb::list list;
  for (Stage& stage : all.stages) {
    nb::list window;
    for (const Dims& part : stage.window) window.append(to_tuple(part));
    const nb::object how =
        stage.steps ? nb::cast(adopt(std::move(stage.steps), self.name, true)) : window;
    const std::string_view combiner = operation(stage.combiner).name;
    list.append(nb::make_tuple(kActions[static_cast<int>(stage.action)], stage.operands,
                               to_str(stage.type.dtype), to_tuple(stage.type.shape), how,
                               nb::str(combiner.data(), combiner.size())));
  }
  return nb::make_tuple(list, all.results);
}

nb::list dependencies(const Recorded& self, const std::vector<int>& tracked) {
  nb::list groups;
  for (const Dependence& group : self.recording->dependencies(tracked))
    groups.append(nb::make_tuple(group.results, group.sources, group.reads));
  return groups;
}

nb::list weak_results(const Recorded& self) {
  nb::list flags;
  for (const ArrayType& type : self.recording->result_types()) flags.append(type.weak);
  return flags;
}

}  // namespace

Objects run(const Recorded& recorded, const Objects& inputs, const Objects& outs,
            const std::function<nb::object()>& as_object) {
  Objects results(outs.size());
  Caller caller(results);
  if (recorded.has_numpy_scalars && inputs.empty()) caller.prefer_numpy_scalars();
  std::array<std::byte, 12 * sizeof(View)> buffer;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  std::pmr::vector<View> views(&memory);
  std::pmr::vector<const View*> out_views(outs.size(), &memory);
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
  const bool is_plain = caller.settle();
  const bool needs_written = !is_plain || caller.adapter().written;
  for (int slot = 0; needs_written && slot < recorded.input_count; ++slot) {
    if (recorded.recording->writes(slot)) written.push_back(inputs[slot]);
  }
  if (!is_plain && (!written.empty() || outs.empty() || !caller.only_needs_backward())) {
    const HeldSignals held(!written.empty());
    const nb::object take_over = caller.adapter().self.attr("take_over");
    results = to_objects(invoke(take_over, as_object(), to_list(inputs), to_list(outs)));
    if (results.size() != outs.size()) throw TypeError("an adapter gave too few or many results");
    return results;
  }

  caller.write(written,
               [&] { recorded.recording->run({views.data(), inputs.size()}, out_views, caller); });
  for (int k = 0; k < recorded.result_count; ++k) {
    results[k] = outs[k].is_none() ? caller.take_result(k) : outs[k];
  }
  if (is_plain) return results;
  const Recording& recording = *recorded.recording;  // `as_object` may move it
  const std::vector<nb::handle> arguments(inputs.begin(), inputs.end());
  caller.adapter().pytorch->track(results, as_object(), recording, arguments);
  return results;
}

void bind_recorded(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Recorded>(module, "Recording")
      .def_ro("name", &Recorded::name)
      .def_ro("elementwise", &Recorded::elementwise)
      .def_prop_ro("has_draws", [](const Recorded& self) { return self.recording->has_draws(); })
      .def_prop_ro("holds_fresh_seed",
                   [](const Recorded& self) { return self.recording->holds_fresh_seed(); })
      .def_prop_ro("written", written_slots)
      .def_prop_ro("input_types",
                   [](const Recorded& self) { return described(self.recording->input_types()); })
      .def_prop_ro("result_types",
                   [](const Recorded& self) { return described(self.recording->result_types()); })
      .def_prop_ro("weak_results", weak_results)
      .def("run", run_recorded, "inputs"_a, "outs"_a = nb::none())
      .def("result_strides", result_strides)
      .def("precompile", precompile)
      .def("replay", replay)
      .def("without_writes", without_writes)
      .def("part", part)
      .def("batched", batched)
      .def("stages", stages)
      .def("dependencies", dependencies)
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
