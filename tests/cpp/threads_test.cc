// Calls from many threads and on many, and the rounds of a long call. ThreadSanitizer runs these.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <latch>
#include <thread>
#include <vector>

#include "lastbit/lastbit.h"

namespace lastbit {
namespace {

class Threads : public testing::Test {
 protected:
  void SetUp() override { set_num_threads(3); }
  void TearDown() override { set_num_threads(before_); }

 private:
  int before_ = get_num_threads();
};

std::string bytes_of(const Tensor& x) {
  return {static_cast<const char*>(x.data), static_cast<std::size_t>(x.size() * size_of(x.dtype))};
}

// A table, each walk, sums, draws, and enough new Programs to evict others from the cache.
std::string work_on(const std::vector<float>& values, int caller) {
  const View square(values.data(), {300, 300});
  const View turned = View::strided(values.data(), {300, 300}, {1, 300});
  std::string results = bytes_of(atanh(astype(square, DType::float16)));
  results += bytes_of(atan2(square, turned));
  results += bytes_of(fuse([](const Expr& x) { return sum(exp(x)); })(square));
  results += bytes_of(grad([](const Expr& row, const Expr& x) { return sin(row * x); })(
      View(values.data(), {300}), square));
  results += bytes_of(normal_like(square, {.seed = 1}));
  for (int pattern = 400 * caller; pattern < 400 * (caller + 1); ++pattern) {
    results += bytes_of(fuse([pattern](Expr x) {
      for (int bit = 0; bit < 12; ++bit) x = (pattern >> bit & 1) != 0 ? x + 1 : x * 2;
      return x;
    })(View(values.data(), {2})));
  }
  return results;
}

TEST_F(Threads, ManyCallersGetWhatOneWould) {
  std::vector<float> values(90'000);
  std::ranges::generate(values, [k = 0]() mutable { return static_cast<float>(k++ % 977) / 977; });
  constexpr int kCallers = 6;
  std::array<std::string, kCallers> found;
  std::latch start(kCallers);
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int k = 0; k < kCallers; ++k) {
    callers.emplace_back([&, k] {
      start.arrive_and_wait();
      found[k] = work_on(values, k);
    });
  }
  callers.clear();
  for (int k = 0; k < kCallers; ++k) EXPECT_TRUE(found[k] == work_on(values, k)) << k;
}

struct Stop : std::exception {};

struct Impatient final : Library {
  Impatient() : Library({}) {}
  void* allocate(const View& /*layout*/, int /*result*/) override { return &total; }
  void* stream(Device /*device*/) override { return nullptr; }
  void poll() override {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    throw Stop();
  }

  std::thread::id caller = std::this_thread::get_id();
  float total = 0;
};

TEST_F(Threads, ALongCallIsPolledOnTheCallersThread) {
  const float one = 1;
  const View endless = View::strided(&one, {i64{1} << 36}, {0});
  Recording recording({});
  recording.finish(std::array{sum(recording.input(DType::float32, endless.shape))});
  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    Impatient library;
    EXPECT_THROW(recording.run(std::array{endless}, {}, library), Stop);
  }
}

TEST_F(Threads, ACallThatUpdatesItsInputIsNotPolled) {
  set_num_threads(1);
  std::vector<double> values(4000, 40'000);
  const View x(values.data(), {4000});
  const std::array<Operand, 2> arguments = {x, 20'000};
  Impatient library;
  call(Op::mvlgamma, arguments, &x, library);
  EXPECT_EQ(std::ranges::count(values, values[0]), 4000);

  std::vector<double> results(4000);
  const View out(results.data(), {4000});
  Impatient other;
  EXPECT_THROW(call(Op::mvlgamma, arguments, &out, other), Stop);
}

}  // namespace
}  // namespace lastbit
