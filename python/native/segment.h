// The steps of a fused function between two breaks: one Recording, and the arrays it will run on.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "address_map.h"
#include "extents.h"
#include "recorded.h"

namespace lastbit::python {

// A step that cannot join the segment. Where no break is possible, it is the refusal.
struct Break : TypeError {
  using TypeError::TypeError;
};
// One that a new segment could take.
struct Restart : Break {
  using Break::Break;
};

// An array as a Recording sees it.
struct Described {
  Described(nb::handle array, Site site);

  const Adapter& adapter;
  View view;  // its dtype and shape at least
  bool is_readable = false;
  bool is_weak = false;
  Extent extent;
};

class Segment {
 public:
  // So that there is room for the cotangents and tangents of derived recordings.
  static constexpr int kMaxInputs = kMaxArrays / 4;

  Segment();

  // Follows the library's rules from now on, unless one of higher priority has been seen.
  void join(const Adapter& library);
  std::optional<Expr> find(nb::handle array) const;
  // Throws a Restart unless the array can run in one call with the others.
  void check_fits(nb::handle array, const Described& described);
  Expr add(nb::handle array, const Described& described);

  // Call these before a view of an input is recorded, and before a write to an input or its view.
  // They throw a Restart for what the library's autograd or compiler could not express.
  void will_view(const Expr& input, bool checks);
  void will_write(const Expr& input, bool checks);
  Objects written() const;
  bool has_writes() const { return !written_.empty(); }
  bool writes_to(const Extent& extent);
  // A backward pass recomputes from the inputs, so it needs copies of those that a later segment
  // may write to.
  void shield_inputs();

  // Whether autograd follows one of the inputs.
  bool needs_gradient();
  // Null unless autograd must be told that one of `values` and the written inputs is computed from
  // another. Else a Linker of lastbit/_adapters/_links.py, and the order in which it takes them.
  nb::object linker(std::string_view name, std::span<const Expr> values, bool writes_later,
                    std::vector<int>& order);

  bool was_tracking() const { return was_tracking_; }
  // Whether autograd has been turned on or off since the first array joined.
  bool has_other_mode() const;
  Recorded finish(std::string_view name, std::span<const Expr> results);
  // In the mode in which it was recorded. An out may be None, and the log null.
  Objects run(std::string_view name, std::span<const Expr> results, const Objects& outs,
              nb::handle log);

  std::unique_ptr<Recording> recording;
  Objects inputs;
  const Adapter* adapter = &numpy_adapter();
  nb::handle kind = ndarray_type;  // the type of an array of that library
  bool elementwise = true;         // no sum, slice or transposition
  bool has_numpy_scalars = false;
  bool has_other_orders = false;  // some value may not have its dimensions in row-major order

 private:
  struct Slot {
    Expr value;
    Extent extent;
    bool is_viewed = false;
    bool is_written = false;
  };

  void entangle(nb::handle joining);

  // Whether writes are known to go straight to memory, so that overlaps need no check.
  bool writes_in_place();
  // Whether a slot that is written is also read through a view or another input.
  bool is_read_otherwise(std::size_t slot);

  std::vector<Slot> slots_;
  AddressMap<std::size_t> slot_of_;
  std::vector<std::size_t> written_;  // slots
  ExtentIndex written_extents_;
  ExtentIndex extents_;
  std::optional<bool> is_eager_;  // PyTorch neither differentiates nor traces; once asked for
  bool has_only_plain_tensors_ = true;
  std::optional<Device> device_;
  bool was_tracking_ = false;
  bool is_entangled_ = false;         // memory that is written is also read through another view
  std::size_t untracked_inputs_ = 0;  // the first so many are known to need no gradient
  std::size_t plain_inputs_ = 0;      // the first so many are known to take writes in place
};

}  // namespace lastbit::python
