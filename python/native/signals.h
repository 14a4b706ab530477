// Keeps Ctrl-C out of Python code that writes to a caller's arrays in several steps.
#pragma once

namespace lastbit::python {

// While one lives on the main thread, SIGINT, SIGTERM and SIGALRM are only noted, if they have
// handlers. They are raised again when the outermost one ends.
class HeldSignals {
 public:
  explicit HeldSignals(bool wanted);
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

 private:
  bool holds_;
};

}  // namespace lastbit::python
