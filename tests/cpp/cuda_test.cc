// Without a GPU: each kind of kernel is chosen and compiles, and the disk cache survives damage.
// With one: seeded Programs and layouts give the CPU's bits.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "backends/cuda/backend.h"
#include "backends/cuda/batches.h"
#include "backends/cuda/compiler.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/indexed.h"
#include "ir/builder.h"
#include "ir/simplify.h"
#include "lastbit/lastbit.h"
#include "runtime/compiled.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;
using enum DType;

// An operand: where its elements lie in a block of memory that ends with the last of them.
struct Array {
  DType dtype;
  Dims strides;  // in bytes
  i64 margin = 0;
  bool is_index = false;
};

struct Case {
  // The next input, as the value that arithmetic sees.
  NodeId input(const Array& array) {
    const auto slot = static_cast<u32>(arrays.size());
    arrays.push_back(array);
    if (array.is_index) return builder.add(Kind::index, uint64, {}, {}, slot);
    return builder.cast(builder.add(Kind::input, array.dtype, {}, {}, slot), widened(array.dtype));
  }
  NodeId apply(Op op, std::initializer_list<NodeId> arguments) {
    return builder.add(Kind::apply, builder.nodes[*arguments.begin()].dtype, arguments, op);
  }
  NodeId number(float value) { return builder.add_number({float32, std::bit_cast<u32>(value)}); }
  void output(NodeId node, const Array& array, bool is_sum = false) {
    node = builder.cast(node, array.dtype);
    outputs.push_back(is_sum ? builder.add(Kind::reduce, array.dtype, {node}, Op::add) : node);
    arrays.push_back(array);
  }

  int input_count() const { return static_cast<int>(arrays.size() - outputs.size()); }
  Kernel kernel() const {
    Program whole{builder.nodes, outputs};
    drop_dead_nodes(whole);
    std::vector<bool> is_per_row(input_count());
    for (const NodeId id : outputs) is_per_row.push_back(builder.nodes[id].kind == Kind::reduce);
    return summed != 0 ? Kernel(whole, is_per_row, 0) : Kernel(whole);
  }

  // The bytes before an operand's first element, and in its whole block.
  std::pair<i64, i64> extent(const Array& array) const {
    i64 before = array.margin;
    i64 after = size_of(array.dtype);
    for (int axis = 0; axis < shape.size(); ++axis) {
      const i64 span = array.strides[axis] * (shape[axis] - 1);
      (span < 0 ? before : after) += std::abs(span);
    }
    return {before, before + after};
  }

  // use(pass), for operands in these blocks.
  template <class Use>
  auto planned(const std::vector<char*>& blocks, Device device, Use use) const {
    std::vector<View> views(arrays.size());
    std::vector<const View*> operands;
    for (View& view : views) {
      const Array& array = arrays[operands.size()];
      const i64 first = extent(array).first;
      view.data = array.is_index ? std::bit_cast<char*>(first) : blocks[operands.size()] + first;
      view.dtype = array.dtype;
      view.shape = shape;
      view.strides = array.strides;
      operands.push_back(&view);
    }
    return use(Pass{shape, operands, builder.numbers, device, {.axes = summed}});
  }

  Dims shape;
  u64 summed = 0;
  Builder builder{};
  std::vector<Array> arrays{};
  std::vector<NodeId> outputs{};
};

Case unary(const Dims& shape, const Array& x, const Array& y, u64 summed = 0) {
  Case test{shape, summed};
  test.output(test.apply(Op::erf, {test.input(x)}), y, summed != 0);
  return test;
}

// Past the limits of inlining and of a kernel's parameter.
Case long_program(int inputs, int steps) {
  Case test{{40, 50}};
  std::vector<NodeId> values(inputs);
  for (NodeId& value : values) value = test.input({float32, {256, 4}});
  NodeId x = values[0];
  for (int k = 0; k < steps; ++k) {
    const NodeId scale = test.number(1 + static_cast<float>(k) / 1024);
    x = test.apply(Op::erf, {test.apply(Op::fma, {x, scale, values[k % inputs]})});
  }
  test.output(x, {float32, {200, 4}});
  return test;
}

// where(x < 0.7, log x, erf x)
Case branches() {
  Case test{{5001}};
  const NodeId x = test.input({float32, {4}});
  const NodeId first = test.apply(Op::log, {test.apply(Op::abs, {x})});
  const NodeId second = test.apply(Op::erf, {x});
  const NodeId mask = test.builder.add(Kind::apply, boolean, {x, test.number(0.7F)}, Op::less);
  test.output(test.builder.add(Kind::apply, float32, {mask, first, second}, Op::where),
              {float32, {4}});
  return test;
}

