#include "captures.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "stand_in.h"

namespace lastbit::python {
namespace {

constexpr std::size_t kMostAnswers = 4096;
constexpr int kMaxModuleDepth = 3;  // as in package.module.array
constexpr Py_ssize_t kLongSequence = 256;

// What lastbit/_captures.py says of a code object, a class or a module's globals, asked once.
nb::object answer_for(nb::handle subject) {
  struct Answers {
    nb::object inspect = nb::module_::import_("lastbit._captures").attr("inspect");
    // Each subject is kept, so that its address is not reused.
    std::unordered_map<const PyObject*, std::pair<nb::object, nb::object>> known;
  };
  static Answers* instance = nullptr;  // NOLINT(misc-const-correctness): returned as mutable
  Answers& answers = lazily(instance, [] { return new Answers; });
  if (const auto found = answers.known.find(subject.ptr()); found != answers.known.end())
    return found->second.second;
  nb::object answer = call_with(answers.inspect, subject);
  if (answers.known.size() == kMostAnswers) std::exchange(answers.known, {}).clear();
  answers.known.try_emplace(subject.ptr(), nb::borrow(subject), answer);
  return answer;
}

std::span<PyObject* const> items_of(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<std::size_t>(Py_SIZE(sequence.ptr()))};
}

// Such as a history of losses, which is taken to hold nothing else.
bool is_long_run_of_atoms(nb::handle object) {
  if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr())) return false;
  const auto items = items_of(object);
  return std::ssize(items) > kLongSequence && is_atom(items.front()) && is_atom(items.back());
}

Extent extent_of(Captures::Array& array) {
  if (!array.extent) array.extent = Extent::of(array.object, *array.adapter);
  return *array.extent;
}

}  // namespace

bool is_atom(nb::handle object) {
  PyObject* const x = object.ptr();
  return PyFloat_CheckExact(x) || PyLong_Check(x) || x == Py_None || PyUnicode_Check(x) ||
         PyBytes_Check(x) || PyComplex_Check(x) || is_numpy_scalar(object);
}

bool is_users(nb::handle globals) { return answer_for(globals).is(Py_True); }

void Captures::add(nb::handle root) {
  if (root.ptr() == nullptr || is_atom(root) || PyModule_Check(root.ptr()) ||
      as_stand_in(root) != nullptr) {
    return;
  }
  if (seen_.add(root).second) objects_.push_back(nb::borrow(root));
}

void Captures::add_locals(const PyFrameObject* outer) {
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame && frame.ptr() != reinterpret_cast<const PyObject*>(outer)) {
    auto* const fields = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const nb::object locals = checked(PyFrame_GetLocals(fields));
    for (const nb::handle value : checked(PyMapping_Values(locals.ptr()))) add(value);
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(fields)));
  }
}

bool Captures::explore(std::size_t limit) {
  if (limit_ == 0) root_count_ = objects_.size();
  limit_ = limit;
  while (!is_complete() && objects_.size() <= limit) {
    expand(objects_[expanded_]);
    // An object whose links passed the limit is expanded again next time.
    if (objects_.size() <= limit) ++expanded_;
  }
  return is_complete();
}

