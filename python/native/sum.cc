#include "sum.h"

#include "caller.h"
#include "lastbit/fuse.h"
#include "trace.h"

namespace lastbit::python {
namespace {

nb::object single_sum(nb::handle x, nb::handle axes, bool keepdims, nb::handle dtype) {
  if (Trace::current() != nullptr || !is_array(x)) return nb::none();
  nb::object result;
  Caller caller({&result, 1});
  View terms;
  caller.add(x, terms, {"sum", "x"});
  if (!caller.settle()) return nb::none();
  SumOptions options;
  options.keepdims = keepdims;
  if (!axes.is_none()) options.axes = to_dims(axes);
  if (!dtype.is_none()) options.dtype = to_dtype(dtype, {"sum", "dtype"});
  sum(terms, options, caller);
  return caller.take_result(0);
}

}  // namespace

void bind_sum(nb::module_& module) {
  using namespace nb::literals;
  module.def("single_sum", single_sum, "x"_a.none(), "axes"_a.none(), "keepdims"_a,
             "dtype"_a.none());
}

}  // namespace lastbit::python
