#include "backends/cuda/half_tables.h"

#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <tuple>

#include "backends/cuda/backend.h"
#include "backends/cuda/device/interface.h"
#include "backends/cuda/driver.h"

namespace lastbit::cuda {
namespace {

class OwnStream final : public Library {
 public:
  OwnStream() : Library({}) {
    check(api_.create_stream(&stream_, CU_STREAM_NON_BLOCKING), "create a stream");
  }
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream() override { api_.destroy_stream(stream_); }

  void* allocate(const View& /*layout*/, int /*result*/) override {
    throw std::logic_error("filling a table takes no scratch memory");
  }
  CUstream get() const { return stream_; }
  void* stream(Device /*device*/) override { return stream_; }

 private:
  const Driver& api_ = driver();
  CUstream stream_ = nullptr;
};

// A table that `fill` queues the work for, at the first call with these keys.
template <class Fill, class... Keys>
u16* cached(Fill fill, Keys... keys) {
  static std::mutex mutex;
  static auto* const kTables = new std::map<std::tuple<Keys...>, u16*>;
  const std::scoped_lock lock(mutex);
  u16*& known = (*kTables)[{keys...}];
  if (known != nullptr) return known;

  const Driver& api = driver();
  const BesideCapture beside;
  OwnStream own;
  CUdeviceptr table = 0;
  check(api.allocate(&table, kTableBytes), "allocate a table");
  try {
    fill(table, own);
    check(api.synchronise(own.get()), "fill a table");
  } catch (...) {
    api.free(table);
    throw;
  }
  known = std::bit_cast<u16*>(table);
  return known;
}

}  // namespace

u16* every_half(Device device) {
  std::vector<u16> values;
  const auto fill = [&](CUdeviceptr table, OwnStream& own) {
    values.resize(kTableSize);
    std::iota(values.begin(), values.end(), u16{0});
    check(driver().copy_to_device(table, values.data(), kTableBytes, own.get()), "fill a table");
  };
  return cached(fill, device.gpu);
}

u16* half_table(const Node& node, Device device) {
  const auto fill = [&](CUdeviceptr table, OwnStream& own) {
    const View from(every_half(device), {kTableSize}, device);
    const View to(std::bit_cast<u16*>(table), {kTableSize}, device);
    std::array<const View*, 2> views = {&from, &to};
    const Kernel kernel(table_program(node));
    backend().compile(kernel)->run({from.shape, views, {}, device}, own);
  };
  return cached(fill, device.gpu, node.op, node.dtype);
}

Plan table_plan(u16* arguments, u16* results) {
  const View from(arguments, {kTableSize});
  const View to(results, {kTableSize});
  return {from.shape, std::array{&from, &to}, 1};
}

}  // namespace lastbit::cuda
