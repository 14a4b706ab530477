// The steps of a recording that are no elementwise operation: views, sums and gradients.
// python/lastbit/_core.pyi documents them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "arrays.h"
#include "random.h"
#include "trace.h"

namespace lastbit::python::steps {

// An array or stand-in given to `function`, in the current Trace.
struct Subject {
  Subject(const char* function, nb::handle x)
      : site{function, "x"}, trace(Trace::require(site)), value(trace.expr(x, site)) {}

  Site site;
  Trace& trace;
  Expr value;
};

inline std::vector<Expr> exprs(Trace& trace, nb::handle objects, Site site) {
  std::vector<Expr> values;
  for (const nb::handle object : objects) values.push_back(trace.expr(object, site));
  return values;
}

inline std::vector<Term> terms(Trace& trace, nb::handle objects, Site site) {
  std::vector<Term> values;
  for (const nb::handle object : objects) values.push_back(trace.term(object, site));
  return values;
}

inline nb::list stand_ins(const Trace& trace, const std::vector<Expr>& values) {
  nb::list list;
  for (const Expr value : values) list.append(trace.stand_in(value));
  return list;
}

inline std::optional<i64> position(nb::handle index) {
  if (index.is_none()) return {};
  const Py_ssize_t value = PyNumber_AsSsize_t(index.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

inline Index to_index(nb::handle index) {
  if (index.is_none()) return NewAxis{};
  if (index.is(Py_Ellipsis)) return Ellipsis{};
  if (PySlice_Check(index.ptr())) {
    const auto* slice = reinterpret_cast<PySliceObject*>(index.ptr());
    return Slice{position(slice->start), position(slice->stop), position(slice->step).value_or(1)};
  }
  if (PyBool_Check(index.ptr()) || !(PyLong_Check(index.ptr()) || is_numpy_scalar(index))) {
    throw TypeError("fuse: indexing takes integers, slices, None and ..., not " + kind_of(index) +
                    "; to choose by a mask, use where");
  }
  return position(index).value_or(0);
}

inline nb::object assign(const char* function, nb::handle target, nb::handle x) {
  const Subject subject(function, x);
  return subject.trace.assign({function, "out"}, target, subject.value, false);
}

inline nb::object slice(nb::handle x, const nb::tuple& indices) {
  const Subject subject("indexing", x);
  std::vector<Index> entries;
  for (const nb::handle index : indices) entries.push_back(to_index(index));
  subject.trace.elementwise = false;
  return subject.trace.stand_in(subject.trace.recording->slice(subject.value, entries));
}

// x[index]. An element of a NumPy array is a scalar, which shares no memory with it.
inline nb::object subscript(nb::handle x, const nb::tuple& indices) {
  nb::object part = slice(x, indices);
  const Subject subject("indexing", part);
  const auto is_ellipsis = [](nb::handle index) { return index.is(Py_Ellipsis); };
  if (!subject.trace.gives_scalar(subject.value) ||
      std::any_of(indices.begin(), indices.end(), is_ellipsis)) {
    return part;
  }
  return subject.trace.result(subject.trace.recording->cast(subject.value, subject.value.dtype),
                              {});
}

inline nb::object transpose(nb::handle x, nb::handle axes) {
  const Subject subject("transpose", x);
  subject.trace.elementwise = false;
  return subject.trace.stand_in(subject.trace.recording->transpose(subject.value, to_dims(axes)));
}

inline nb::object sum(nb::handle x, nb::handle axes, bool keepdims, nb::handle dtype) {
  const Subject subject("sum", x);
  subject.trace.elementwise = false;
  const Expr total = subject.trace.recording->sum(
      subject.value, axes.is_none() ? std::nullopt : std::optional(to_dims(axes)), keepdims,
      dtype.is_none() ? std::nullopt : std::optional(to_dtype(dtype, {"sum", "dtype"})));
  return subject.trace.result(total, {});
}

inline nb::object broadcast(nb::handle x, nb::handle shape) {
  const Subject subject("broadcast", x);
  return subject.trace.stand_in(subject.trace.recording->broadcast(subject.value, to_dims(shape)));
}

inline nb::object index(nb::handle shape, nb::handle strides, u64 offset) {
  Trace& trace = Trace::require({"index", "shape"});
  return trace.stand_in(trace.recording->index(to_dims(shape), to_dims(strides), offset));
}

inline nb::object draw(const std::string& function, nb::handle x, nb::handle p, nb::handle seed,
                       bool is_fresh, u64 sequence, u64 offset, nb::handle dtype,
                       nb::handle strides) {
  Trace& trace = Trace::require({function, "x"});
  const Term chance = trace.term(p, {function, "p"});
  const Expr like = trace.expr(x, {function, "x"});
  Random random{.sequence = sequence, .offset = offset, .is_fresh = is_fresh};
  if (!seed.is_none()) random.seed = trace.term(seed, {function, "seed"});
  if (!dtype.is_none()) random.dtype = to_dtype(dtype, {function, "dtype"});
  if (!strides.is_none()) random.strides = to_dims(strides);
  return trace.stand_in(
      trace.recording->draw(function, distribution_of(function), like, chance, random));
}

inline void require_seeds(const char* function, nb::handle since) {
  const Subject subject(function, since);
  subject.trace.recording->require_seeds(function, subject.value);
}

inline nb::object stop_gradient(nb::handle x) {
  const Subject subject("stop_gradient", x);
  return subject.trace.stand_in(subject.trace.recording->stop_gradient(subject.value));
}

inline nb::tuple watch(const char* function, nb::handle x) {
  const Site site{function, "the argument to differentiate by"};
  Trace& trace = Trace::require(site);
  const Expr watched = trace.recording->watch(trace.term(x, site));
  return nb::make_tuple(trace.stand_in(watched), trace.stand_in(watched));
}

inline nb::list vjp(const char* function, nb::handle outputs, nb::handle cotangents,
                    nb::handle watched) {
  const Site site{function, "a result"};
  Trace& trace = Trace::require(site);
  if (trace.realigned) throw ValueError(std::string(function) + ": the arguments' labels differ");
  const std::vector<Expr> results = exprs(trace, outputs, site);
  const std::vector<Expr> arguments = exprs(trace, watched, site);
  for (const Expr result : results) {
    for (const Expr argument : arguments) {
      if (argument.shape() != result.shape()) trace.elementwise = false;
    }
  }
  const std::vector<Term> weights = terms(trace, cotangents, {function, "a cotangent"});
  return stand_ins(trace, trace.recording->vjp(results, weights, arguments));
}

inline nb::list jvp(nb::handle outputs, nb::handle watched, nb::handle tangents) {
  const Site site{"jvp", "a result"};
  Trace& trace = Trace::require(site);
  const std::vector<Expr> results = exprs(trace, outputs, site);
  const std::vector<Term> directions = terms(trace, tangents, {"jvp", "a tangent"});
  return stand_ins(trace, trace.recording->jvp(results, exprs(trace, watched, site), directions));
}

inline nb::object derivative(nb::handle output, nb::handle watched) {
  const Site site{"derivative", "the result"};
  Trace& trace = Trace::require(site);
  const Expr result = trace.expr(output, site);
  return trace.stand_in(trace.recording->derivative(result, trace.expr(watched, site)));
}

inline void bind(nb::module_& module) {
  using namespace nb::literals;
  const auto x = "x"_a.none();
  module.def("is_recording", [] { return Trace::current() != nullptr; });
  module.def("current_adapter", [] { return Trace::require({"dtype", "x"}).adapter->self; });
  module.def("current_inputs", [] {
    nb::list inputs;
    for (const nb::object& input : Trace::require({"device", "x"}).inputs) inputs.append(input);
    return inputs;
  });
  module.def("shape_of",
             [](nb::handle of) { return to_tuple(Subject("shape", of).value.shape()); });
  module.def("dtype_of", [](nb::handle of) { return to_str(Subject("dtype", of).value.dtype); });
  module.def("is_immutable",
             [](nb::handle of) { return Subject("an in-place step", of).trace.is_immutable(of); });
  module.def("assign", assign);
  module.def("slice", slice);
  module.def("subscript", subscript);
  module.def("transpose", transpose);
  module.def("sum", sum, x, "axes"_a.none(), "keepdims"_a, "dtype"_a.none());
  module.def("broadcast", broadcast);
  module.def("index", index);
  module.def("draw", draw, "function"_a, x, "p"_a.none(), "seed"_a.none(), "is_fresh"_a,
             "sequence"_a, "offset"_a, "dtype"_a.none(), "strides"_a.none());
  module.def("require_seeds", require_seeds);
  module.def("stop_gradient", stop_gradient, x);
  module.def("watch", watch, "function"_a, x);
  module.def("vjp", vjp);
  module.def("jvp", jvp);
  module.def("derivative", derivative, "output"_a.none(), "watched"_a);
}

}  // namespace lastbit::python::steps
