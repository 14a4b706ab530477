#include "shapes.h"

#include <algorithm>
#include <array>
#include <vector>

#include "labels.h"
#include "lastbit/shapes.h"
#include "trace.h"

namespace lastbit::python {
namespace {

using Form = StandIn::Form;

// record(the arrays' Exprs) as a step of the current Trace, which gives a new array.
template <class Record>
nb::object new_array(const char* function, std::span<const nb::handle> arrays,
                     const Record& record) {
  const Site site{function, "an argument"};
  Trace& trace = Trace::require(site);
  if (std::ranges::any_of(arrays, has_labels)) throw TypeError(site + "has labels or a mask");
  return trace.step([&] {
    trace.check_library(arrays);
    std::vector<Expr> values;
    for (const nb::handle x : arrays) values.push_back(trace.expr(x, site));
    // The step may take views of them. Under autograd, one of an input would bar a write to that.
    const Adapter& library = *trace.segment.adapter;
    for (Expr& value : values) {
      if (library.writes_by_copy && !library.is_immutable && value.recording->input_slot(value))
        value = astype(value, value.dtype);
    }
    trace.segment.elementwise = false;
    return trace.result(record(values), {});
  });
}

template <class Derive>
nb::object new_view(nb::handle x, Form form, nb::handle remake, const Derive& derive) {
  Trace& trace = Trace::require({"a view", "x"});
  if (!trace.owns(x)) throw TypeError("fuse: a view of a captured array is its library's to make");
  return trace.view(x, form, remake, [&](Expr whole) {
    trace.segment.elementwise = false;
    return derive(whole);
  });
}

// Whether a library gives a view or a copy depends on the strides. Where those are not known yet,
// the library decides at a break, which comes before any write that could tell the two apart.
struct Memory {
  explicit Memory(nb::handle x) {
    const Site site{"reshape", "x"};
    const Trace& trace = Trace::require(site);
    if (!trace.owns(x) || has_labels(x)) return;
    const nb::handle root = as_stand_in(x)->root().array;
    if (!root || !is_array(root) || adapter_of(root)->is_immutable) return;
    const nb::object array = array_of(*as_stand_in(x));
    const Described described(array, site);
    if (described.is_readable) view = described.view;
    if (!view && trace.mode != Trace::Mode::record) form = Form::snapshot;
  }

  std::optional<View> view;
  Form form = Form::view;
};

nb::object reshape(nb::handle x, nb::handle extents, nb::handle remake, bool may_copy) {
  const Dims shape = to_dims(extents);
  const Memory memory(x);
  const auto reshaped = [&](Expr whole) { return lastbit::reshape(whole, shape); };
  if (!memory.view || memory.view->reshaped(resolved_shape(memory.view->shape, shape))) {
    return new_view(x, memory.form, remake, [&](Expr whole) {
      return reshaped(memory.form == Form::view ? whole : astype(whole, whole.dtype));
    });
  }
  if (!may_copy) throw ValueError("view: strides cannot give that shape; use reshape");
  return new_array("reshape", {&x, 1}, [&](const auto& values) {
    return astype(reshaped(values[0]), values[0].dtype);
  });
}

nb::object contiguous(nb::handle x, nb::handle remake) {
  const Memory memory(x);
  const auto copied = [](Expr whole) { return whole.recording->contiguous(whole); };
  if (!memory.view) return new_view(x, Form::snapshot, remake, copied);
  if (memory.view->is_row_major()) return nb::borrow(x);
  return new_array("contiguous", {&x, 1}, [&](const auto& values) { return copied(values[0]); });
}

nb::object noted(nb::handle x, nb::object reshaped) {
  return Trace::current()->note_reshape(x, std::move(reshaped));
}

// Of a computed value, for a step whose result a library lays out so.
nb::object in_row_major_order(nb::handle x) {
  if (!Trace::require({"a step", "x"}).segment.has_other_orders) return nb::borrow(x);
  return new_array("contiguous", {&x, 1},
                   [](const auto& values) { return values[0].recording->contiguous(values[0]); });
}

nb::object permute(nb::handle x, nb::handle axes, nb::handle remake) {
  const Dims order = to_dims(axes);
  return new_view(x, Form::view, remake, [&](Expr whole) {
    Trace::current()->segment.has_other_orders = true;
    return transpose(whole, order);
  });
}

nb::object expand(nb::handle x, nb::handle extents, nb::handle remake) {
  const Dims shape = to_dims(extents);
  return new_view(x, Form::snapshot, remake,
                  [&](Expr whole) { return broadcast_to(whole, shape); });
}

nb::object join(nb::handle arrays, i64 axis, bool stacks) {
  const Objects kept = to_objects(arrays);
  const std::vector<nb::handle> parts(kept.begin(), kept.end());
  return new_array(stacks ? "stack" : "concat", parts, [&](const std::vector<Expr>& values) {
    // NumPy's would have its parts' order, and that decides whether a reshape of it is a view.
    const Trace& trace = *Trace::current();
    if (trace.by_library && trace.can_break() && trace.segment.adapter->has_scalars &&
        trace.segment.has_other_orders && !values.empty() && values[0].shape().size() > 1)
      throw Break("fuse: a join of NumPy's keeps the order of transposed arrays");
    return stacks ? stack(values, axis) : concat(values, axis);
  });
}

nb::object take(nb::handle x, nb::handle indices, i64 axis, bool is_along, bool wraps) {
  return new_array("take", std::array{x, indices}, [&](const auto& values) {
    Recording& recording = *values[0].recording;
    Trace& trace = *Trace::current();
    trace.orders_may_differ = trace.orders_may_differ || axis != 0;
    return is_along ? recording.take_along_axis(values[0], values[1], axis, wraps)
                    : recording.take(values[0], values[1], axis, wraps);
  });
}

nb::object matmul(nb::handle x, nb::handle y) {
  return new_array("matmul", std::array{x, y},
                   [](const auto& values) { return lastbit::matmul(values[0], values[1]); });
}

nb::object full(nb::handle like, nb::handle extents, nb::handle value, nb::handle dtype) {
  const Dims shape = to_dims(extents);
  const DType type = to_dtype(dtype, {"full", "dtype"});
  return new_array("full", {&like, 1}, [&](const auto& values) {
    const Term given = Trace::current()->term(value, {"full", "value"});
    return broadcast_to(values[0].recording->cast(given, type), shape);
  });
}

}  // namespace

void bind_shapes(nb::module_& module) {
  module.def("reshape", [](nb::handle x, nb::handle extents, nb::handle remake, bool may_copy) {
    return noted(x, reshape(x, extents, remake, may_copy));
  });
  module.def("contiguous",
             [](nb::handle x, nb::handle remake) { return noted(x, contiguous(x, remake)); });
  module.def("in_row_major_order", in_row_major_order);
  module.def("permute", permute);
  module.def("expand", expand);
  module.def("join", join);
  module.def("take", take);
  module.def("matmul", matmul);
  module.def("full", full);
}

}  // namespace lastbit::python
