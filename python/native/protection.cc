#include "protection.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

namespace lastbit::python {
namespace {

// Copying this much takes about as long as recording a short function.
constexpr i64 kSmallBytes = 64 << 10;

nb::object version_of(nb::handle array, const Adapter& adapter) {
  const nb::object version = adapter.version ? call_with(adapter.version, array) : nb::none();
  return version.is_none() ? nb::object() : version;
}

// Of two copies, which have no gaps.
bool have_same_bytes(nb::handle a, nb::handle b) {
  std::array<View, 2> views;
  Objects kept;
  if (!read_array(a, *adapter_of(a), views[0], kept) ||
      !read_array(b, *adapter_of(b), views[1], kept)) {
    return false;
  }
  const auto& [x, y] = views;
  return x.device.is_cpu() && y.device.is_cpu() && x.dtype == y.dtype && x.shape == y.shape &&
         x.strides == y.strides &&
         (x.size() == 0 || std::memcmp(x.data, y.data, x.size() * size_of(x.dtype)) == 0);
}

bool is_small(nb::handle array, const Adapter& adapter) {
  View view;
  if (is_any_ndarray(array)) {
    const i64 element = read_layout(array, view);
    return view.size() * element <= kSmallBytes;
  }
  Objects kept;
  return read_array(array, adapter, view, kept) && view.size() * size_of(view.dtype) <= kSmallBytes;
}

bool is_writable(nb::handle array) {
  View view;
  read_layout(array, view);
  return view.writable;
}

bool is_among(nb::handle object, const Objects& objects) {
  return std::ranges::any_of(objects, [&](nb::handle other) { return other.is(object); });
}

}  // namespace

TypeError changed_capture() {
  return TypeError(  // NOLINT(modernize-return-braced-init-list): its constructor is explicit
      "fuse: the function changes a captured array through its own library, after a recorded step "
      "has read it; pass that array as an argument, or change it with lastbit's functions");
}

nb::object Protection::protect(nb::handle array, const Adapter& adapter, bool must_copy) {
  const auto known = std::ranges::find_if(entries_, [&](auto& e) { return e.array.is(array); });
  if (known != entries_.end()) {
    if (!known->copy) return known->array;
    const nb::object version = version_of(array, adapter);
    if (version && !captures_.hides_writes && version.equal(known->version)) return known->copy;
    const nb::object fresh = copy_of(array, adapter);
    if (!have_same_bytes(fresh, known->copy)) known->copy = fresh;
    known->version = version;
    return known->copy;
  }

  // A copy is always right, where a counter or a lock can only refuse. It is also safe from other
  // threads, which a lock would disturb. So a counter serves where no write is in sight.
  if (adapter.version) {
    const bool copies =
        must_copy || captures_.hides_writes || (captures_.has_writes && is_small(array, adapter));
    if (!copies && watch(array, adapter)) return nb::borrow(array);
  } else if (!must_copy && is_any_ndarray(array) && !is_small(array, adapter) && lock(array)) {
    return entries_.emplace_back(Entry{nb::borrow(array), &adapter, {}, {}}).array;
  }
  entries_.push_back(
      {nb::borrow(array), &adapter, version_of(array, adapter), copy_of(array, adapter)});
  return entries_.back().copy;
}

bool Protection::watch(nb::handle array, const Adapter& adapter) {
  nb::object version = version_of(array, adapter);
  if (!version) return false;
  entries_.push_back({nb::borrow(array), &adapter, std::move(version), {}});
  return true;
}

nb::object Protection::copy_of(nb::handle array, const Adapter& adapter) {
  return is_ndarray(array) ? copy_of_ndarray(array) : invoke(adapter.self.attr("copy"), array);
}

// Clears the writeable flag of each array in reach that shares its memory. That fails if one has
// more elements, since the function or another thread has every right to write to those.
bool Protection::lock(nb::handle array) {
  Captures locals;
  locals.add(array);
  locals.add_locals(caller_);
  locals.explore(Captures::kNear);
  const Extent extent = Extent::of(array, *adapter_of(array));
  Objects sharing;
  for (Captures* const captures : {&captures_, &locals}) {
    for (const Captures::Array& other : captures->arrays()) {
      const Extent own = other.extent.value_or(Extent{});
      if (!extent.meets(own)) continue;
      if (!is_any_ndarray(other.object)) return false;
      if (is_writable(other.object) && !extent.contains(own)) return false;
      sharing.push_back(nb::borrow(other.object));
    }
  }
  // Those that are read-only of themselves come first, while nothing new is locked.
  std::ranges::stable_partition(sharing, std::not_fn(is_writable));
  for (const nb::object& other : sharing) {
    if (is_among(other, locked_) || (!is_writable(other) && is_view_of_locked(other))) continue;
    (is_writable(other) ? locked_ : read_only_).push_back(other);
    set_writable(other, false);
  }
  return true;
}

bool Protection::is_view_of_locked(nb::handle array) const {
  const Extent extent = Extent::of(array, *adapter_of(array));
  return std::ranges::any_of(locked_, [&](nb::handle locked) {
    return owner_of(locked).is(owner_of(array)) &&
           Extent::of(locked, *adapter_of(locked)).contains(extent);
  });
}

void Protection::unlock() {
  for (const nb::object& array : locked_) set_writable(array, true);
  locked_.clear();
  read_only_.clear();
}

// A view inherits the flag. NumPy's broadcast views are read-only of themselves.
void Protection::unlock_new_views(std::span<const nb::object> results,
                                  std::span<const nb::object> inputs) {
  Captures reached;
  for (const auto roots : {results, inputs, captures_.roots()}) {
    for (const nb::object& root : roots) reached.add(root);
  }
  reached.add_locals(caller_);
  reached.explore(2 * Captures::kNear);
  for (const Captures::Array& array : reached.arrays()) {
    if (!is_any_ndarray(array.object) || is_among(array.object, read_only_)) continue;
    View view;
    read_layout(array.object, view);
    bool repeats = false;
    for (int k = 0; k < view.rank(); ++k) repeats |= view.shape[k] > 1 && view.strides[k] == 0;
    if (!view.writable && !repeats && is_view_of_locked(array.object))
      set_writable(array.object, true);
  }
}

void Protection::release(std::span<const nb::object> results, std::span<const nb::object> inputs) {
  if (has_locks()) unlock_new_views(results, inputs);
  unlock();
  for (const Entry& entry : std::exchange(entries_, {})) {
    if (entry.version && !entry.copy &&
        !entry.version.equal(version_of(entry.array, *entry.adapter))) {
      throw changed_capture();
    }
  }
}

}  // namespace lastbit::python