struct Kinds {
  const char* name;
  Case test;
  std::vector<const char*> marks;  // in its source
};

std::vector<Kinds> kinds() {
  return {
      {"flat", unary({5001}, {float32, {4}}, {float32, {4}}), {"packs<", ".width = 4", "aligned"}},
      {"offset", unary({5001}, {float64, {8}, 8}, {float64, {8}}), {"shifted"}},
      {"rows",
       unary({9, 501}, {float16, {1200, 2}}, {float16, {1002, 2}}),
       {"peeled = true", "look_up"}},
      {"general",
       unary({9, 7, 3}, {float32, {900, 21, 5}}, {float32, {84, 12, 4}}),
       {".row_rank = 3", "misaligned"}},
      {"tiles",
       unary({72, 40}, {float32, {4, 288}}, {float32, {160, 4}}),
       {"tiles<", "transposed"}},
      {"shared_table",
       unary({(1 << 22) + 3}, {float16, {2}}, {float16, {2}}),
       {"shared_table = true"}},
      {"inner_reduce",
       unary({3, 9000}, {float32, {36000, 4}}, {float32, {4, 0}}, 2),
       {"inner_reduce<"}},
      {"outer_reduce",
       unary({900, 36}, {float64, {288, 8}}, {float64, {0, 8}}, 1),
       {"outer_reduce<"}},
      {"branches", branches(), {"zero_unless(v", "zero_unless(!v"}},
      {"long", long_program(8, 520), {"call_erf", "Arguments* "}},
  };
}

std::string source_of(const Case& test) {
  const std::vector blocks(test.arrays.size(), std::bit_cast<char*>(u64{4096}));  // never read
  return test.planned(blocks, Device::cuda(),
                      [&](const Pass& pass) { return cuda::source(test.kernel(), pass); });
}

const cuda::Compiler& compiler() {
  static const cuda::Compiler kCompiler(90, 13);
  return kCompiler;
}

TEST(CudaSource, EachKindIsChosenAndCompiles) {
  for (const auto& [name, test, marks] : kinds()) {
    const std::string source = source_of(test);
    for (const char* mark : marks)
      EXPECT_NE(source.find(mark), std::string::npos) << name << ": " << mark;
    EXPECT_TRUE(compiler().compile(source).starts_with("\177ELF")) << name;
  }
}

TEST(CudaSource, GathersAndScattersCompile) {
  std::vector<double> x(7);
  const auto f = [](const Expr& values, const Expr& k) { return square(take(values, k)); };
  View misaligned(x.data(), {6});
  misaligned.data = advanced(x.data(), 1);
  for (const auto& [values, count, scatter] : {std::tuple(View(x), 3, "::scatter<"),
                                               {misaligned, 3, "::scatter<"},
                                               {View(x), 300, "::warp_scatter<"}}) {
    const std::vector<i64> positions(count);
    const std::string passes = grad(f).cuda_source(values, positions);
    for (const char* step : {"::gather<", scatter}) {
      const std::size_t first = passes.rfind("// Pass", passes.find(step));
      const std::string source = passes.substr(first, passes.find("// Pass", first + 1) - first);
      EXPECT_NE(source.find(step), std::string::npos);
      EXPECT_TRUE(compiler().compile(source).starts_with("\177ELF"));
    }
  }
}

TEST(CudaSource, DenseRowsAreGatheredSixteenBytesAtOnce) {
  alignas(16) std::array<float, 24> table{};
  alignas(16) std::array<float, 16> rows{};
  std::iota(table.begin(), table.end(), 0);
  const std::vector<i64> positions = {2, 3};
  const Kernel kernel(Program{{{.dtype = float32},
                               {.dtype = DType::int64, .slot = 1},
                               {Kind::gather, float32, {}, 2, IndexedAxis{2, true}.slot(), {0, 1}}},
                              {2}});
  const View source(table.data(), {3, 8});
  const View indices(positions.data(), {2, 1});
  const View target(rows.data(), {2, 8});
  std::array views = {&source, &indices, &target};
  const cuda::IndexedLaunch launch(kernel, {Dims{2, 8}, views, {}, {}});
  EXPECT_NE(launch.source.find("SixteenBytes"), std::string::npos);
  EXPECT_TRUE(compiler().compile(launch.source).starts_with("\177ELF"));
  ASSERT_EQ(launch.arguments.threads, 4);
  for (i64 k = 0; k < 4; ++k) cuda::gather<cuda::SixteenBytes, true>(launch.arguments, k);
  EXPECT_TRUE(std::equal(table.begin() + 16, table.end(), rows.begin()));
  EXPECT_TRUE(std::all_of(rows.begin() + 8, rows.end(), [](float x) { return std::isnan(x); }));
}

