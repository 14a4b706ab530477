#include "draw.h"

#include <cstdio>
#include <memory>
#include <sstream>

#include "cases.h"

namespace bench {
namespace {

using Engine = std::mt19937_64;

constexpr i64 kSmall = 4096;  // elements; below this a call's fixed cost counts
constexpr i64 kPadding = 16;  // for a peer's last vector

struct Result {
  std::string cells;
  i64 size;
  double ratio;
};

template <class Choices>
auto one_of(const Choices& choices, Engine& engine) {
  return choices[engine() % std::size(choices)];
}

// Of about `size` elements, within 2 `size` + 8 of the first one. Half are contiguous.
Layout draw_layout(i64 size, Engine& engine) {
  if (engine() % 2 == 0) return {"contiguous", 1, size, 0, 1};
  const auto rows = static_cast<i64>(std::sqrt(size));
  const i64 columns = size / rows;
  const auto length = static_cast<i64>(2 + engine() % 6);
  const Layout layouts[] = {{"stepped", 1, size, 0, 2},
                            {"reversed", 1, size, 0, -1},
                            {"sliced rows", rows, columns, columns + 1, 1},
                            {"short rows", 1 + size / length, length, length + 1, 1},
                            {"transposed", rows, columns, 1, rows},
                            {"broadcast row", rows, columns, 0, 1},
                            {"broadcast column", rows, columns, 1, 0}};
  return one_of(layouts, engine);
}

template <class T>
Result draw_case(Engine& engine) {
  using Limits = std::numeric_limits<T>;
  const Function f = one_of(kFunctions, engine);
  const double largest = std::log(Arrays<T>::kSize / 4);
  const auto size =
      static_cast<i64>(std::exp(std::uniform_real_distribution(0.0, largest)(engine)));
  const Layout layout = draw_layout(size, engine);
  const std::pair<const char*, T> rare_values[] = {
      {"", 0}, {"", 0}, {", NaN", Limits::quiet_NaN()}, {", subnormal", Limits::min() / 3}};
  const auto [distribution, rare] = one_of(rare_values, engine);
  const bool is_fresh = engine() % 2 == 0;

  const Arrays<T> a(f);
  for (i64 i = 0; rare != 0 && i < 3 * size; i += static_cast<i64>(1 + engine() % 40))
    a.x[i] = rare;
  const T* const first = &a.x[size + engine() % 2];
  const lb::View x = layout.view(first);
  const lb::View y(a.y.data(), x.shape);
  std::vector<std::function<void()>> calls = {[&] { is_fresh ? void(f.fresh(x)) : f.ours(x, y); }};
  const std::vector<Peer<T>> peers = peers_of<T>(f.name, vector_bytes());
  for (const Peer<T>& peer : peers) {
    calls.emplace_back([&] {
      const auto fresh =
          is_fresh ? std::make_unique_for_overwrite<T[]>(x.size() + kPadding) : nullptr;
      run_peer(peer.loop, layout, first, is_fresh ? fresh.get() : a.y.data());
    });
  }
  const std::vector<double> times = race(calls);
  const auto best = std::min_element(times.begin() + 1, times.end());
  std::ostringstream cells;
  cells << f.name << " | " << kDtype<T> << " | " << x.size() << " | " << layout.name << distribution
        << (is_fresh ? ", fresh" : "") << " | " << peers[best - times.begin() - 1].name;
  return {cells.str(), x.size(), *best / times[0]};
}

void print_mean(const std::vector<Result>& results, bool small) {
  double logarithms = 0;
  int count = 0;
  for (const Result& result : results) {
    if ((result.size < kSmall) != small) continue;
    logarithms += std::log(result.ratio);
    ++count;
  }
  if (count == 0) return;
  std::printf("- %d with %s 4,096 elements: %.2f× in geometric mean.\n", count,
              small ? "under" : "at least", std::exp(logarithms / count));
}

}  // namespace

void print_draw(int count, std::uint64_t seed) {
  Engine engine(seed);
  std::vector<Result> results;
  while (std::ssize(results) < count)
    results.push_back(engine() % 2 == 0 ? draw_case<float>(engine) : draw_case<double>(engine));
  std::ranges::sort(results, {}, &Result::ratio);
  std::printf("\n`lastbit_bench --draw %d %lu` draws cases at random:\n\n", count, seed);
  print_mean(results, true);
  print_mean(results, false);
  std::puts(
      "\n<details><summary>Those that a peer wins</summary>\n\n"
      "| Function | dtype | Elements | Case | Fastest peer | Ratio |\n|---|---|---|---|---|---|");
  for (const Result& result : results) {
    if (result.ratio < 1) std::printf("| %s | %.2f× |\n", result.cells.c_str(), result.ratio);
  }
  std::puts("\n</details>");
}

}  // namespace bench
