#include "trees.h"

#include <structmember.h>

#include <algorithm>
#include <string>
#include <utility>

#include "arrays.h"

namespace lastbit::python {
namespace {

constexpr int kMaxDepth = 64;

void check(int status) {
  if (status != 0) throw nb::python_error();
}

// Other subclasses of dict may keep more state than their entries.
bool is_standard_dict(nb::handle object) {
  static const nb::object* instance = nullptr;
  const nb::object& with_default = lazily(instance, [] {
    return new nb::object(nb::module_::import_("collections").attr("defaultdict"));
  });
  return PyDict_CheckExact(object.ptr()) || PyODict_CheckExact(object.ptr()) ||
         object.type().is(with_default);
}

// One with a __new__ or __del__ of its own is more than its attributes, and cannot be copied.
bool is_plain_dataclass(nb::handle object) {
  static const nb::handle kFields = PyUnicode_InternFromString("__dataclass_fields__");
  const PyTypeObject* const type = Py_TYPE(object.ptr());
  return type->tp_new == PyBaseObject_Type.tp_new && type->tp_finalize == nullptr &&
         nb::hasattr(object.type(), kFields) && adapter_of(object) == nullptr;
}

// Also a struct sequence that is no more than its items, such as the pair that torch.max gives.
bool is_named_tuple(nb::handle tuple) {
  if (nb::hasattr(tuple, "_make")) return true;
  return Py_TYPE(tuple.ptr())->tp_new != nullptr &&
         nb::getattr(tuple.type(), "n_fields", nb::none()).equal(nb::int_(nb::len(tuple)));
}

void add_attributes(nb::handle object, Contents& contents) {
  if (const nb::object attributes = nb::steal(PyObject_GenericGetDict(object.ptr(), nullptr))) {
    for (const auto [name, value] : nb::borrow<nb::dict>(attributes)) {
      contents.keys.push_back(nb::borrow(name));
      contents.values.push_back(nb::borrow(value));
    }
  } else {
    PyErr_Clear();  // it has only slots
  }
  for (const PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    for (const PyMemberDef* slot = type->tp_members; slot != nullptr && slot->name != nullptr;
         ++slot) {
      if (slot->type != T_OBJECT_EX) continue;
      PyObject* const value =
          *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object.ptr()) + slot->offset);
      if (value == nullptr) continue;
      contents.keys.push_back(checked(PyUnicode_InternFromString(slot->name)));
      contents.values.push_back(nb::borrow(value));
    }
  }
}

bool are_same(const Objects& a, const Objects& b) {
  return std::ranges::equal(a, b, [](nb::handle x, nb::handle y) { return x.is(y); });
}

nb::object mapped_at(int depth, nb::handle tree, const Replace& replacement,
                     std::optional<Container> only) {
  const Container kind = container_of(tree);
  if (kind == Container::none || kind != only.value_or(kind)) return replacement(tree);
  check_depth(depth + 1);
  Contents contents(tree, kind);
  const Objects before = contents.values;
  for (nb::object& value : contents.values) value = mapped_at(depth + 1, value, replacement, only);
  return are_same(before, contents.values) ? nb::borrow(tree) : contents.like(tree);
}

}  // namespace

nb::list to_list(std::span<const nb::object> objects) {
  nb::list list;
  for (const nb::object& object : objects) list.append(object);
  return list;
}

Objects to_objects(nb::handle sequence) {
  Objects objects;
  for (const nb::handle item : sequence) objects.push_back(nb::borrow(item));
  return objects;
}

Container container_of(nb::handle object) {
  PyObject* const node = object.ptr();
  if (PyTuple_CheckExact(node)) return Container::tuple;
  if (PyList_CheckExact(node)) return Container::list;
  if (PyDict_Check(node)) return is_standard_dict(object) ? Container::dict : Container::none;
  if (PyTuple_Check(node)) return is_named_tuple(object) ? Container::named_tuple : Container::none;
  return is_plain_dataclass(object) ? Container::dataclass : Container::none;
}

void check_depth(int depth) {
  if (depth <= kMaxDepth) return;
  throw ValueError("fuse: the arguments or results are nested too deeply, past " +
                   std::to_string(kMaxDepth) + " containers");
}