void Captures::expand(nb::handle object) {
  PyObject* const x = object.ptr();
  if (PyFunction_Check(x)) return expand_function(object);
  if (PyType_Check(x)) {
    if ((reinterpret_cast<PyTypeObject*>(x)->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0) return;
    const nb::object answer = answer_for(object);
    const auto facts = items_of(answer);
    needs_tensors = needs_tensors || facts[1] == Py_True;
    needs_ndarrays = needs_ndarrays || facts[2] == Py_True;
    if (facts[0] != Py_True) return;
    const auto members = nb::borrow<nb::dict>(reinterpret_cast<PyTypeObject*>(x)->tp_dict);
    for (const auto [name, member] : members) {
      // Of the special names only methods matter; the others lead to annotations and the like.
      const bool is_special =
          PyUnicode_Check(name.ptr()) && std::string_view(nb::str(name).c_str()).starts_with("__");
      if (!is_special || PyFunction_Check(member.ptr())) add(member);
    }
    for (const nb::handle base : nb::handle(reinterpret_cast<PyTypeObject*>(x)->tp_bases))
      add(base);
    return;
  }
  if (is_long_run_of_atoms(object)) return;
  const bool is_builtin = PyList_Check(x) || PyTuple_Check(x) || PyDict_Check(x) || PyCell_Check(x);
  if (const Adapter* const adapter = is_builtin ? nullptr : adapter_of(object)) {
    if (adapter->is_immutable) return;
    arrays_.push_back({object, adapter});
    has_pandas = has_pandas || adapter->is_pandas;
    if (adapter->gradient_of) return add(call_with(adapter->gradient_of, object));
  }
  if (PyDict_Check(x) && PyDict_GET_SIZE(x) > 0) {
    // The keys of one dict are mostly of one kind.
    const auto entries = nb::borrow<nb::dict>(object);
    for (auto entry = entries.begin(); entry != entries.end() && !is_atom((*entry).first); ++entry)
      keys_.add((*entry).first);
  }
  if (PyObject_IS_GC(x) == 0 || Py_TYPE(x)->tp_traverse == nullptr) return;
  const visitproc visit = [](PyObject* linked, void* self) {
    auto& captures = *static_cast<Captures*>(self);
    captures.add(linked);
    return captures.objects_.size() > captures.limit_ ? 1 : 0;
  };
  Py_TYPE(x)->tp_traverse(x, visit, this);
}

// A library's function is followed only into its closure, where a decorator keeps the user's.
void Captures::expand_function(nb::handle function) {
  PyObject* const x = function.ptr();
  for (PyObject* const part :
       {PyFunction_GetClosure(x), PyFunction_GetDefaults(x), PyFunction_GetKwDefaults(x)}) {
    add(part);
  }
  const nb::handle globals = PyFunction_GetGlobals(x);
  if (!is_users(globals)) return;
  const nb::object code = answer_for(PyFunction_GetCode(x));
  const auto facts = items_of(code);
  add_named(globals, facts[0], facts[1], 0);
  asks_for_types = asks_for_types || facts[2] == Py_True;
  has_writes = has_writes || facts[3] == Py_True;
  hides_writes = hides_writes || facts[4] == Py_True;
  has_pandas = has_pandas || facts[5] == Py_True;
  needs_tensors = needs_tensors || facts[6] == Py_True;
  needs_ndarrays = needs_ndarrays || facts[7] == Py_True;
  needs_jax_arrays = needs_jax_arrays || facts[8] == Py_True;
  add(reinterpret_cast<PyFunctionObject*>(x)->func_dict);
}

void Captures::add_named(nb::handle space, nb::handle names, nb::handle attributes, int depth) {
  if (std::ranges::none_of(namespaces_, [&](nb::handle other) { return other.is(space); }))
    namespaces_.push_back(nb::borrow(space));
  for (PyObject* const name : items_of(names)) {
    const nb::object value = nb::borrow(PyDict_GetItemWithError(space.ptr(), name));
    add(value);
    if (!value || !PyModule_Check(value.ptr()) || depth == kMaxModuleDepth) continue;
    const nb::handle inner = PyModule_GetDict(value.ptr());
    if (is_users(inner)) add_named(inner, attributes, attributes, depth + 1);
  }
}

std::span<const Captures::Array> Captures::arrays() {
  for (Array& array : arrays_) extent_of(array);
  return arrays_;
}

bool Captures::meets(nb::handle array, const Extent& extent) {
  return contains(array) ||
         extents_.any(extent, arrays_.size(), [&](std::size_t k) { return extent_of(arrays_[k]); });
}

}  // namespace lastbit::python
