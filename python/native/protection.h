// A recorded step reads its arrays later, when it runs. Until then the function could change a
// captured one through its own library, so such an array is copied, or made to tell of a write.
#pragma once

#include <vector>

#include "captures.h"

namespace lastbit::python {

class Protection {
 public:
  // `caller` is the frame that called the fused function.
  Protection(Captures& captures, const PyFrameObject* caller)
      : captures_(captures), caller_(caller) {}
  Protection(const Protection&) = delete;
  Protection& operator=(const Protection&) = delete;
  ~Protection() { unlock(); }

  // What to read for the array's present values: itself, or a copy.
  nb::object protect(nb::handle array, const Adapter& adapter, bool must_copy);
  // Notices a write to the array, if its library counts them.
  bool watch(nb::handle array, const Adapter& adapter);
  // Whether NumPy now refuses writes to some array on lastbit's account.
  bool has_locks() const { return !locked_.empty(); }

  // Ends it for all arrays, and refuses the call if one has changed. Views made meanwhile may be
  // among the results and the inputs.
  void release(std::span<const nb::object> results, std::span<const nb::object> inputs);

 private:
  struct Entry {
    nb::object array;
    const Adapter* adapter;
    nb::object version;  // or null
    nb::object copy;     // or null
  };

  static nb::object copy_of(nb::handle array, const Adapter& adapter);
  bool lock(nb::handle array);
  bool is_view_of_locked(nb::handle array) const;
  void unlock();
  void unlock_new_views(std::span<const nb::object> results, std::span<const nb::object> inputs);

  Captures& captures_;
  const PyFrameObject* caller_;
  std::vector<Entry> entries_;
  Objects locked_;
  Objects read_only_;  // arrays on locked memory that were so before
};

TypeError changed_capture();

}  // namespace lastbit::python