Contents::Contents(nb::handle container, Container its_kind) : kind(its_kind) {
  if (kind == Container::dataclass) {
    add_attributes(container, *this);
  } else if (kind != Container::dict) {
    PyObject* const* const items = PySequence_Fast_ITEMS(container.ptr());
    values.reserve(Py_SIZE(container.ptr()));
    for (PyObject* const item : std::span(items, Py_SIZE(container.ptr())))
      values.push_back(nb::borrow(item));
  } else {
    // An OrderedDict keeps its order apart from the entries.
    keys = to_objects(PyODict_Check(container.ptr()) ? nb::borrow(container)
                                                     : checked(PyDict_Keys(container.ptr())));
    for (const nb::object& key : keys)
      values.push_back(checked(Py_XNewRef(PyDict_GetItemWithError(container.ptr(), key.ptr()))));
  }
}

bool Contents::is_same(const Contents& other) const {
  return are_same(keys, other.keys) && are_same(values, other.values);
}

bool Contents::replace(const Replace& replacement) {
  bool has_changed = false;
  for (Objects* const objects : {&keys, &values}) {
    for (nb::object& object : *objects) {
      nb::object other = replacement(object);
      has_changed = has_changed || !other.is(object);
      object = std::move(other);
    }
  }
  return has_changed;
}

nb::object Contents::like(nb::handle model) const {
  if (kind == Container::list) return to_list(values);
  if (kind == Container::named_tuple)
    return invoke(nb::getattr(model, "_make", model.type()), to_list(values));
  if (kind == Container::tuple) return checked(PyList_AsTuple(to_list(values).ptr()));
  const nb::object fresh =
      kind == Container::dataclass
          ? checked(PyBaseObject_Type.tp_new(Py_TYPE(model.ptr()), nb::tuple().ptr(), nullptr))
      : PyDict_CheckExact(model.ptr()) ? nb::dict()
                                       : invoke(model.attr("copy"));
  write_to(fresh);
  return fresh;
}

void Contents::write_to(nb::handle container) const {
  PyObject* const target = container.ptr();
  if (kind == Container::list)
    return check(PyList_SetSlice(target, 0, PY_SSIZE_T_MAX, to_list(values).ptr()));
  // Entries under unchanged keys stay in place, for other threads that read them meanwhile.
  const Contents old(container, kind);
  std::size_t kept = 0;
  while (kept < std::min(keys.size(), old.keys.size()) && keys[kept].is(old.keys[kept])) ++kept;
  const bool is_dict = kind == Container::dict;
  for (const nb::object& key : std::span(old.keys).subspan(kept)) {
    check(is_dict ? PyObject_DelItem(target, key.ptr())
                  : PyObject_GenericSetAttr(target, key.ptr(), nullptr));
  }
  for (std::size_t k = 0; k < keys.size(); ++k) {
    if (k < kept && values[k].is(old.values[k])) continue;
    check((is_dict ? PyObject_SetItem : PyObject_GenericSetAttr)(target, keys[k].ptr(),
                                                                 values[k].ptr()));
  }
}

nb::object mapped(nb::handle tree, const Replace& replacement, std::optional<Container> only) {
  return mapped_at(0, tree, replacement, only);
}

Objects leaves_of(nb::handle tree) {
  Objects leaves;
  mapped(tree, [&](nb::handle leaf) { return leaves.emplace_back(nb::borrow(leaf)); });
  return leaves;
}

nb::object with_leaves(nb::handle tree, const Objects& leaves) {
  std::size_t taken = 0;
  return mapped(tree, [&](nb::handle) {
    if (taken == leaves.size()) throw ValueError("fuse: a nest changed while it was computed");
    return leaves[taken++];
  });
}

Objects outs_for(std::string_view name, nb::handle out, std::size_t count) {
  if (out.is_none()) return {count, nb::none()};
  Objects outs = leaves_of(out);
  if (outs.size() != count) {
    throw ValueError(Site{name, "out"} + "has " + std::to_string(outs.size()) + " entries for " +
                     std::to_string(count) + " results");
  }
  return outs;
}

}  // namespace lastbit::python