TEST(CudaSource, ABatchCompiles) {
  constexpr i64 kArrays = 30;
  std::vector<float> memory(kArrays * 128);
  std::vector<View> arrays;
  Recording recording({});
  for (i64 k = 0; k < kArrays; ++k) {
    Expr x = recording.input(float32, arrays.emplace_back(&memory[k * 128], Dims{k + 64}).shape);
    x *= 2;
  }
  recording.finish({});
  const std::string source = recording.cuda_source(arrays);
  EXPECT_NE(source.find("// In 2 launches"), std::string::npos);
  EXPECT_NE(source.find("Batch<Kernel::Arguments"), std::string::npos);
  EXPECT_TRUE(compiler().compile(source).starts_with("\177ELF"));
}

TEST(CudaSource, PassesOfOneLayoutKeepTheirOwnAddressesAndNumbers) {
  const Kernel kernel = [] {
    Builder steps;
    const NodeId x = steps.add(Kind::input, float32, {});
    const NodeId y = steps.add(Kind::apply, float32, {x, steps.add_number({float32, 0})}, Op::mul);
    return Kernel(Program{steps.nodes, {y}});
  }();
  const cuda::Signature signature(kernel);
  const cuda::Machine machine{.multiprocessors = 132, .shared_bytes = 0};
  std::vector<float> memory(1 << 14);
  std::vector<View> views;
  std::vector<const View*> pointers;
  std::vector<u64> numbers(40);
  std::iota(numbers.begin(), numbers.end(), 1000);
  views.reserve(80);
  for (i64 k = 0; k < 80; ++k)  // with two alignments, and both directions
    views.push_back(
        View::strided(&memory[64 + 128 * k + k / 2 % 2], {48}, {k / 4 % 2 == 0 ? 1 : -1}));
  std::ranges::transform(views, std::back_inserter(pointers), [](View& view) { return &view; });
  std::vector<Pass> passes;
  passes.reserve(numbers.size());
  for (std::size_t k = 0; k < numbers.size(); ++k) {
    passes.push_back({.shape = views[0].shape,
                      .views = std::span(pointers).subspan(2 * k, 2),
                      .numbers = std::span(numbers).subspan(k, 1),
                      .device = Device::cuda()});
  }
  const cuda::Batches together(signature, passes, machine);
  EXPECT_LT(together.shared.size(), 8U);
  for (const Pass& pass : passes) {
    const cuda::Batches::Shared own = cuda::Batches(signature, {&pass, 1}, machine).shared.at(0);
    const auto words =
        std::span(own.words).first(own.words.size() / own.launch.specialisation.form.batch);
    EXPECT_EQ(std::ranges::count_if(together.shared,
                                    [&](const cuda::Batches::Shared& batch) {
                                      return batch.launch.specialisation ==
                                                 own.launch.specialisation &&
                                             !std::ranges::search(batch.words, words).empty();
                                    }),
              1);
  }
}

// Their threads run here, last to first, since the order must not matter.
TEST(CudaSource, ThreadsGatherAndScatterInOrder) {
  std::vector<float> table = {1, 2, 3, 4, 5, 6};
  const std::vector<i64> positions = {-1, 3, 2, 0, 2};
  std::vector<float> rows(10);
  const auto run = [&](Kind kind, const View& source, const View& target, const auto& thread) {
    const Kernel kernel(Program{{{.dtype = float32},
                                 {.dtype = DType::int64, .slot = 1},
                                 {kind, float32, {}, 2, IndexedAxis{2, true}.slot(), {0, 1}}},
                                {2}});
    const View indices(positions.data(), {5, 1});
    std::array views = {&source, &indices, &target};
    const cuda::IndexedLaunch launch(kernel, {Dims{5, 2}, views, {}, {}});
    for (i64 k = launch.arguments.threads; k-- > 0;) thread(launch.arguments, k);
  };
  const View whole(table.data(), {3, 2});
  const View taken(rows.data(), {5, 2});
  run(Kind::gather, whole, taken, [](const auto& all, i64 k) { cuda::gather<u32, true>(all, k); });
  EXPECT_TRUE(std::isnan(std::exchange(rows[2], 0)) && std::isnan(std::exchange(rows[3], 0)));
  EXPECT_EQ(rows, (std::vector<float>{5, 6, 0, 0, 5, 6, 1, 2, 5, 6}));

  table.assign(6, 0);
  rows = {1, 0x1p30F, 7, 7, 0x1p30F, -0x1p30F, 8, 9, -0x1p30F, 1};
  run(Kind::scatter, taken, whole,
      [](const auto& all, i64 k) { cuda::scatter<float, false>(all, k); });
  EXPECT_EQ(table, (std::vector<float>{8, 9, 0, 0, 0, 1}));
}

