// Nests of tuples, lists, dicts and dataclasses, as a fused function returns them. Anything else is
// a leaf.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "interpreter.h"

namespace lastbit::python {

using Objects = std::vector<nb::object>;

nb::list to_list(std::span<const nb::object> objects);
Objects to_objects(nb::handle sequence);

Objects leaves_of(nb::handle tree);
// A copy of the tree with other leaves.
nb::object with_leaves(nb::handle tree, const Objects& leaves);
// The leaves of `out=`, which must be `count`. None stands for that many Nones.
Objects outs_for(std::string_view name, nb::handle out, std::size_t count);

// Whether a leaf refers to such an object, through a few attributes or containers at most.
bool holds(nb::handle leaf, const std::function<bool(nb::handle)>& is_wanted);

}  // namespace lastbit::python
