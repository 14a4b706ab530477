#include "arguments.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace lastbit::python {
namespace {

constexpr int kMaxTupleDepth = 64;

// The objects that the garbage collector sees from this one.
template <class Predicate>
bool any_link(nb::handle holder, const Predicate& predicate) {
  PyObject* const x = holder.ptr();
  if (PyObject_IS_GC(x) == 0 || Py_TYPE(x)->tp_traverse == nullptr) return false;
  const visitproc visit = [](PyObject* linked, void* test) {
    return (*static_cast<const Predicate*>(test))(linked) ? 1 : 0;
  };
  return Py_TYPE(x)->tp_traverse(x, visit, const_cast<Predicate*>(&predicate)) != 0;
}

}  // namespace

Arguments::Arguments(Trace& trace, nb::handle function, const Objects& given)
    : trace_(trace), function_(function), given_(given) {
  const bool only_records = trace.mode == Trace::Mode::record;
  if (!only_records) trace.captures.add(function);
  for (const nb::object& argument : given) scan(argument, 0, true);
  if (!only_records) {
    const bool is_complete =
        trace.captures.explore(has_containers_ ? Captures::kFar : Captures::kNear);
    keeps_arrays_ = has_containers_ && !is_complete;
  }
  values_.reserve(given.size());
  for (const nb::object& argument : given) values_.push_back(substitute(argument, true));
}

// Whether it holds an array. What is neither that nor a container, the function may look into.
bool Arguments::scan(nb::handle object, int depth, bool is_direct) {
  if (is_atom(object)) return false;
  const Container kind = is_ndarray(object) ? Container::none : container_of(object);
  if (kind == Container::none) {
    if (as_stand_in(object) == nullptr && !takes_stand_in(object)) {
      trace_.captures.add(object);
      return false;
    }
    has_containers_ = has_containers_ || !is_direct;
    return true;
  }
  check_depth(depth + 1);
  const auto [visit, is_new] = visits_.add(object, Visit::open);
  if (!is_new) {
    if (visit == Visit::open) trace_.captures.add(object);  // it holds itself
    return visit == Visit::with_arrays;
  }
  const Contents contents(object, kind);
  bool has_arrays = false;
  for (const Objects* const part : {&contents.keys, &contents.values}) {
    for (const nb::object& entry : *part)
      has_arrays |= scan(entry, depth + 1, is_direct && kind == Container::tuple);
  }
  visits_.add(object).first = has_arrays ? Visit::with_arrays : Visit::without_arrays;
  return has_arrays;
}

// A container that the function can also reach in another way stays as it is, and so does an array
// in a container: it may be a key of some dict. Both then count as captured.
nb::object Arguments::substitute(nb::handle object, bool is_direct) {
  if (is_atom(object)) return nb::borrow(object);
  if (const nb::handle* const known = substitutes_.find(object)) return nb::borrow(*known);
  const Visit* const visit = visits_.find(object);
  const bool is_captured = keeps_arrays_ || trace_.captures.contains(object);
  nb::object result;
  if (visit == nullptr) {
    if (as_stand_in(object) != nullptr) return nb::borrow(object);
    // A function that tests for a library's type must find it. NumPy's stand-ins pass that test.
    if (!takes_stand_in(object) || (is_captured && !is_direct) || trace_.captures.is_key(object) ||
        (trace_.captures.asks_for_types && !is_ndarray(object)) ||
        trace_.keeps_real(*adapter_of(object))) {
      return nb::borrow(object);
    }
    trace_.check_takes_stand_ins(*adapter_of(object));
    result = trace_.stand_in_for(object, false);
  } else {
    if (*visit != Visit::with_arrays) return nb::borrow(object);
    const Container kind = container_of(object);
    if (is_captured && !is_tuple(kind)) return nb::borrow(object);
    Contents contents(object, kind);
    std::optional<Contents> before;
    if (!is_tuple(kind)) before = contents;
    const bool stays_direct = is_direct && kind == Container::tuple;
    if (!contents.replace([&](nb::handle entry) { return substitute(entry, stays_direct); }))
      return nb::borrow(object);
    result = contents.like(object);
    originals_.emplace(result.ptr(), object);
    copies_.push_back({result, nb::borrow(object), std::move(before)});
  }
  substitutes_.add(object, result);
  return result;
}

// Other containers than tuples are changed in place, by `restore_in`.
nb::object Arguments::restored(nb::handle object, int depth) {
  if (const StandIn* const x = as_stand_in(object))
    return x->trace == &trace_ && x->array ? x->array : nb::borrow(object);
  if (const auto found = originals_.find(object.ptr()); found != originals_.end())
    return nb::borrow(found->second);
  const Container kind = PyTuple_Check(object.ptr()) ? container_of(object) : Container::none;
  if (kind == Container::none || depth == kMaxTupleDepth) return nb::borrow(object);
  Contents contents(object, kind);
  return contents.replace([&](nb::handle entry) { return restored(entry, depth + 1); })
             ? contents.like(object)
             : nb::borrow(object);
}

