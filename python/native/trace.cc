#include "trace.h"

#include <algorithm>
#include <array>
#include <string>

#include "lastbit/tensor.h"

namespace lastbit::python {
namespace {

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): the GIL guards them
thread_local Trace* current_trace = nullptr;
u64 trace_count = 0;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

[[noreturn]] void refuse_escaped(Site site) {
  throw TypeError(site +
                  "is a stand-in that escaped from its fused function, or from the thread that "
                  "runs it; return a value from that function to get an array");
}

// NumPy's own conversion would flush a subnormal if the caller's mode says so.
double value_of(nb::handle scalar) {
  std::vector<nb::object> kept;
  View view;
  read_array(scalar, numpy_adapter(), view, kept);
  double value = 0;
  copy(view, View(&value, {}));
  return value;
}

}  // namespace

Trace::Trace()
    : recording(std::make_unique<Recording>(kNumPyPromotion)),
      serial_(++trace_count),
      outer_(current_trace) {
  inputs.reserve(8);
  values_.reserve(8);
  current_trace = this;
}

Trace* Trace::current() { return current_trace; }

Trace& Trace::require(Site site) {
  if (current_trace == nullptr) refuse_escaped(site);
  return *current_trace;
}

void Trace::close() {
  if (open_) current_trace = outer_;
  open_ = false;
}

void Trace::join(const Adapter& library) {
  if (library.priority <= adapter->priority) return;
  adapter = &library;
  was_tracking_ = library.is_tracking && library.is_tracking().is(Py_True);
  recording->set_promotion(library.promotion());
}

Term Trace::term(nb::handle object, const Site& site) {
  if (const StandIn* value = as_stand_in(object)) {
    if (value->trace != serial_) refuse_escaped(site);
    return value->expr;
  }
  if (PyFloat_CheckExact(object.ptr()))
    return Term(std::in_place_type<Number>, PyFloat_AS_DOUBLE(object.ptr()));
  if (std::optional<Number> number; read_number(object, number) && number) return *number;
  if (is_numpy_scalar(object)) return numpy_scalar(object, site);
  return input(object, site);
}

Expr Trace::expr(nb::handle object, Site site) {
  const Term value = term(object, site);
  if (const Number* number = std::get_if<Number>(&value)) return recording->number(*number);
  return std::get<Expr>(value);
}

Expr Trace::input(nb::handle array, Site site) {
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (inputs[k].is(array)) return values_[k];
  }
  const Adapter& library = require_adapter(array, site);
  join(library);
  View view;
  std::vector<nb::object> kept;
  bool weak = false;
  if (library.adopt || !read_array(array, library, view, kept)) {
    const auto type = nb::cast<nb::tuple>(invoke(library.self.attr("describe"), array));
    view.dtype = to_dtype(type[0], site);
    view.shape = to_dims(type[1]);
    weak = nb::cast<bool>(type[2]);
  }
  values_.push_back(recording->input(view.dtype, view.shape, weak));
  inputs.push_back(nb::borrow(array));
  return values_.back();
}

// It is no input, so it can join arrays on any device.
Term Trace::numpy_scalar(nb::handle scalar, Site site) {
  const DType dtype = to_dtype(scalar.attr("dtype"), site);
  const Term number =
      is_float(dtype) ? Number(value_of(scalar)) : term(scalar.attr("item")(), site);
  has_numpy_scalars = true;
  return adapter->strong_scalars ? recording->cast(number, dtype) : number;
}

nb::object Trace::stand_in(const Expr& value) const {
  if (was_tracking_ && adapter->is_tracking().is(Py_False)) {
    throw TypeError(
        "fuse: autograd cannot be turned off inside a fused function; put no_grad around the call, "
        "or use stop_gradient");
  }
  return new_stand_in(value, serial_);
}

nb::object Trace::result(const Expr& value, std::span<const nb::handle> arguments) const {
  const auto is_array = [](nb::handle x) {
    const StandIn* const fields = as_stand_in(x);
    return fields != nullptr ? !fields->is_scalar : is_ndarray(x);
  };
  nb::object object = stand_in(value);
  as_stand_in(object)->is_scalar = std::ranges::none_of(arguments, is_array) && gives_scalar(value);
  return object;
}

bool Trace::gives_scalar(const Expr& value) const {
  return adapter->has_scalars && value.shape().empty();
}

bool Trace::is_immutable(nb::handle object) const {
  const StandIn* const value = as_stand_in(object);
  return owns(object) &&
         (value->is_scalar || (adapter->is_immutable && !recording->input_slot(value->expr)));
}

bool Trace::owns(nb::handle object) const {
  const StandIn* const value = as_stand_in(object);
  return value != nullptr && value->trace == serial_;
}

// Each Term is built in its place: copying one costs more than the rest of this file's work.
template <std::size_t... kIndex>
Expr Trace::apply(const Operation& row, const nb::handle* arguments,
                  std::index_sequence<kIndex...>) {
  const std::array<Term, sizeof...(kIndex)> terms{
      term(arguments[kIndex], {row.name, row.arguments[kIndex]})...};
  return recording->apply(row.op, terms);
}

nb::object Trace::apply(Op op, std::span<const nb::handle> arguments, nb::handle out) {
  static_assert(kMaxArguments == 4);
  const Operation& row = operation(op);
  const Expr value = [&] {
    switch (arguments.size()) {
      case 1:
        return apply(row, arguments.data(), std::make_index_sequence<1>());
      case 2:
        return apply(row, arguments.data(), std::make_index_sequence<2>());
      case 3:
        return apply(row, arguments.data(), std::make_index_sequence<3>());
      default:
        return apply(row, arguments.data(), std::make_index_sequence<4>());
    }
  }();
  return out ? assign({row.name, "out"}, out, value, false) : result(value, arguments);
}

nb::object Trace::assign(Site site, nb::handle target, const Term& value, bool any_cast) {
  StandIn* fields = as_stand_in(target);
  if (fields == nullptr) {
    require_adapter(target, site);
    if (is_numpy_scalar(target)) throw ValueError(site + "is a NumPy scalar, which is read-only");
  }
  const Expr after = recording->assign(site.function, expr(target, site), value, any_cast);
  if (fields == nullptr) return stand_in(after);
  fields->expr = after;
  return nb::borrow(target);
}

}  // namespace lastbit::python