TEST(CudaSource, DependsOnSizeOnlyThroughTheWidthOfIndices) {
  const auto flat = [](i64 size) {
    return source_of(unary({size}, {float32, {4}}, {float32, {4}}));
  };
  for (const i64 size : {1, 2, 1001, 1 << 28}) EXPECT_EQ(flat(size), flat(64)) << size;
  EXPECT_NE(flat(64).find("wide = false"), std::string::npos);
  EXPECT_NE(flat(i64{1} << 29).find("wide = true"), std::string::npos);
  EXPECT_NO_THROW(compiler().compile(flat(i64{1} << 33)));
}

std::string message_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const DeviceError& error) {
    return error.what();
  }
  return "";
}

TEST(CudaCompiler, FailuresSayWhatIsWrong) {
  const std::string log = message_of([] { compiler().compile("int a = undeclared_name;"); });
  EXPECT_NE(log.find("undeclared_name"), std::string::npos) << log;
  const std::string advice = message_of([] { cuda::Compiler(30, 13).describe(); });
  EXPECT_NE(advice.find("sm_30: run `pip install"), std::string::npos) << advice;
}

TEST(CudaCompiler, AGpuNewerThanNvrtcGetsPtx) {
  const std::string code = cuda::Compiler(91, 13).compile("__global__ void kernel() {}");
  EXPECT_NE(code.find(".target sm_90"), std::string::npos) << code;
}

class CudaDiskCache : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  fs::path folder() const { return fs::path(root_) / "lastbit/kernels"; }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder()), {}}; }

 private:
  std::string root_ = fs::temp_directory_path() / "lastbit-XXXXXX";
};

TEST_F(CudaDiskCache, DamagedEntriesAreMissesAndAreReplaced) {
  const cuda::DiskCache cache(folder());
  const std::string value("co\0de", 5);
  cache.store("key", value);
  EXPECT_EQ(cache.find("other key"), std::nullopt);
  const fs::path file = files().at(0);
  const std::vector<std::function<void()>> damages = {
      [&] { fs::resize_file(file, 0); }, [&] { fs::resize_file(file, fs::file_size(file) - 1); },
      [&] { std::fstream(file).seekp(-1, std::ios::end).put('!'); },
      [&] {
        fs::remove(file);
        cache.store("other key", "stale");
        fs::rename(files().at(0), file);
      }};
  for (const auto& damage : damages) {
    EXPECT_EQ(cache.find("key"), value);
    damage();
    EXPECT_EQ(cache.find("key"), std::nullopt);
    cache.store("key", value);
  }
  EXPECT_EQ(files().size(), 1);
}

TEST_F(CudaDiskCache, IsPrivateOrUnused) {
  const cuda::DiskCache cache(folder());
  cache.store("key", "value");
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
  fs::permissions(folder(), fs::perms::all);
  EXPECT_EQ(cache.find("key"), std::nullopt);
  cache.store("other key", "value");
  EXPECT_EQ(files().size(), 1);

  const cuda::DiskCache impossible(files().at(0) / "below a file");
  impossible.store("key", "value");
  EXPECT_EQ(impossible.find("key"), std::nullopt);
}

TEST_F(CudaDiskCache, KeepsTheEntriesUsedLast) {
  const cuda::DiskCache cache(folder(), 2500);
  const std::string value(1000, 'x');
  cache.store("first", value);
  cache.store("second", value);
  for (const fs::path& file : files()) {
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  }
  EXPECT_EQ(cache.find("first"), value);
  cache.store("third", value);
  EXPECT_EQ(cache.find("second"), std::nullopt);
  EXPECT_EQ(cache.find("first"), value);
  EXPECT_EQ(cache.find("third"), value);
}

