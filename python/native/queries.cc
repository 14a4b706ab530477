#include "queries.h"

#include "trace.h"

namespace lastbit::python {
namespace {

bool only_records(const StandIn& x) {
  return x.trace != nullptr && x.trace->mode == Trace::Mode::record;
}

Expr expr_of(nb::handle x, Site site) {
  Trace& trace = Trace::require(site);
  if (const StandIn* const fields = as_stand_in(x); trace.owns(x) && !fields->array)
    return trace.expr(x, site);
  return trace.step([&] { return trace.expr(x, site); });
}

// For what a write that has yet to run cannot change, such as the shape.
nb::object known_array(nb::handle object) {
  const StandIn* const x = as_stand_in(object);
  if (x == nullptr) return nb::borrow(object);
  return x->array && !only_records(*x) ? x->array : nb::none();
}

nb::object type_of(nb::handle object) {
  StandIn& x = *as_stand_in(object);
  if (only_records(x)) return nb::none();
  if (x.root().array) return nb::borrow(x.root().array.type());
  if (x.labels) return x.labels.attr("kind");
  const Trace& trace = Trace::require({"type", "x"});
  if (!x.is_scalar) return nb::borrow(trace.segment.kind);
  return trace.segment.adapter->dtype(x.expr.dtype).attr("type");
}

nb::handle adapter_for(nb::handle object) {
  StandIn* const x = as_stand_in(object);
  const nb::handle array = x == nullptr       ? object
                           : only_records(*x) ? nb::handle()
                                              : nb::handle(x->root().array);
  const Adapter* const adapter = array ? adapter_of(array) : nullptr;
  return (adapter != nullptr ? adapter : Trace::require({"dtype", "x"}).segment.adapter)->self;
}

// Whether the function could look that array up as a key, which its stand-in would not find.
bool is_captured(nb::handle object) {
  const StandIn& x = *as_stand_in(object);
  if (x.trace == nullptr || !x.array || only_records(x)) return false;
  x.trace->captures.explore(Captures::kFar);
  return x.trace->captures.is_key(x.array);
}

}  // namespace

void bind_queries(nb::module_& module) {
  module.def("is_recording", [] { return Trace::current() != nullptr; });
  module.def("current_adapter",
             [] { return Trace::require({"dtype", "x"}).segment.adapter->self; });
  module.def("current_inputs",
             [] { return to_list(Trace::require({"device", "x"}).segment.inputs); });
  module.def("shape_of", [](nb::handle x) { return to_tuple(expr_of(x, {"shape", "x"}).shape()); });
  module.def("dtype_of", [](nb::handle x) { return to_str(expr_of(x, {"dtype", "x"}).dtype); });
  module.def("is_immutable", [](nb::handle x) {
    return Trace::require({"an in-place step", "x"}).is_immutable(x);
  });
  module.def("is_users", is_users);
  module.def("takes_stand_in", takes_stand_in, nb::arg("x").none());
  module.def("known_array", known_array);
  module.def("root_array", [](nb::handle object) {
    StandIn* const x = as_stand_in(object);
    return known_array(x != nullptr ? x->root().object() : object);
  });
  module.def("type_of", type_of);
  module.def("adapter_for", adapter_for);
  module.def("is_captured_key", is_captured);
  module.def(
      "stand_in_for",
      [](nb::handle array) {
        Trace* const trace = Trace::current();
        return trace != nullptr && takes_stand_in(array) ? trace->stand_in_for(array, false)
                                                         : nb::borrow(array);
      },
      nb::arg("array").none());
}

}  // namespace lastbit::python
