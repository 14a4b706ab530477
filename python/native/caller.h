// The arrays of one call, and the library that they come from.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "arrays.h"
#include "lastbit/tensor.h"

namespace lastbit::python {

class Caller final : public Library {
 public:
  explicit Caller(std::span<nb::object> results) : Library(kNumPyPromotion), results_(results) {}
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() override {
    if (adapter_->hides_stream && stream_) wait_for_gpu();
  }

  // The array must outlive the Caller.
  void add(nb::handle array, View& view, const Site& site);
  // After the last `add`: whether the engine can run on the views. If not, `adapter` takes over.
  bool settle();
  // After a `settle` that gave false: whether the engine can run all the same, if it writes to no
  // argument and PyTorch::track then hears of the results.
  bool only_needs_backward() const;
  const Adapter& adapter() const { return *adapter_; }

  // With no arrays, results are Python numbers, or NumPy scalars after this.
  void prefer_numpy_scalars() { has_numpy_ = true; }
  nb::object take_result(int index);
  // run(), after which the library hears that `arrays` were written: also if a signal stopped it.
  template <class Run>
  void write(std::span<const nb::handle> arrays, const Run& run) {
    try {
      run();
    } catch (const nb::python_error&) {
      if (interrupted_) report_written(arrays);
      throw;
    }
    report_written(arrays);
  }

  void* allocate(const View& layout, int result) override;
  void* stream(Device device) override;
  void compute(const std::function<void()>& work) override;
  void poll() override;

 private:
  void join(const Adapter& adapter, nb::handle array);
  bool is_plain(nb::handle array, const Adapter& adapter);
  void report_written(std::span<const nb::handle> arrays) const;
  nb::object new_foreign_array(const View& layout, void*& data);
  void wait_for_gpu() noexcept;

  std::span<nb::object> results_;
  std::vector<nb::object> kept_;
  std::vector<Tensor> graph_scratch_;
  std::optional<void*> stream_;  // of `gpu_`, once the engine has asked for it
  Device gpu_;
  nb::handle like_;  // an array of the adapter's
  const Adapter* adapter_ = &numpy_adapter();
  PyThreadState* thread_ = nullptr;  // while `compute` has let the GIL go
  bool interrupted_ = false;
  bool readable_ = true;
  bool tracked_ = false;  // by PyTorch's autograd
  bool has_numpy_ = false;
  bool has_integers_ = false;  // or bools
  bool has_0d_array_ = false;
};

}  // namespace lastbit::python
