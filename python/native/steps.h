// The steps of a recording that are no elementwise operation: views, sums and gradients.
// python/lastbit/_core.pyi documents them.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "arrays.h"
#include "labels.h"
#include "random.h"
#include "reductions.h"
#include "trace.h"

namespace lastbit::python::steps {

// record(trace, the Expr of x) as a step of the current Trace.
template <class Record>
auto step_on(const char* function, nb::handle x, const Record& record) {
  const Site site{function, "x"};
  Trace& trace = Trace::require(site);
  return trace.step([&] {
    if (!is_number(x)) trace.check_library({&x, 1});
    return record(trace, trace.expr(x, site));
  });
}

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

// Each value has the labels of its model.
inline nb::list stand_ins(Trace& trace, const std::vector<Expr>& values, nb::handle models) {
  nb::list list;
  auto value = values.begin();
  for (const nb::handle model : models)
    list.append(trace.stand_in(*value++, labels_like(trace, model, {"fuse", "a result"})));
  return list;
}

// The values as plain terms of a sum. Each meets its factor, if any, which must have its labels.
inline nb::object as_terms(const char* function, nb::handle values, nb::handle factors) {
  if (std::ranges::none_of(to_objects(values), has_labels)) return nb::borrow(values);
  return ask_labels("as_terms", nb::make_tuple(function, values, factors));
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
  const Site site{function, "out"};
  return Trace::require(site).assign(site, target, x, false);
}

inline nb::object slice(nb::handle x, const nb::tuple& indices) {
  Trace& trace = Trace::require({"indexing", "x"});
  std::vector<Index> entries;
  for (const nb::handle index : indices) entries.push_back(to_index(index));
  return trace.view(x, StandIn::Form::view, indices, [&](Expr whole) {
    trace.segment.elementwise = false;
    return trace.segment.recording->slice(whole, entries);
  });
}

// x[index]. An element of a NumPy array is a scalar, which shares no memory with it.
inline nb::object subscript(nb::handle x, const nb::tuple& indices) {
  nb::object part = slice(x, indices);
  const auto is_ellipsis = [](nb::handle index) { return index.is(Py_Ellipsis); };
  if (as_stand_in(part)->array || std::any_of(indices.begin(), indices.end(), is_ellipsis))
    return part;
  Trace& trace = Trace::require({"indexing", "x"});
  const Expr element = as_stand_in(part)->expr;
  if (!trace.gives_scalar(element)) return part;
  return trace.result(trace.segment.recording->cast(element, element.dtype), {});
}

inline nb::object transpose(nb::handle x, nb::handle axes) {
  return step_on("transpose", x, [&](Trace& trace, Expr value) {
    trace.segment.elementwise = false;
    return trace.stand_in(value.recording->transpose(value, to_dims(axes)));
  });
}

// PyTorch's shares memory with x. A constant cannot, so `watch` makes the engine refuse writes.
inline nb::object detach(nb::handle x) {
  return Trace::require({"detach", "x"}).view(x, StandIn::Form::detach, {}, [](Expr whole) {
    return whole.recording->watch(whole.recording->stop_gradient(whole));
  });
}

inline nb::object reduce(const nb::str& name, nb::handle x, nb::handle axes, bool keepdims,
                         nb::handle dtype, double correction) {
  const char* const function = name.c_str();
  if (has_labels(x)) {
    if (std::string_view(function) != "sum")
      throw Break(Site{function, "x"} + "has labels or a mask; use its own method");
    return ask_labels("library_sum", nb::make_tuple(x, axes, keepdims, dtype));
  }
  const ReduceOptions options = reduce_options(function, axes, keepdims, dtype, correction);
  return step_on(function, x, [&](Trace& trace, Expr terms) {
    trace.segment.elementwise = false;
    return trace.result(terms.recording->reduce(function, terms, options), {});
  });
}

inline nb::object broadcast(nb::handle x, nb::handle shape) {
  return step_on("broadcast", x, [&](Trace& trace, Expr value) {
    return trace.stand_in(value.recording->broadcast(value, to_dims(shape)));
  });
}

inline nb::object index(nb::handle shape, nb::handle strides, u64 offset) {
  Trace& trace = Trace::require({"index", "shape"});
  return trace.stand_in(trace.segment.recording->index(to_dims(shape), to_dims(strides), offset));
}

inline nb::object draw(const std::string& function, nb::handle x, nb::handle p, nb::handle seed,
                       bool is_fresh, u64 sequence, u64 offset, nb::handle dtype,
                       nb::handle strides) {
  return step_on(function.c_str(), x, [&](Trace& trace, Expr like) {
    const Term chance = trace.term(p, {function, "p"});
    Random random{.sequence = sequence, .offset = offset, .is_fresh = is_fresh};
    if (!seed.is_none()) random.seed = trace.term(seed, {function, "seed"});
    if (!dtype.is_none()) random.dtype = to_dtype(dtype, {function, "dtype"});
    if (!strides.is_none()) random.strides = to_dims(strides);
    return trace.stand_in(
        like.recording->draw(function, distribution_of(function), like, chance, random));
  });
}

inline void require_seeds(const char* function, nb::handle since) {
  step_on(function, since,
          [&](Trace&, Expr value) { value.recording->require_seeds(function, value); });
}

inline nb::object stop_gradient(nb::handle x) {
  return step_on("stop_gradient", x, [&](Trace& trace, Expr value) {
    return trace.stand_in(value.recording->stop_gradient(value));
  });
}

inline nb::tuple watch(const char* function, nb::handle x) {
  const Site site{function, "the argument to differentiate by"};
  Trace& trace = Trace::require(site);
  trace.make_room_to_differentiate();
  return trace.step([&] {
    const Expr watched = trace.segment.recording->watch(trace.term(x, site));
    const nb::object labels = labels_of(trace, x, site);
    const nb::object kept = trace.stand_in(watched, labels);
    trace.watch(*as_stand_in(kept));
    const nb::object used = trace.stand_in(watched, labels);
    as_stand_in(used)->is_shared = labels.is_valid();  // with the caller's object
    return nb::make_tuple(used, kept);
  });
}

inline nb::list vjp(const char* function, nb::handle outputs, nb::handle cotangents,
                    nb::handle watched) {
  const Site site{function, "a result"};
  Trace& trace = Trace::require(site);
  const std::vector<Expr> results = exprs(trace, as_terms(function, outputs, cotangents), site);
  const std::vector<Expr> arguments = exprs(trace, watched, site);
  for (const Expr result : results) {
    for (const Expr argument : arguments) {
      if (argument.shape() != result.shape()) trace.segment.elementwise = false;
    }
  }
  const std::vector<Term> weights =
      terms(trace, as_terms(function, cotangents, nb::none()), {function, "a cotangent"});
  return stand_ins(trace, trace.segment.recording->vjp(results, weights, arguments), watched);
}

inline nb::list jvp(nb::handle outputs, nb::handle watched, nb::handle tangents) {
  const Site site{"jvp", "a result"};
  Trace& trace = Trace::require(site);
  const std::vector<Expr> results = exprs(trace, outputs, site);
  const std::vector<Term> directions =
      terms(trace, as_terms("jvp", tangents, watched), {"jvp", "a tangent"});
  const std::vector<Expr> arguments = exprs(trace, watched, site);
  return stand_ins(trace, trace.segment.recording->jvp(results, arguments, directions), outputs);
}

inline nb::object derivative(nb::handle output, nb::handle watched) {
  const Site site{"derivative", "the result"};
  Trace& trace = Trace::require(site);
  const Expr result = trace.expr(output, site);
  const Expr slope = trace.segment.recording->derivative(result, trace.expr(watched, site));
  return trace.stand_in(slope, labels_like(trace, output, site));
}

inline void bind(nb::module_& module) {
  using namespace nb::literals;
  const auto x = "x"_a.none();
  module.def("assign", assign);
  module.def("slice", slice);
  module.def("subscript", subscript);
  module.def("transpose", transpose);
  module.def("detach", detach);
  module.def("reduce", reduce, "function"_a, x, "axes"_a.none(), "keepdims"_a, "dtype"_a.none(),
             "correction"_a);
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
