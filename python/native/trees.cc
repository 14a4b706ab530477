#include "trees.h"

#include <string>
#include <unordered_set>
#include <utility>

#include "arrays.h"
#include "trace.h"

namespace lastbit::python {
namespace {

constexpr int kMaxDepth = 64;
constexpr int kMaxReferences = 4;

enum class Shape : u8 { leaf, tuple, named_tuple, list, dict, dataclass };

Shape shape_of(nb::handle tree) {
  PyObject* const node = tree.ptr();
  if (PyTuple_CheckExact(node)) return Shape::tuple;
  if (PyList_CheckExact(node)) return Shape::list;
  if (PyDict_CheckExact(node)) return Shape::dict;
  if (PyTuple_Check(node)) return nb::hasattr(tree, "_make") ? Shape::named_tuple : Shape::leaf;
  const bool is_of_a_class = (Py_TYPE(node)->tp_flags & Py_TPFLAGS_HEAPTYPE) != 0;
  // A dataclass that is also a dict keeps each value twice.
  return is_of_a_class && as_stand_in(tree) == nullptr && !PyDict_Check(node) &&
                 adapter_of(tree) == nullptr && nb::hasattr(tree.type(), "__dataclass_fields__")
             ? Shape::dataclass
             : Shape::leaf;
}

nb::object imported(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

// The keys of a dict, or the names of a dataclass's fields that are set.
Objects keys_of(nb::handle tree, Shape shape) {
  if (shape == Shape::dict) return to_objects(tree);
  Objects names;
  for (const nb::handle field : invoke(imported("dataclasses", "fields"), tree)) {
    if (nb::object name = field.attr("name"); nb::hasattr(tree, name))
      names.push_back(std::move(name));
  }
  return names;
}

template <class Visit>
void each_child(nb::handle tree, Shape shape, const Visit& visit) {
  if (shape == Shape::dict || shape == Shape::dataclass) {
    for (const nb::object& key : keys_of(tree, shape))
      visit(shape == Shape::dict ? nb::object(tree[key]) : nb::getattr(tree, key));
  } else {
    for (const nb::handle item : tree) visit(item);
  }
}

Shape checked_shape(nb::handle tree, int depth) {
  if (depth > kMaxDepth) throw ValueError("fuse: the results are nested too deeply");
  return shape_of(tree);
}

void add_leaves(nb::handle tree, int depth, Objects& leaves) {
  const Shape shape = checked_shape(tree, depth);
  if (shape == Shape::leaf) {
    leaves.push_back(nb::borrow(tree));
  } else {
    each_child(tree, shape, [&](nb::handle child) { add_leaves(child, depth + 1, leaves); });
  }
}

// Takes its leaves from the front of `leaves`.
nb::object rebuilt(nb::handle tree, int depth, std::span<const nb::object>& leaves) {
  const Shape shape = checked_shape(tree, depth);
  if (shape == Shape::leaf) {
    if (leaves.empty()) throw ValueError("fuse: the results changed while they were computed");
    return std::exchange(leaves, leaves.subspan(1)).front();
  }
  nb::list children;
  each_child(tree, shape,
             [&](nb::handle child) { children.append(rebuilt(child, depth + 1, leaves)); });
  if (shape == Shape::list) return children;
  if (shape == Shape::tuple) return checked(PyList_AsTuple(children.ptr()));
  if (shape == Shape::named_tuple) return invoke(tree.attr("_make"), children);
  // Without __init__ and __setattr__, since a dataclass may have a __post_init__, or be frozen.
  const bool is_dict = shape == Shape::dict;
  nb::object copy = is_dict ? nb::dict() : invoke(imported("copy", "copy"), tree);
  const auto set = is_dict ? PyDict_SetItem : PyObject_GenericSetAttr;
  for (std::size_t k = 0; const nb::object& key : keys_of(tree, shape)) {
    if (set(copy.ptr(), key.ptr(), checked(PySequence_GetItem(children.ptr(), k++)).ptr()) != 0)
      throw nb::python_error();
  }
  return copy;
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

Objects leaves_of(nb::handle tree) {
  constexpr int kUsualLeaves = 8;
  Objects leaves;
  leaves.reserve(kUsualLeaves);
  add_leaves(tree, 0, leaves);
  return leaves;
}

nb::object with_leaves(nb::handle tree, const Objects& leaves) {
  std::span<const nb::object> left = leaves;
  return rebuilt(tree, 0, left);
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

// By the garbage collector's links, which runs no Python code. Classes, modules and functions would
// lead to everything.
bool holds(nb::handle leaf, const std::function<bool(nb::handle)>& is_wanted) {
  if (PyObject_IS_GC(leaf.ptr()) == 0) return false;
  std::vector<PyObject*> reached{leaf.ptr()};
  std::unordered_set<PyObject*> seen;
  const visitproc reach = [](PyObject* object, void* objects) {
    static_cast<std::vector<PyObject*>*>(objects)->push_back(object);
    return 0;
  };
  for (int distance = 0; distance <= kMaxReferences; ++distance) {
    for (PyObject* const object : std::exchange(reached, {})) {
      if (is_wanted(object)) return true;
      if (distance < kMaxReferences && PyObject_IS_GC(object) != 0 && !PyType_Check(object) &&
          !PyModule_Check(object) && !PyFunction_Check(object) && seen.insert(object).second) {
        Py_TYPE(object)->tp_traverse(object, reach, &reached);
      }
    }
  }
  return false;
}

}  // namespace lastbit::python
