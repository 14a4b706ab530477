#include "segment.h"

#include <algorithm>
#include <string>
#include <utility>

namespace lastbit::python {
namespace {

bool is_plain_tensor(const Described& array) { return array.adapter.pytorch && array.is_readable; }

bool is_transposed(const View& view) {
  i64 last = 0;
  for (int k = view.rank(); k-- > 0;) {
    if (view.shape[k] <= 1 || view.strides[k] == 0) continue;
    if (std::exchange(last, std::abs(view.strides[k])) > std::abs(view.strides[k])) return true;
  }
  return false;
}

}  // namespace

Described::Described(nb::handle array, Site site) : adapter(require_adapter(array, site)) {
  Objects kept;
  is_readable = !adapter.adopt && read_array(array, adapter, view, kept);
  if (is_readable) {
    extent = Extent::of(view, size_of(view.dtype));
    return;
  }
  const auto type = nb::cast<nb::tuple>(invoke(adapter.self.attr("describe"), array));
  view.dtype = to_dtype(type[0], site);
  view.shape = to_dims(type[1]);
  is_weak = nb::cast<bool>(type[2]);
  if (is_any_ndarray(array)) extent = Extent::of(array, adapter);
}

Segment::Segment() : recording(std::make_unique<Recording>(kNumPyPromotion)) {
  inputs.reserve(8);
  slots_.reserve(8);
}

void Segment::join(const Adapter& library) {
  if (library.priority <= adapter->priority) return;
  adapter = &library;
  was_tracking_ = library.tracks();
  recording->set_promotion(library.promotion());
}

std::optional<Expr> Segment::find(nb::handle array) const {
  const std::size_t* const slot = slot_of_.find(array);
  // An input may have been replaced by its copy.
  if (slot == nullptr || !inputs[*slot].is(array)) return {};
  return slots_[*slot].value;
}

void Segment::check_fits(nb::handle array, const Described& described) {
  if (inputs.empty()) return;
  const Adapter& other = described.adapter;
  const bool joins_numpy = (other.has_scalars && adapter->accepts_numpy) ||
                           (adapter->has_scalars && other.accepts_numpy && !has_writes());
  if (&other != adapter && !joins_numpy && !other.library.equal(adapter->library)) {
    throw Restart(std::string("fuse: an array is from ") + nb::str(other.library).c_str() +
                  " but another is from " + nb::str(adapter->library).c_str() +
                  "; convert one of them");
  }
  if (described.is_readable && device_ && described.view.device != *device_) {
    throw Restart("fuse: an array is on " + to_string(described.view.device) +
                  " but another is on " + to_string(*device_));
  }
  if (!has_writes() || !adapter->writes_by_copy) return;
  if (writes_in_place()) {
    if (is_plain_tensor(described)) return;
    // The checks that were left out are due now.
    if (std::ranges::any_of(written_, [&](std::size_t k) { return is_read_otherwise(k); }))
      return entangle(array);
  }
  if (is_entangled_ || writes_to(described.extent)) entangle(array);
}

bool Segment::writes_in_place() {
  const PyTorch* const torch = adapter->pytorch.get();
  if (torch == nullptr || was_tracking_ || !has_only_plain_tensors_) return false;
  if (!is_eager_) is_eager_ = torch->only_needs_backward() && !torch->is_traced();
  return *is_eager_;
}

bool Segment::is_read_otherwise(std::size_t slot) {
  return slots_[slot].is_viewed ||
         extents_.any(
             slots_[slot].extent, slots_.size(), [&](std::size_t k) { return slots_[k].extent; },
             [&](std::size_t k) { return k != slot; });
}

bool Segment::writes_to(const Extent& extent) {
  return written_extents_.any(extent, written_.size(),
                              [&](std::size_t k) { return slots_[written_[k]].extent; });
}

Expr Segment::add(nb::handle array, const Described& described) {
  if (described.adapter.priority > adapter->priority) kind = array.type();
  join(described.adapter);
  if (described.is_readable) device_ = described.view.device;
  const Expr value =
      recording->input(described.view.dtype, described.view.shape, described.is_weak);
  has_other_orders = has_other_orders || (described.is_readable && is_transposed(described.view));
  has_only_plain_tensors_ = has_only_plain_tensors_ && is_plain_tensor(described);
  slot_of_.add(array).first = slots_.size();
  slots_.push_back({value, described.extent});
  inputs.push_back(nb::borrow(array));
  return value;
}

void Segment::will_view(const Expr& input, bool checks) {
  const std::optional<int> slot = recording->input_slot(input);
  if (!slot) return;
  if (checks && slots_[*slot].is_written) entangle({});
  slots_[*slot].is_viewed = true;
}

void Segment::will_write(const Expr& input, bool checks) {
  const std::optional<int> slot = recording->input_slot(input);
  if (!slot || slots_[*slot].is_written) return;
  // Views and arrays that come after the first write are checked as they come.
  if (checks && adapter->writes_by_copy && !writes_in_place() && is_read_otherwise(*slot))
    entangle({});
  slots_[*slot].is_written = true;
  written_.push_back(*slot);
}

// Under autograd a write is a new array and a copy, which other views would not see in time.
void Segment::entangle(nb::handle joining) {
  if (!adapter->writes_by_copy) return;
  nb::list unknown = to_list(std::span(inputs).subspan(plain_inputs_));
  if (joining) unknown.append(joining);
  if (!unknown.empty() && call_with(adapter->writes_by_copy, unknown).is(Py_True)) {
    throw Restart(
        "fuse: here a function cannot both write to an array and read it through a slice or "
        "another argument that overlaps it");
  }
  plain_inputs_ = inputs.size();
  is_entangled_ = true;
}

Objects Segment::written() const {
  Objects arrays;
  for (std::size_t k = 0; k < slots_.size(); ++k) {
    if (slots_[k].is_written) arrays.push_back(inputs[k]);
  }
  return arrays;
}

void Segment::shield_inputs() {
  if (!was_tracking_ || !adapter->writes_by_copy) return;
  inputs = to_objects(invoke(adapter->self.attr("shielded"), to_list(inputs), to_list(written())));
}

bool Segment::needs_gradient() {
  if (!was_tracking_) return false;
  const nb::object needs = adapter->self.attr("needs_gradient");
  while (untracked_inputs_ < inputs.size() && !invoke(needs, inputs[untracked_inputs_]).is(Py_True))
    ++untracked_inputs_;
  return untracked_inputs_ < inputs.size();
}

nb::object Segment::linker(std::string_view name, std::span<const Expr> values, bool writes_later,
                           std::vector<int>& order) {
  Links links = recording->links(values);
  if (!links.recording || !needs_gradient()) return {};
  order = std::move(links.order);
  const int count = static_cast<int>(links.recording->result_types().size());
  Recorded recorded{std::move(links.recording), std::string(name),
                    static_cast<int>(inputs.size()) + count, count, elementwise};
  return invoke(adapter->self.attr("with_tracking"), true,
                nb::module_::import_("lastbit._adapters._links").attr("Linker"), adapter->self,
                nb::cast(std::move(recorded)), to_list(inputs), has_writes() || writes_later);
}

bool Segment::has_other_mode() const {
  return adapter->is_tracking && adapter->tracks() != was_tracking_;
}

Recorded Segment::finish(std::string_view name, std::span<const Expr> results) {
  recording->finish(results);
  return {std::move(recording),
          std::string(name),
          static_cast<int>(inputs.size()),
          static_cast<int>(results.size()),
          elementwise,
          has_numpy_scalars};
}

Objects Segment::run(std::string_view name, std::span<const Expr> results, const Objects& outs,
                     nb::handle log) {
  Recorded recorded = finish(name, results);
  if (log) {
    const std::string code = recorded.recording->serialise();
    invoke(log.attr("add_run"), nb::bytes(code.data(), code.size()), to_list(inputs));
  }
  if (!has_other_mode())
    return python::run(recorded, inputs, outs, [&] { return nb::cast(std::move(recorded)); });
  return to_objects(invoke(adapter->self.attr("with_tracking"), was_tracking_,
                           nb::cast(std::move(recorded)).attr("run"), to_list(inputs),
                           to_list(outs)));
}

}  // namespace lastbit::python
