#include "labels.h"

#include <nanobind/stl/string_view.h>

#include "breaks.h"

namespace lastbit::python {
namespace {

nb::tuple split_operand(const char* function, nb::handle x) {
  if (!has_labels(x)) return nb::make_tuple(x, nb::none());
  const Site site{function, "an argument"};
  Trace& trace = Trace::require(site);
  return trace.step([&] {
    const nb::object values = trace.stand_in(trace.expr(x, site));
    return nb::make_tuple(values, labels_of(trace, x, site));
  });
}

nb::object with_labels(nb::handle values, nb::handle labels) {
  if (labels.is_none()) return nb::borrow(values);
  const Site site{"fuse", "a result"};
  Trace& trace = Trace::require(site);
  return trace.step([&] { return trace.stand_in(trace.expr(values, site), nb::borrow(labels)); });
}

nb::object snapshot(nb::handle array) {
  Trace& trace = Trace::require({"fuse", "a mask"});
  const Extent extent = Extent::of(array, numpy_adapter());
  return trace.step([&] {
    for (const nb::object& written : trace.segment.written()) {
      if (extent.meets(Extent::of(written, *adapter_of(written))))
        throw Restart("fuse: a mask is read after a write to it");
    }
    return trace.stand_in_for(copy_of_ndarray(array), false);
  });
}

// `x += y` while a gradient allows no break. A value that no array holds yet can simply be
// replaced.
nb::object update(const Trace& trace, const Site& site, nb::handle target, nb::handle result) {
  StandIn* const x = trace.owns(target) ? as_stand_in(target) : nullptr;
  StandIn& after = *as_stand_in(result);
  if (x == nullptr || x->array || x->is_shared || !x->labels || x->expr.dtype != after.expr.dtype ||
      x->expr.shape() != after.expr.shape()) {
    throw Break(site + "cannot take a result with labels or a mask here");
  }
  x->expr = after.expr;
  x->labels = invoke(x->labels.attr("updated"), after.labels);
  x->link.move_before(after.link);  // since stand-ins in its labels must get their arrays first
  return nb::borrow(target);
}

}  // namespace

bool has_labels(nb::handle x) {
  if (const StandIn* const fields = as_stand_in(x)) {
    if (!fields->array || fields->segment != 0) return fields->labels.is_valid();
    x = fields->array;
  }
  if (is_ndarray(x) || is_number(x)) return false;
  const Adapter* const library = adapter_of(x);
  return library != nullptr && library->has_labels;
}

nb::tuple split(nb::handle array, const Adapter& adapter, const Site& site) {
  const nb::object parts = invoke(adapter.self.attr("split"), array);
  if (parts.is_none()) {
    throw Break(site + "is a " + kind_of(array) +
                " whose class, dtypes or missing values a stand-in cannot carry");
  }
  return nb::borrow<nb::tuple>(parts);
}

nb::object labels_of(const Trace& trace, nb::handle x, const Site& site) {
  if (trace.owns(x)) return as_stand_in(x)->labels;
  if (!has_labels(x)) return {};
  const nb::handle array = as_stand_in(x) != nullptr ? nb::handle(as_stand_in(x)->array) : x;
  return split(array, *adapter_of(array), site)[1];
}

nb::object labels_like(const Trace& trace, nb::handle x, const Site& site) {
  const nb::object labels = labels_of(trace, x, site);
  return labels ? invoke(labels.attr("like"), site.function, nb::none()) : labels;
}

nb::object ask_labels(const char* function, nb::handle arguments) {
  static const nb::object* instance = nullptr;
  const nb::object& module = lazily(
      instance, [] { return new nb::object(nb::module_::import_("lastbit._adapters._labels")); });
  const nb::object asked = module.attr(function);
  try {
    return checked(
        outlasting_exit([&] { return PyObject_CallObject(asked.ptr(), arguments.ptr()); }));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    throw Break(nb::str(error.value()).c_str());
  }
}

nb::object record_labelled(const Trace& trace, std::string_view name,
                           std::span<const nb::handle> arguments, nb::handle out) {
  if (out && !(trace.is_differentiating() && out.is(arguments[0])))
    throw Break(Site{name, "out"} + "cannot take a result with labels or a mask here");
  const nb::handle source = trace.source ? trace.source : Py_Ellipsis;
  const nb::object result = ask_labels(
      "record", nb::make_tuple(name, trace.by_library ? source : nb::none(), tuple_of(arguments)));
  return out ? update(trace, {name, "out"}, out, result) : result;
}

void bind_labels(nb::module_& module) {
  module.def("has_labels", has_labels, nb::arg("x").none());
  module.def("split", split_operand, nb::arg("function"), nb::arg("x").none());
  module.def("with_labels", with_labels, nb::arg("values"), nb::arg("labels").none());
  module.def("snapshot", snapshot);
  module.def("is_differentiating",
             [] { return Trace::current() != nullptr && Trace::current()->is_differentiating(); });
}

}  // namespace lastbit::python