template <class Body>
pid_t in_a_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  return child;
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST_F(CudaDiskCache, ProcessesFillItAtOnceAndMayBeKilled) {
  constexpr std::size_t kSize = 100'000;
  const cuda::DiskCache cache(folder(), 6 * kSize);
  const auto fill = [&](int rounds) {
    for (int k = 0; k != rounds; ++k) {
      const std::string key(1, static_cast<char>('a' + k % 8));
      const std::string value(kSize, key[0]);
      if (cache.find(key).value_or(value) != value) return false;
      cache.store(key, value);
    }
    return true;
  };
  const pid_t victim = in_a_child([&] { return fill(1'000'000); });
  std::array<pid_t, 3> others{};
  for (pid_t& other : others) other = in_a_child([&] { return fill(40); });
  EXPECT_EQ(status_of(others[0]), 0);
  kill(victim, SIGKILL);
  EXPECT_EQ(WTERMSIG(status_of(victim)), SIGKILL);
  EXPECT_EQ(status_of(others[1]), 0);
  EXPECT_EQ(status_of(others[2]), 0);

  std::ofstream(files().at(0).native() + ".draft0") << std::string(kSize, '?');  // half written
  EXPECT_TRUE(fill(16));
  EXPECT_EQ(cache.find("h"), std::string(kSize, 'h'));
  EXPECT_EQ(files().size(), 5);
}

TEST_F(CudaDiskCache, AFullDiskLeavesNoEntry) {
  const cuda::DiskCache cache(folder());
  const pid_t child = in_a_child([&] {
    const rlimit limit{100, 100};
    setrlimit(RLIMIT_FSIZE, &limit);
    cache.store("key", std::string(1000, 'x'));
    return !cache.find("key");
  });
  EXPECT_EQ(status_of(child), 0);
  EXPECT_TRUE(files().empty());
}

TEST_F(CudaDiskCache, HoldsAKernelForEachSourceAndArchitecture) {
  const cuda::DiskCache cache(folder());
  const std::string source = "__global__ void kernel() {}";
  const std::string cubin = compiler().compile(source, cache);
  const fs::path witness = folder().parent_path() / "witness";
  fs::create_hard_link(files().at(0), witness);
  EXPECT_EQ(compiler().compile(source, cache), cubin);
  EXPECT_TRUE(fs::equivalent(files().at(0), witness)) << "the entry was written again";
  EXPECT_NE(cuda::Compiler(80, 13).compile(source, cache), cubin);
  EXPECT_NE(compiler().compile("__global__ void other() {}", cache), cubin);
  EXPECT_EQ(files().size(), 3);
}

class CudaRun : public testing::Test, public Library {
 public:
  CudaRun() : Library({}) {}

  void* allocate(const View& layout, int /*result*/) override {
    return block(layout.size() * size_of(layout.dtype));
  }
  void* stream(Device /*device*/) override { return nullptr; }