bool Arguments::needs_restoring(nb::handle object, int depth) const {
  if (trace_.owns(object) || originals_.contains(object.ptr())) return true;
  return PyTuple_Check(object.ptr()) && depth < kMaxTupleDepth &&
         any_link(object, [&](nb::handle entry) { return needs_restoring(entry, depth + 1); });
}

void Arguments::restore_in(nb::handle holder) {
  PyObject* const x = holder.ptr();
  if (PyFunction_Check(x) || (PyTuple_Check(x) && container_of(holder) != Container::none)) return;
  const auto restore = [&](nb::handle entry) { return restored(entry, 0); };
  // A tuple that cannot be built again, such as a result of scipy.stats, is changed in place.
  for (Py_ssize_t k = 0; PyTuple_Check(x) && k < PyTuple_GET_SIZE(x); ++k) {
    nb::object fresh = restore(PyTuple_GET_ITEM(x, k));
    const nb::object old = nb::steal(PyTuple_GET_ITEM(x, k));
    PyTuple_SET_ITEM(x, k, fresh.release().ptr());
  }
  if (PyType_Check(x)) {
    // From Python 3.12 on, a built-in type has no dict there.
    if (!PyType_HasFeature(reinterpret_cast<PyTypeObject*>(x), Py_TPFLAGS_HEAPTYPE)) return;
    restore_in(reinterpret_cast<PyTypeObject*>(x)->tp_dict);
    return PyType_Modified(reinterpret_cast<PyTypeObject*>(x));
  }
  if (!any_link(holder, [&](nb::handle entry) { return needs_restoring(entry, 0); })) return;
  if (PyCell_Check(x)) {
    PyCell_Set(x, restore(PyCell_GET(x)).ptr());
    return;
  }
  for (const Container kind : {Container::list, Container::dict, Container::dataclass}) {
    const bool is_of_kind = kind == Container::list   ? PyList_Check(x) != 0
                            : kind == Container::dict ? PyDict_Check(x) != 0
                                                      : true;
    if (!is_of_kind) continue;
    if (Contents contents(holder, kind); contents.replace(restore)) contents.write_to(holder);
  }
  if (any_link(holder, [&](nb::handle entry) { return needs_restoring(entry, 0); })) {
    invoke(nb::module_::import_("lastbit._captures").attr("replace_members"), holder,
           nb::cpp_function(restore));
  }
}

void Arguments::drop_unused_copies() {
  for (Copy& entry : copies_ | std::views::reverse) {
    if (!entry.copy || Py_REFCNT(entry.copy.ptr()) > 1) continue;
    originals_.erase(entry.copy.ptr());
    entry.copy.reset();
  }
}

// Visits the objects in the function's reach, the nearest first, until `visit` returns false.
template <class Visitor>
void Arguments::search(nb::handle result, const Visitor& visit) {
  Captures reached;
  reached.add(result);
  reached.add(function_);
  for (const nb::object& argument : given_) reached.add(argument);
  std::size_t objects = 0;
  std::size_t namespaces = 0;
  for (std::size_t limit = 0; limit < 4 * Captures::kFar; limit = 4 * limit + 16) {
    const bool is_complete = reached.explore(limit);
    while (objects < reached.objects().size()) {
      if (!visit(reached.objects()[objects++])) return;
    }
    while (namespaces < reached.namespaces().size()) {
      if (!visit(reached.namespaces()[namespaces++])) return;
    }
    if (is_complete) return;
  }
}

bool Arguments::has_escaped() {
  bool is_found = false;
  search({}, [&](nb::handle holder) {
    is_found = any_link(holder, [&](nb::handle entry) { return needs_restoring(entry, 0); });
    return !is_found;
  });
  return is_found;
}

nb::object Arguments::restore(nb::object result, bool writes_back) {
  result = restored(result, 0);
  for (const Copy& entry : copies_) {
    if (!entry.before) continue;
    Contents contents(entry.copy, entry.before->kind);
    contents.replace([&](nb::handle value) { return restored(value, 0); });
    if (writes_back && !contents.is_same(*entry.before)) contents.write_to(entry.original);
  }
  drop_unused_copies();
  const auto is_unfinished = [&] { return trace_.has_stand_ins() || !originals_.empty(); };
  if (!is_unfinished()) return result;
  // What this misses, such as a generator's frame, keeps a stand-in that passes for its array.
  search(result, [&](nb::handle holder) {
    restore_in(holder);
    if (!originals_.empty()) drop_unused_copies();
    return is_unfinished();
  });
  return result;
}

}  // namespace lastbit::python
