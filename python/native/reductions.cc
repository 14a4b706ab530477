#include "reductions.h"

#include "caller.h"
#include "lastbit/reductions.h"
#include "trace.h"

namespace lastbit::python {
namespace {

nb::object single_reduction(const nb::str& name, nb::handle x, nb::handle axes, bool keepdims,
                            nb::handle dtype, double correction) {
  if (Trace::current() != nullptr || !is_array(x)) return nb::none();
  const std::string_view function = name.c_str();
  nb::object result;
  Caller caller({&result, 1});
  View terms;
  caller.add(x, terms, {function, "x"});
  if (!caller.settle()) return nb::none();
  reduce(function, terms, reduce_options(function, axes, keepdims, dtype, correction), caller);
  return caller.take_result(0);
}

}  // namespace

ReduceOptions reduce_options(std::string_view function, nb::handle axes, bool keepdims,
                             nb::handle dtype, double correction) {
  ReduceOptions options;
  options.keepdims = keepdims;
  options.correction = correction;
  if (!axes.is_none()) options.axes = to_dims(axes);
  if (!dtype.is_none()) options.dtype = to_dtype(dtype, {function, "dtype"});
  return options;
}

void bind_reductions(nb::module_& module) {
  using namespace nb::literals;
  module.def("single_reduction", single_reduction, "function"_a, "x"_a.none(), "axes"_a.none(),
             "keepdims"_a, "dtype"_a.none(), "correction"_a);
}

}  // namespace lastbit::python
