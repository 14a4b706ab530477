// Times the C++ interface beside SLEEF and glibc's libmvec on one thread, and prints Markdown.
//   lastbit_bench [function ...]      With LASTBIT_TARGET=avx2, both sides are held to AVX2.
//   lastbit_bench --draw COUNT SEED
#include <cstdio>
#include <exception>
#include <string_view>

#include "cases.h"
#include "draw.h"

namespace bench {
namespace {

constexpr i64 kInCache = 1 << 14;

constexpr Layout kLayouts[] = {
    {"stepped", 1, kInCache, 0, 2},    {"reversed", 1, kInCache, 0, -1},
    {"sliced rows", 128, 128, 133, 1}, {"rows of 3", 4096, 3, 4, 1},
    {"transposed", 128, 128, 1, 128},  {"transposed", 2048, 2048, 1, 2048},
    {"broadcast row", 128, 128, 0, 1}, {"broadcast column", 128, 128, 1, 0},
};

template <class T>
double worst_ulp(const Function& f, const Loop<T>& loop, const Arrays<T>& a) {
  loop(a.x.first(kInCache), a.y.data());
  long double worst = 0;
  for (i64 i = 0; i < kInCache; ++i) {
    const long double truth = f.truth(a.x[i]);
    const int ulp = std::ilogb(truth) + 1 - std::numeric_limits<T>::digits;
    worst = std::max(worst, std::ldexp(std::abs(a.y[i] - truth), -ulp));
  }
  return static_cast<double>(worst);
}

// Prints a cell: our time per element, and the ratio to the fastest peer. Gives all the times.
template <class T>
std::vector<double> compare(const std::function<void()>& ours, const std::vector<Peer<T>>& peers,
                            const std::function<void(const Loop<T>&)>& run, i64 size) {
  std::vector<std::function<void()>> calls = {ours};
  for (const Peer<T>& peer : peers) calls.emplace_back([&] { run(peer.loop); });
  std::vector<double> times = race(calls);
  for (double& time : times) time /= static_cast<double>(size);
  std::printf(" %.2f ns, %.2f× |", times[0],
              *std::min_element(times.begin() + 1, times.end()) / times[0]);
  return times;
}

template <class T>
void print_sizes(const Function& f) {
  const Arrays<T> a(f);
  const Loop<T> ours = [&](std::span<const T> x, T* y) { f.ours(x, std::span(y, x.size())); };
  std::printf("| %s | %s |", f.name, kDtype<T>);
  std::vector<double> in_cache;
  for (const i64 size : {i64{8}, i64{512}, kInCache, a.kSize}) {
    const auto peers = peers_of<T>(f.name, std::min<i64>(vector_bytes(), size * sizeof(T)));
    const auto run = [&](const Loop<T>& loop) { loop(a.x.first(size), a.y.data()); };
    const std::vector<double> times = compare<T>([&] { run(ours); }, peers, run, size);
    if (size == kInCache) in_cache = times;
  }
  std::printf(" %.2f |", worst_ulp(f, ours, a));
  for (int k = 1; const Peer<T>& peer : peers_of<T>(f.name, vector_bytes())) {
    std::printf("%s %s %.2f ns (%.2f)", k > 1 ? ";" : "", peer.name.c_str(), in_cache[k],
                worst_ulp(f, peer.loop, a));
    ++k;
  }
  std::puts(" |");
}

template <class T>
void print_layout(const Function& f, const Layout& layout, const Arrays<T>& a) {
  const T* first = &a.x[kInCache];
  const lb::View x = layout.view(first);
  const lb::View y(a.y.data(), x.shape);
  const auto run = [&](const Loop<T>& loop) { run_peer(loop, layout, first, a.y.data()); };
  compare<T>([&] { f.ours(x, y); }, peers_of<T>(f.name, vector_bytes()), run, x.size());
}

void print_layouts(const Function& f) {
  const Arrays<float> floats(f);
  const Arrays<double> doubles(f);
  for (const Layout& layout : kLayouts) {
    std::printf("| %s | %s, %d × %d |", f.name, layout.name, static_cast<int>(layout.rows),
                static_cast<int>(layout.columns));
    print_layout(f, layout, floats);
    print_layout(f, layout, doubles);
    std::puts("");
  }
}

const Function& find(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  if (found == std::end(kFunctions)) throw std::runtime_error("no peer has " + std::string(name));
  return *found;
}

void print_all(std::span<char*> names) {
  std::vector<Function> chosen;
  for (const char* name : names) chosen.push_back(find(name));
  std::printf(
      "On %s. Each cell has lastbit's time per element, and the fastest peer's time over that.\n"
      "Errors are the worst ULP in 16,384 samples.\n\n"
      "| Function | dtype | 8 elements | 512 | 16,384 | 64 MiB | Error | Peers at 16,384 (error) "
      "|\n"
      "|---|---|---|---|---|---|---|---|\n",
      std::string(lb::target()).c_str());
  for (const Function& f : names.empty() ? std::span<const Function>(kFunctions) : chosen) {
    print_sizes<float>(f);
    print_sizes<double>(f);
  }
  std::puts("\n| Function | Layout | float32 | float64 |\n|---|---|---|---|");
  if (names.empty()) chosen = {find("exp"), find("erf")};
  for (const Function& f : chosen) print_layouts(f);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (!lastbit::target().starts_with("avx"))
    throw std::runtime_error("the peers need AVX2 or AVX-512");
  lastbit::set_num_threads(1);
  if (argc == 4 && std::string_view(argv[1]) == "--draw") {
    bench::print_draw(std::stoi(argv[2]), std::stoul(argv[3]));
  } else {
    bench::print_all({argv + 1, argv + argc});
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "lastbit_bench: %s\n", error.what());
  return 1;
}
