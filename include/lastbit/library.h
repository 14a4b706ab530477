// What the engine asks of the array library that a call comes from.
#pragma once

#include <functional>

#include "lastbit/dtype.h"
#include "lastbit/view.h"

namespace lastbit {

// The rules on which array libraries disagree. The defaults are the C++ interface's.
struct Promotion {
  DType default_float = DType::float32;  // for integers with a float number
  DType default_integer = DType::int64;  // for bools with an integer number
  bool integers_widen_floats = false;    // NumPy: exp(int8) and int32 + float32 are float64
  bool scalars_are_weak = false;         // PyTorch: a 0-d array only raises the kind of others
  bool caps_at_32_bits = false;          // JAX without x64: uint32 with int32 gives int32
  bool sums_are_signed = false;          // PyTorch: a sum of unsigned integers is int64
  bool checks_exponents = false;  // NumPy: negative integer exponents are refused in arrays too
  DType power_of_bools = DType::int32;  // and their square

  friend constexpr bool operator==(Promotion, Promotion) = default;
};

inline constexpr Promotion kNumPyPromotion{.default_float = DType::float64,
                                           .integers_widen_floats = true,
                                           .checks_exponents = true,
                                           .power_of_bools = DType::int8};
inline constexpr Promotion kTorchPromotion{
    .scalars_are_weak = true, .sums_are_signed = true, .power_of_bools = DType::int64};

// Lives for one call. Only the calling thread uses it, and within `compute` only to `poll`.
class Library {
 public:
  static constexpr int kScratch = -1;

  explicit Library(Promotion rules) : promotion(rules) {}
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  virtual ~Library() = default;

  // Memory for an array like `layout`, whose strides are a dense order of its dimensions. It
  // becomes result number `result`. kScratch is asked for on a GPU only: keep that memory until the
  // call returns, and then reuse it only in the order of the stream.
  virtual void* allocate(const View& layout, int result) = 0;

  // The CUstream on which to order work for a GPU.
  virtual void* stream(Device device) = 0;

  // Runs work that may take long, such as a large array or a compilation: the place to release an
  // interpreter's lock.
  virtual void compute(const std::function<void()>& work) { work(); }

  // Called about every 50 ms of a long computation on the CPU, while no thread is at work. Throwing
  // stops the call, and leaves its outputs partly written.
  virtual void poll() {}
  void poll_unless_updating() {
    if (!updates_inputs) poll();
  }

  Promotion promotion;
  // The engine sets this before it writes to memory that the call takes as an input. Such a call is
  // not polled: stopped halfway, it could be neither undone nor repeated.
  bool updates_inputs = false;
};

}  // namespace lastbit
