// Which Python objects are arrays, of which library, and their views.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "exposed.h"
#include "interpreter.h"
#include "lastbit/library.h"
#include "ndarray.h"
#include "pytorch.h"
#include "values.h"

namespace lastbit::python {

// The fields of a lastbit._adapters.Adapter, which documents them. A hook that is None is null.
struct Adapter {
  explicit Adapter(nb::handle adapter);
  Promotion promotion() const;
  // Whether its autograd is on.
  bool tracks() const;
  // The library's own object for a dtype.
  nb::handle dtype(DType type) const;

  nb::object self, library;
  nb::object takes_over, expose, empty, stream, written, adopt, is_tracking, version,
      writes_by_copy, gradient_of;
  std::optional<Promotion> fixed_promotion;  // unless it is a property
  const DLPackExchangeAPI* exchange = nullptr;
  std::unique_ptr<const PyTorch> pytorch;
  int priority;
  bool direct, accepts_numpy, strong_scalars, has_scalars, is_immutable, hides_stream, has_labels,
      is_pandas;
  mutable std::array<nb::object, kDTypeCount> dtypes;
};

const Adapter& numpy_adapter();
const Adapter& intern_adapter(nb::handle adapter);
// Null for what is no array.
const Adapter* adapter_of(nb::handle object);
// The same, but that is refused.
const Adapter& require_adapter(nb::handle object, const Site& site);

inline bool is_array(nb::handle x) { return adapter_of(x) != nullptr && !is_numpy_scalar(x); }

// Whether a fused function gets a stand-in for this. Lists, numbers and NumPy scalars stay as they
// are, so that Python can loop and branch on them.
bool takes_stand_in(nb::handle object);

// False if the engine cannot use the array's memory as it is. Adds to `kept` what the view needs.
bool read_array(nb::handle array, const Adapter& adapter, View& view,
                std::vector<nb::object>& kept);

}  // namespace lastbit::python
