#include "trace.h"

#include <algorithm>
#include <array>
#include <string>

#include "labels.h"
#include "lastbit/tensor.h"

namespace lastbit::python {
namespace {

using Form = StandIn::Form;

constexpr int kMostNestedViews = 2000;  // each holds its parent, and frees it in a nested call

[[noreturn]] void refuse_escaped(Site site) {
  throw TypeError(site +
                  "is a stand-in that escaped from a fused call that failed, or from the thread "
                  "that runs the call; return a value from that function to get an array");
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

bool is_scalar(nb::handle x) { return is_number(x) || is_numpy_scalar(x); }

}  // namespace

Trace::Trace(std::string_view name, Mode its_mode)
    : mode(its_mode),
      name_(name),
      outer_(std::exchange(current(), this)),
      protection_(captures, PyEval_GetFrame()) {}

Trace::~Trace() {
  current() = outer_;
  for (Link* const list : {&pending_, &with_arrays_}) {
    while (!list->is_alone()) {
      list->next->stand_in().trace = nullptr;
      list->next->leave();
    }
  }
}

Trace*& Trace::current() {
  thread_local Trace* innermost = nullptr;
  return innermost;
}

Trace& Trace::require(Site site) {
  if (current() == nullptr) refuse_escaped(site);
  return *current();
}

nb::object Trace::stand_in(const Expr& value, nb::object labels) {
  nb::object object = new_stand_in();
  StandIn& x = *as_stand_in(object);
  x.trace = this;
  x.expr = value;
  x.segment = segment_number_;
  x.labels = std::move(labels);
  x.link.move_before(pending_);
  ++pending_count_;
  as_stand_in(object)->has_unsure_order = orders_may_differ || segment.has_other_orders;
  return object;
}

nb::object Trace::stand_in_for(nb::handle array, bool is_exposed) {
  nb::object object = new_stand_in();
  StandIn& x = *as_stand_in(object);
  x.trace = this;
  x.array = nb::borrow(array);
  x.is_exposed = is_exposed && mode != Mode::record;
  if (has_labels(array) && adapter_of(array)->is_pandas) captures.has_pandas = true;
  if (tracker_ == nullptr && !is_ndarray(array) && mode != Mode::record) {
    if (const Adapter* const library = adapter_of(array);
        library != nullptr && library->is_tracking) {
      tracker_ = library;
      began_tracking_ = library->tracks();
    }
  }
  x.link.move_before(with_arrays_);
  if (mode == Mode::record) bind(x, {name_, "an argument"});  // inputs keep the arguments' order
  return object;
}

bool Trace::owns(nb::handle object) const {
  const StandIn* const x = as_stand_in(object);
  return x != nullptr && x->trace == this;
}

void Trace::check_tracking() {
  if (!began_tracking_ || tracker_->tracks()) return;
  if (!invoke(tracker_->self.attr("is_in_custom_step")).is(Py_True)) return;
  throw TypeError(
      "fuse: an autograd Function is given a stand-in, and would lose its gradient; call it "
      "outside the fused function, or under torch.no_grad() around the whole call");
}

void Trace::watch(StandIn& x) {
  x.is_watched = true;
  ++watched_;
}

void Trace::forget(StandIn& x) {
  x.link.leave();
  pending_count_ -= x.array ? 0 : 1;
  watched_ -= x.is_watched ? 1 : 0;
}

Term Trace::term(nb::handle object, const Site& site) {
  if (StandIn* const x = as_stand_in(object)) {
    if (x->trace == this) return x->segment == segment_number_ ? x->expr : bind(*x, site);
    if (!x->array || (x->trace != nullptr && !x->trace->lends_arrays)) refuse_escaped(site);
    return term(x->array, site);
  }
  if (PyFloat_CheckExact(object.ptr()))
    return Term(std::in_place_type<Number>, PyFloat_AS_DOUBLE(object.ptr()));
  if (std::optional<Number> number; read_number(object, number) && number) return *number;
  if (is_numpy_scalar(object)) return numpy_scalar(object, site);
  return foreign(object, site);
}

Expr Trace::expr(nb::handle object, Site site) {
  const Term value = term(object, site);
  if (const Number* number = std::get_if<Number>(&value)) return segment.recording->number(*number);
  return std::get<Expr>(value);
}

// The first use in this segment of a stand-in that has an array, or any use of an exposed one.
Term Trace::bind(StandIn& x, const Site& site) {
  if (!x.array) refuse_escaped(site);
  if (is_scalar(x.array)) return term(x.array, site);
  const Adapter& library = require_adapter(x.array, site);
  nb::object array = x.array;
  if (library.has_labels) {
    const nb::tuple parts = split(x.array, library, site);
    array = parts[0];
    x.labels = parts[1];
  }
  const Described described(array, site);
  if (mode != Mode::record && !described.adapter.is_immutable) {
    // With no version counter, only the search can rule out a write through another name.
    const bool needs_proof = captures.has_writes && !described.adapter.version;
    x.is_exposed = x.is_exposed || (needs_proof && !captures.explore(Captures::kFar)) ||
                   captures.meets(x.array, described.extent);
    if (x.is_exposed) return captured(array, site, library.has_labels);
    const bool may_be_exposed =
        !captures.is_complete() || (captures.has_arrays() && !described.extent.is_known());
    if (may_be_exposed) protection_.watch(array, described.adapter);
  }
  x.expr = input(array, described);
  x.segment = segment_number_;
  return x.expr;
}

Expr Trace::input(nb::handle array, const Described& described) {
  if (const std::optional<Expr> known = segment.find(array)) return *known;
  if (mode == Mode::record) return segment.add(array, described);
  if (segment.inputs.size() == Segment::kMaxInputs && !can_break()) {
    throw ValueError("fuse: a fused function may use at most " +
                     std::to_string(Segment::kMaxInputs) + " arrays");
  }
  if (!described.is_readable && described.adapter.pytorch &&
      !invoke(described.adapter.self.attr("takes_stand_in"), array).is(Py_True)) {
    throw Break("fuse: a tensor is sparse or nested, and so cannot be fused");
  }
  if (segment.inputs.empty()) check_tracking();
  segment.check_fits(array, described);
  // Values that NumPy would have computed alone stay NumPy's.
  if (segment.adapter->has_scalars && !described.adapter.has_scalars && pending_count_ > 0 &&
      can_break()) {
    throw Restart("fuse: arrays of two libraries meet");
  }
  return segment.add(array, described);
}

Expr Trace::captured(nb::handle array, const Site& site, bool must_copy) {
  const Adapter& library = require_adapter(array, site);
  nb::object read = nb::borrow(array);
  if (mode != Mode::record && !library.is_immutable && !runs_next_) {
    // A copy would miss a write that is recorded and has not run.
    if (segment.has_writes() && segment.writes_to(Extent::of(array, library)))
      throw Restart(site +
                    "shares memory with a captured array, and with an argument that is written");
    const Scoped<Trace*> suspended(current(), nullptr);
    read = protection_.protect(array, library, must_copy);
  }
  const std::optional<Expr> known = segment.find(read);
  return known ? *known : input(read, Described(read, site));
}

// An array that came with no stand-in, or what NumPy makes one of.
Expr Trace::foreign(nb::handle array, const Site& site) {
  if (is_ndarray(array) || mode == Mode::record) return captured(array, site, false);
  const Adapter& library = require_adapter(array, site);
  if (library.has_labels) return captured(split(array, library, site)[0], site, true);
  if (PyList_Check(array.ptr()) || PyTuple_Check(array.ptr()) || PyRange_Check(array.ptr())) {
    if (std::ranges::any_of(leaves_of(array), as_stand_in))
      throw Break(site + "is a " + kind_of(array) + " of arrays, which lastbit does not stack");
    const nb::object converted = invoke(nb::module_::import_("numpy").attr("array"), array);
    return input(converted, Described(converted, site));
  }
  if (!takes_stand_in(array))
    throw Break(site + "is a " + kind_of(array) + ", which has arithmetic of its own");
  return captured(array, site, false);
}

// It is no input, so it can join arrays on any device.
Term Trace::numpy_scalar(nb::handle scalar, Site site) {
  const DType dtype = to_dtype(scalar.attr("dtype"), site);
  const Term number =
      is_float(dtype) ? Number(value_of(scalar)) : term(scalar.attr("item")(), site);
  segment.has_numpy_scalars = true;
  return segment.adapter->strong_scalars ? segment.recording->cast(number, dtype) : number;
}

nb::object Trace::result(const Expr& value, std::span<const nb::handle> arguments) {
  const auto is_array = [](nb::handle x) {
    const StandIn* const fields = as_stand_in(x);
    return fields != nullptr ? !fields->is_scalar : is_ndarray(x);
  };
  const bool is_scalar = gives_scalar(value) && std::ranges::none_of(arguments, is_array);
  nb::object object = stand_in(value);
  as_stand_in(object)->is_scalar = is_scalar;
  if (keeps_real(*segment.adapter)) {
    flush("the function calls native code that needs real arrays");
  } else if (is_scalar && captures.has_pandas && can_break()) {
    flush("pandas would store the stand-in of a scalar as an object");
  } else {
    return object;
  }
  return as_stand_in(object)->array;
}

bool Trace::gives_scalar(const Expr& value) const {
  return segment.adapter->has_scalars && value.shape().empty();
}

bool Trace::is_immutable(nb::handle object) const {
  const StandIn* const x = as_stand_in(object);
  if (x == nullptr || x->is_scalar) return x != nullptr;
  if (!x->array || mode == Mode::record) return segment.adapter->is_immutable;
  return is_scalar(x->array) || adapter_of(x->array)->is_immutable;
}

// Each Term is built in its place: copying one costs more than the rest of this file's work.
template <std::size_t... kIndex>
Expr Trace::apply(const Operation& row, const nb::handle* arguments,
                  std::index_sequence<kIndex...>) {
  const std::array<Term, sizeof...(kIndex)> terms{
      term(arguments[kIndex], {row.name, row.arguments[kIndex]})...};
  return segment.recording->apply(row.op, terms);
}

Expr Trace::apply(const Operation& row, std::span<const nb::handle> arguments) {
  // How a NumPy scalar promotes depends on the library, so an array must have joined before it.
  for (std::size_t k = 0; segment.inputs.empty() && k < arguments.size(); ++k) {
    const StandIn* const x = as_stand_in(arguments[k]);
    if (!is_scalar(x != nullptr && x->array ? nb::handle(x->array) : arguments[k]))
      term(arguments[k], {row.name, row.arguments[k]});
  }
  static_assert(kMaxArguments == 4);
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
}

// A step on NumPy arrays alone gives one, also among the steps of a library that accepts them.
void Trace::check_library(std::span<const nb::handle> arguments) const {
  const auto is_numpys = [](nb::handle x) {
    const StandIn* const fields = as_stand_in(x);
    if (fields != nullptr && !fields->array) return false;
    const Adapter* const library = adapter_of(fields != nullptr ? nb::handle(fields->array) : x);
    return library == nullptr || library->has_scalars;
  };
  if (segment.adapter->accepts_numpy && can_break() && std::ranges::all_of(arguments, is_numpys))
    throw Restart("fuse: arrays of two libraries meet");
}

nb::object Trace::apply(Op op, std::span<const nb::handle> arguments, nb::handle out) {
  const Operation& row = operation(op);
  if (std::ranges::any_of(arguments, has_labels))
    return record_labelled(*this, row.name, arguments, out);
  if (out) return write({row.name, "out"}, out, false, [&] { return Term(apply(row, arguments)); });
  return step([&] {
    check_library(arguments);
    const Expr value = apply(row, arguments);
    return result(value, by_library ? arguments.first(0) : arguments);
  });
}

nb::object Trace::assign(Site site, nb::handle target, nb::handle value, bool any_cast) {
  return write(site, target, any_cast, [&] {
    const Term given = term(value, {site.function, "x"});
    if (has_labels(value)) throw Break(site + "has no labels, but x has");
    return given;
  });
}

template <class Compute>
nb::object Trace::write(Site site, nb::handle target, bool any_cast, const Compute& compute) {
  const bool runs_next = step([&] {
    const Scoped<bool> scope(runs_next_, must_write_at_once(target, site));
    const Expr place = expr(target, site);
    const Term value = compute();
    StandIn* const x = owns(target) ? as_stand_in(target) : nullptr;
    segment.will_write(x != nullptr && x->parent ? x->root().expr : place, mode != Mode::record);
    const Expr after = segment.recording->assign(site.function, place, value, any_cast);
    if (x != nullptr && !x->array) x->expr = after;
    // Under autograd a write gives all views of that memory new nodes, which later steps must see.
    const bool is_to_input = x == nullptr || x->root().array;
    return runs_next_ || (is_to_input && can_break() && segment.needs_gradient());
  });
  if (runs_next) flush("a write to a captured array runs at once");
  return nb::borrow(target);
}

// A view of a computed value that has no other name is as good as a value of its own.
void Trace::separate_if_alone(StandIn& x) const {
  if (!x.parent || x.is_shared || x.root().array) return;
  for (const StandIn* part = &x; part->parent; part = as_stand_in(part->parent)) {
    if (part->form != Form::view || Py_REFCNT(part->parent.ptr()) != 1) return;
  }
  x.expr = segment.recording->cast(x.expr, x.expr.dtype);
  x.form = Form::value;
  x.index.reset();
  x.parent.reset();
}

// Throws a Restart if a write to that stand-in or array should show in a snapshot.
void Trace::check_snapshots(const StandIn* root, nb::handle array, Site site) {
  const auto extent_of = [](nb::handle x) { return Extent::of(x, *adapter_of(x)); };
  const Extent written = array ? extent_of(array) : Extent{};
  has_snapshots_ = false;
  for (Link* link = pending_.next; link != &pending_; link = link->next) {
    const Form form = link->stand_in().form;
    if (form != Form::snapshot && (form != Form::detach || mode == Mode::record)) continue;
    has_snapshots_ = true;
    const StandIn& source = link->stand_in().root();
    if (&source == root || (source.array && written.meets(extent_of(source.array))))
      throw Restart(site + "shares its memory with a detached, broadcast or reshaped array");
  }
}

nb::object Trace::note_reshape(nb::handle x, nb::object reshaped) {
  if (!owns(x) || !owns(reshaped) || reshaped.is(x) || segment.adapter == nullptr ||
      !segment.adapter->has_scalars || !as_stand_in(x)->has_unsure_order) {
    return reshaped;
  }
  const StandIn& whole = *as_stand_in(x);
  if (whole.family != 0 &&
      std::ranges::count_if(expr(x, {"reshape", "x"}).shape(), [](i64 n) { return n > 1; }) > 1) {
    as_stand_in(reshaped)->family = whole.family;
    as_stand_in(reshaped)->branch = ++branches_;
    as_stand_in(reshaped)->has_unsure_order = true;
  }
  return reshaped;
}

void Trace::check_branches(const StandIn& target, Site site) {
  for (Link* const list : {&pending_, &with_arrays_}) {
    for (Link* link = list->next; link != list; link = link->next) {
      const StandIn& other = link->stand_in();
      if (other.family != target.family || other.branch == target.branch) continue;
      refuse(std::make_exception_ptr(
          Break(site + "shares its memory with a reshaped array only if NumPy's order of "
                       "dimensions allows, which fuse does not know; write reshape(...).copy()")));
    }
  }
}

// It must if the function could next read that memory through the array's own library.
bool Trace::must_write_at_once(nb::handle target, Site site) {
  if (owns(target)) separate_if_alone(*as_stand_in(target));
  if (branches_ != 0 && owns(target) && as_stand_in(target)->family != 0)
    check_branches(*as_stand_in(target), site);
  StandIn* const root = owns(target) ? &as_stand_in(target)->root() : nullptr;
  if (root == nullptr && as_stand_in(target) != nullptr) term(target, site);  // which checks it
  const StandIn* const holder = root != nullptr ? root : as_stand_in(target);
  const nb::handle array = holder != nullptr ? nb::handle(holder->array) : target;
  if (array) require_adapter(array, site);
  if (array && is_numpy_scalar(array))
    throw ValueError(site + "is a NumPy scalar, which is read-only");
  if (has_snapshots_) check_snapshots(root, array, site);
  if (mode == Mode::record) return false;

  if (root != nullptr && root->labels) throw Break(site + "has labels or a mask");
  if (!array) {
    if (root->is_shared && can_break()) throw Restart(site + "has been sliced");
    return false;
  }
  const Adapter& library = *adapter_of(array);
  if (library.is_immutable && !by_library) return false;  // its adapter refuses the call
  const bool is_converted = !library.direct && library.has_scalars && !is_any_ndarray(array);
  if (library.has_labels || library.is_immutable || is_converted)
    throw Break(site + "is a " + kind_of(array) + ", which lastbit cannot write to here");
  if (segment.adapter->is_immutable) throw Restart(site + "is from another library");

  if (root != nullptr && !root->is_exposed && captures.explore(Captures::kFar) &&
      !captures.meets(array, captures.has_arrays() ? Extent::of(array, library) : Extent{})) {
    return false;
  }
  if (!can_break()) {
    throw Break(site + "is a captured array, or shares memory with one; pass it as an argument");
  }
  return true;
}

nb::object Trace::view(nb::handle x, Form form, nb::handle index,
                       const std::function<Expr(Expr)>& derive) {
  return step([&] {
    const Site site{"indexing", "x"};
    if (has_labels(x)) throw Break(site + "has labels or a mask");
    const Expr whole = expr(x, site);
    StandIn* const parent = owns(x) ? as_stand_in(x) : nullptr;
    const int depth = parent != nullptr && parent->parent ? parent->depth + 1 : 1;
    if (depth > kMostNestedViews) throw Restart("fuse: views nest too deep");
    if (parent != nullptr && form == Form::view)
      segment.will_view(parent->root().expr, mode != Mode::record);
    nb::object object = stand_in(derive(whole));
    if (parent == nullptr || parent->is_scalar) return object;
    StandIn& part = *as_stand_in(object);
    part.parent = nb::borrow(x);
    part.depth = static_cast<u16>(depth);
    if (parent->family == 0 && !parent->root().array) parent->family = ++families_;
    std::tie(part.family, part.branch) = std::tie(parent->family, parent->branch);
    part.has_unsure_order = parent->has_unsure_order;
    part.form = form;
    part.index = nb::borrow(index);
    parent->is_shared = parent->root().is_shared = !parent->root().array;
    has_snapshots_ = has_snapshots_ || form != Form::view;
    // `whole` may be a copy, so the view is the library's own.
    if (parent->is_exposed) materialise(part, array_of(part));
    return object;
  });
}

}  // namespace lastbit::python
