// The part of Trace that ends a segment, and that takes its writes back if the call is refused.
#include <algorithm>
#include <ranges>

#include "trace.h"

namespace lastbit::python {
namespace {

// More than any one step adds.
constexpr int kSpareOperations = 16;
constexpr int kSpareArrays = kMaxArguments + 1;

nb::object adapters_function(const char* name) {
  return nb::module_::import_("lastbit._adapters._breaks").attr(name);
}

}  // namespace

nb::object array_of(StandIn& x) {
  if (x.array) return x.array;
  const nb::object whole = array_of(*as_stand_in(x.parent));
  const Scoped<Trace*> suspended(Trace::current(), nullptr);
  if (x.form == StandIn::Form::detach) return invoke(whole.attr("detach"));
  return invoke(adapters_function("view_of"), whole, x.index);
}

void Trace::make_room() {
  if (segment.has_other_mode()) {
    if (!can_break()) {
      throw Break(
          "fuse: autograd cannot be turned on or off here; put no_grad around the call, or use "
          "stop_gradient");
    }
    flush("autograd is turned on or off");
  } else if (can_break() &&
             (segment.recording->operation_count() > kMaxOperations - kSpareOperations ||
              std::max<i64>(std::ssize(segment.inputs), pending_count_) >
                  Segment::kMaxInputs - kSpareArrays)) {
    flush("the limit of operations or arrays is reached");
  }
}

void Trace::make_room_to_differentiate() {
  if (can_break() && segment.recording->operation_count() > kMaxOperations / 2)
    flush("a gradient needs room for its operations");
}

void Trace::note_break(const char* why) const {
  if (!log) return;
  const Scoped<Trace*> suspended(current(), nullptr);
  invoke(log.attr("add_break"), why);
}

void Trace::flush() { end_segment({}, {}, {}, false); }

void Trace::finish(std::span<const Expr> results, const Objects& outs,
                   std::span<const nb::object> kept) {
  end_segment(results, outs, kept, true);
}

// After a failure, the pending stand-ins belong to no segment and refuse every use.
void Trace::end_segment(std::span<const Expr> results, const Objects& outs,
                        std::span<const nb::object> kept, bool is_last) {
  const Scoped<Trace*> suspended(current(), nullptr);
  std::exception_ptr failure;
  try {
    run(results, outs, kept, is_last);
  } catch (const std::exception&) {
    has_failed_ = true;
    failure = std::current_exception();
  }
  ++segment_number_;
  has_snapshots_ = false;
  orders_may_differ = orders_may_differ || segment.has_other_orders;
  if (!is_last || failure) segment = Segment();
  if (failure) std::rethrow_exception(failure);
}

void Trace::run(std::span<const Expr> results, Objects outs, std::span<const nb::object> kept,
                bool is_last) {
  Objects pending;
  std::vector<Expr> values(results.begin(), results.end());
  pending.reserve(pending_count_);
  values.reserve(results.size() + pending_count_);
  for (Link* link = pending_.next; link != &pending_; link = link->next) {
    StandIn& x = link->stand_in();
    pending.push_back(nb::borrow(x.object()));
    if (!x.parent) values.push_back(x.expr);
  }
  outs.resize(values.size(), nb::none());

  Objects held;
  for (Link* link = with_arrays_.next; protection_.has_locks() && link != &with_arrays_;
       link = link->next)
    held.push_back(link->stand_in().array);
  if (protection_.has_locks()) held.insert(held.end(), kept.begin(), kept.end());
  protection_.release(held, segment.inputs);
  if (!is_last) {
    for (const nb::object& array : segment.written()) save(array);
    if (captures.has_writes && (!values.empty() || segment.has_writes())) segment.shield_inputs();
  }
  std::vector<int> order;
  nb::object linker;
  if (segment.was_tracking() && (pending.size() > 1 || segment.has_writes())) {
    std::vector<Expr> all;
    all.reserve(pending.size());
    for (const nb::object& x : pending) all.push_back(as_stand_in(x)->expr);
    linker = segment.linker(name_, all, !is_last && captures.has_writes, order);
  }
  Objects arrays;
  if (!values.empty() || segment.has_writes()) arrays = segment.run(name_, values, outs, log);
  if (is_last && segment.has_writes() && PyErr_CheckSignals() != 0)
    interruption = std::make_exception_ptr(nb::python_error());

  const auto materialise_all = [&] {
    materialise(pending, std::span(arrays).subspan(results.size()), linker, order);
  };
  const bool has_views = std::ssize(pending) > std::ssize(values) - std::ssize(results);
  if ((has_views || linker) && segment.has_other_mode()) {
    invoke(segment.adapter->self.attr("with_tracking"), !segment.adapter->tracks(),
           nb::cpp_function(materialise_all));
  } else {
    materialise_all();
  }
}

void Trace::materialise(const Objects& pending, std::span<nb::object> values, nb::handle linker,
                        std::span<const int> order) {
  Objects arrays;
  arrays.reserve(pending.size());
  auto next = values.begin();
  for (const nb::object& x : pending)
    arrays.push_back(as_stand_in(x)->parent ? nb::object() : std::move(*next++));
  const auto materialise_one = [&](int k, bool is_linked) {
    StandIn& x = *as_stand_in(pending[k]);
    nb::object array = x.parent ? array_of(x) : std::move(arrays[k]);
    if (is_linked) array = invoke(linker.attr(x.parent ? "viewed" : "computed"), k, array);
    if (x.labels) {
      array = invoke(x.labels.attr("wrap"), array);
    } else if (x.is_scalar && is_ndarray(array)) {
      array = to_scalar(array);
    }
    materialise(x, std::move(array));
  };
  // In either order, a parent comes before its views.
  const int count = static_cast<int>(pending.size());
  const Objects written = linker ? segment.written() : Objects();
  for (const int k : order) {
    if (k < count) materialise_one(k, true);
    if (k >= count) invoke(linker.attr("written"), k, written[k - count]);
  }
  for (int k = 0; k < count; ++k) {
    if (!as_stand_in(pending[k])->array) materialise_one(k, false);
  }
}

void Trace::materialise(StandIn& x, nb::object array) {
  x.is_exposed = x.parent && as_stand_in(x.parent)->is_exposed;
  if (!x.parent && x.family == 0) x.family = ++families_;
  x.array = std::move(array);
  x.link.move_before(with_arrays_);
  --pending_count_;
  x.segment = 0;
  x.form = StandIn::Form::value;
  x.is_shared = false;
  x.index.reset();
  x.parent.reset();
}

void Trace::expose(StandIn& x) {
  const Adapter* const library = adapter_of(x.array);
  if (library == nullptr || is_numpy_scalar(x.array)) return;
  const Extent extent = Extent::of(x.array, *library);
  for (Link* link = with_arrays_.next; link != &with_arrays_; link = link->next) {
    StandIn& other = link->stand_in();
    const Adapter* const its_library = adapter_of(other.array);
    if (other.is_exposed || its_library == nullptr || is_numpy_scalar(other.array)) continue;
    if (!other.array.is(x.array) && !extent.meets(Extent::of(other.array, *its_library))) continue;
    other.is_exposed = true;
    if (std::exchange(other.segment, 0) != segment_number_ || its_library->is_immutable) continue;
    // Steps that have yet to run have read it.
    const Scoped<Trace*> suspended(current(), nullptr);
    if (const std::optional<int> slot = segment.recording->input_slot(other.expr)) {
      nb::object& input = segment.inputs[*slot];
      input = protection_.protect(input, *adapter_of(input), its_library->has_labels);
    }
  }
}

void Trace::save(nb::handle array) {
  if (std::ranges::any_of(saved_, [&](const auto& entry) { return entry.first.is(array); })) return;
  const Scoped<Trace*> suspended(current(), nullptr);
  saved_.emplace_back(nb::borrow(array), invoke(adapters_function("saved_values"), array));
}

// In reverse, since arrays may overlap.
void Trace::undo() {
  const Scoped<Trace*> suspended(current(), nullptr);
  for (const auto& [array, values] : saved_ | std::views::reverse)
    invoke(adapters_function("restore_values"), array, values);
  saved_.clear();
}

void Trace::refuse(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (...) {
    raise_current();
  }
  nb::python_error raised;
  if (mode != Mode::record && !refusal) {
    refusal = nb::borrow(raised.value());
    if (!has_failed_ && !can_break()) {
      refusal.attr("add_note")(
          mode == Mode::strict
              ? "With strict=True, lastbit does not leave this step to the array's library."
              : "lastbit cannot leave this step to the array's library while it differentiates.");
    }
  }
  raised.restore();
  throw nb::python_error();
}

}  // namespace lastbit::python