 protected:
  void SetUp() override {
    const std::string reason = message_of([] { cuda::gpu(Device::cuda()); });
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  // Whole blocks are compared, so a stray write shows too.
  void expect_the_bits_of_the_cpu(const Case& test) {
    const cuda::ContextScope scope(Device::cuda());
    std::vector<std::vector<char>> contents;
    std::vector<char*> on_cpu;
    std::vector<char*> on_gpu;
    for (const Array& array : test.arrays) {
      std::vector<char>& bytes = contents.emplace_back(test.extent(array).second);
      // With these bits in every byte, the floats at any address are finite and under 2 in size.
      for (char& byte : bytes) byte = static_cast<char>((random_() & 0x87) | 0x38);
      on_cpu.push_back(bytes.data());
      on_gpu.push_back(block(bytes.size()));
      copy(on_gpu.back(), on_cpu.back(), bytes.size());
    }
    const Kernel kernel = test.kernel();
    const auto run = [&](const Pass& pass) {
      backend_of(pass.device).compile(kernel)->run(pass, *this);
    };
    test.planned(on_cpu, Device::cpu(), run);
    test.planned(on_gpu, Device::cuda(), run);
    for (std::size_t k = test.input_count(); k < contents.size(); ++k) {
      std::vector<char> found(contents[k].size());
      copy(found.data(), on_gpu[k], found.size());
      const auto differs = std::ranges::mismatch(found, contents[k]).in1;
      EXPECT_EQ(differs - found.begin(), std::ssize(found))
          << "operand " << k << " of shape " << to_string(test.shape) << "\n"
          << source_of(test);
    }
    blocks_.clear();
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Dims draw_shape() {
    Dims shape;
    i64 size = 1;
    for (int rank = one_of({1, 2, 2, 2, 3, 3, 5}); rank > 0; --rank) {
      const i64 extent = one_of({1, 2, 3, 7, 8, 16, 24, 33, 64, 131, 256, 600, 1031, 9000, 70001});
      shape.push_back(size * extent > 200'000 ? 2 : extent);
      size *= shape[shape.size() - 1];
    }
    return shape;
  }

  // Mostly as users have them, with one oddity at a time. Bit k of `fixed` gives axis k no stride.
  Array draw_array(DType dtype, const Dims& shape, u64 fixed) {
    enum Oddity : u8 { none, permuted, offset, sliced, stepped, reversed, bytes };
    const Oddity oddity = one_of(
        {none, none, none, permuted, permuted, offset, sliced, sliced, stepped, reversed, bytes});
    const i64 size = size_of(dtype);
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (oddity == permuted) std::ranges::rotate(order, order.begin() + 1);
    Array array{dtype, Dims::filled(shape.size(), 0)};
    if (oddity == offset || oddity == sliced) array.margin = size * one_of({0, 1, 2, 3, 5});
    i64 stride = oddity == stepped ? 2 * size : size + (oddity == bytes ? 1 : 0);
    for (const int axis : order) {
      if ((fixed >> axis & 1) != 0) continue;
      array.strides[axis] = oddity == reversed && one_of({true, false}) ? -stride : stride;
      stride *= shape[axis] + (oddity == sliced ? one_of({1, 3, 16}) : 0);
    }
    return array;
  }

  Case draw_case(u64 seed, bool has_sum) {
    random_.seed(seed);
    Case test{draw_shape()};
    const Dims& shape = test.shape;
    if (has_sum) test.summed = 1 + random_() % ((1U << shape.size()) - 1);
    const DType dtype = one_of({float32, float32, float64, bfloat16, float16, uint8, int64});
    NodeId x = test.input(draw_array(dtype, shape, 0));
    if (one_of({true, false})) {
      x = test.apply(Op::mul, {x, test.input(draw_array(dtype, shape, random_()))});
    }
    if (one_of({true, false, false})) {
      Array index = draw_array(uint8, shape, 0);
      index.is_index = true;
      const NodeId count = test.builder.cast(test.input(index), widened(dtype));
      x = test.apply(Op::sub, {x, count});
    }
    if (!has_sum || one_of({true, false, false})) test.output(x, draw_array(dtype, shape, 0));
    const DType total = is_float(dtype) ? widened(dtype) : int64;
    if (has_sum) test.output(x, draw_array(total, shape, test.summed), true);
    if (one_of({true, false, false})) {
      test.output(test.apply(Op::square, {x}), draw_array(float64, shape, test.summed), has_sum);
    }
    return test;
  }

 private:
  static void copy(void* to, const void* from, std::size_t bytes) {
    const decltype(&cuMemcpy) copy_any = cuda::driver().find("cuMemcpy");
    cuda::check(copy_any(std::bit_cast<u64>(to), std::bit_cast<u64>(from), bytes), "copy");
  }

  char* block(std::size_t bytes) {
    return static_cast<char*>(
        blocks_.emplace_back(cuda::allocate(Device::cuda(), bytes, nullptr)).get());
  }

  std::mt19937_64 random_;
  std::vector<std::shared_ptr<void>> blocks_;
};

TEST_F(CudaRun, EachKind) {
  for (const Kinds& kind : kinds()) expect_the_bits_of_the_cpu(kind.test);
}

TEST_F(CudaRun, TheLongestProgram) { expect_the_bits_of_the_cpu(long_program(200, 1000)); }

class CudaRunSeeded : public CudaRun, public testing::WithParamInterface<int> {};

TEST_P(CudaRunSeeded, LayoutsAndSums) {
  for (int seed = 20 * GetParam(); seed < 20 * (GetParam() + 1); ++seed) {
    SCOPED_TRACE(seed);
    expect_the_bits_of_the_cpu(draw_case(seed, seed % 2 == 1));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, CudaRunSeeded, testing::Range(0, 24));

}  // namespace
}  // namespace lastbit
