// Stand-ins for pandas, xarray and masked objects. Their steps are recorded by
// lastbit/_adapters/_labels.py, as steps on plain stand-ins.
#pragma once

#include "trace.h"

namespace lastbit::python {

// Of a stand-in, an array or anything else.
bool has_labels(nb::handle x);
// The plain array of a labelled one, and its Labels.
nb::tuple split(nb::handle array, const Adapter& adapter, const Site& site);
// Null if it has none. A stand-in must have been used in the current segment.
nb::object labels_of(const Trace& trace, nb::handle x, const Site& site);
// Those of a new object like x, which is a gradient or a tangent.
nb::object labels_like(const Trace& trace, nb::handle x, const Site& site);

// Calls that function of the Python module. Its TypeError is a Break.
nb::object ask_labels(const char* function, nb::handle arguments);
// That operation or function of the Memory row, with a labelled argument. `out` may be null.
nb::object record_labelled(const Trace& trace, std::string_view name,
                           std::span<const nb::handle> arguments, nb::handle out);

void bind_labels(nb::module_& module);

}  // namespace lastbit::python
