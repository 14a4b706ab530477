// What the engine asks of a kind of device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ir/kernel.h"
#include "lastbit/library.h"
#include "layout/plan.h"

namespace lastbit {

// One walk over memory. `views` are the Kernel's inputs and then its outputs; they are checked
// already, and broadcast to `shape`.
struct Pass {
  const Dims& shape;
  std::span<const View*> views;
  std::span<const u64> numbers;
  Device device;
  RowAxes rows = {};
  bool outputs_are_fresh = false;  // so no input overlaps them
};

// A Kernel, ready for one kind of device. Safe from many threads.
class Executable {
 public:
  using Jobs = std::vector<std::function<void()>>;

  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  // The pass is not empty, and an output overlaps an input only element for element. Callers hold a
  // DefaultFloatMode.
  virtual void run(const Pass& pass, Library& library) const = 0;
  // None of the passes reads or writes what another writes.
  virtual void run_together(std::span<const Pass> passes, Library& library) const {
    for (const Pass& pass : passes) run(pass, library);
  }
  // Whether its first run would wait for a compiler.
  virtual bool is_new() const { return false; }
  // Adds that work to `jobs`, which may then run side by side.
  virtual void precompile(const Pass& /*pass*/, Library& /*library*/, Jobs& /*jobs*/) const {}
};

// What shapes the division of a Graph into Kernels.
struct Traits {
  int most_operands;   // of a Kernel
  int most_depth;      // of the steps of a long function that one Kernel takes, one after the other
  bool runs_together;  // it pays to give it like passes at once
  // Then no size and no number has a say in a Kernel, but for the length of a row that is held.
  bool compiles;
  i64 hoisted_bytes;  // of work on broadcast operands, kept at once

  // A row is held if one Kernel may sweep it several times.
  i64 longest_row_bytes;
  i64 longest_row_across;  // in terms, where the next row is closer than the next term
  i64 short_row;           // in terms
  i64 least_long_rows;     // with fewer, the device would stand mostly idle
  int kept_cost;           // from which a short row's value is kept between sweeps
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual Traits traits(Device device) const = 0;
  // The Kernel outlives the result.
  virtual std::unique_ptr<Executable> compile(const Kernel& kernel) const = 0;
};

// Defined in backends/backends.cc.
const Backend& backend_of(Device device);

// Side by side, with the library's lock released.
void run_jobs(const Executable::Jobs& jobs, Library& library);

}  // namespace lastbit
