// A kernel for each run of two links, and of the common ones of three. Each link rounds as its own
// step would.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/target.h"

namespace lastbit::cpu::LASTBIT_TARGET {
namespace {

template <Link kLink, class F>
LASTBIT_FN F linked(F value, F next) {
  if constexpr (kLink == Link::add) return value + next;
  if constexpr (kLink == Link::sub) return value - next;
  if constexpr (kLink == Link::sub_from) return next - value;
  if constexpr (kLink == Link::mul) return value * next;
  if constexpr (kLink == Link::div) return value / next;
  if constexpr (kLink == Link::div_into) return next / value;
}

template <Link... kLinks>
struct Linked {
  template <class F, class... Rest>
  LASTBIT_FN static F apply(F value, Rest... next) {
    ((value = linked<kLinks>(value, next)), ...);
    return value;
  }
};

template <class T, Link... kLinks>
constexpr Kernel kernel_of() {
  return []<std::size_t... k>(std::index_sequence<k...>) -> Kernel {
    return each_vector<Linked<kLinks...>, Floats<T, 4>, T, T, k...>;
  }(std::make_index_sequence<sizeof...(kLinks) + 1>());
}

// Of three links, those with one division at most.
constexpr bool is_common(const std::array<Link, kMostLinks>& links) {
  const auto count = [&](Link link) { return std::ranges::count(links, link); };
  return count(Link::div) + count(Link::div_into) <= 1;
}

template <class T, int kNumber>
constexpr Kernel chain_kernel() {
  using enum Link;
  constexpr auto kFirst = static_cast<Link>(kNumber % kLinkCount);
  constexpr auto kSecond = static_cast<Link>(kNumber / kLinkCount % kLinkCount);
  constexpr auto kThird = static_cast<Link>(kNumber / kLinkCount / kLinkCount);
  constexpr bool kStarts =
      Floats<T, 4>::kLanes > 1 && kFirst != none && kFirst != sub_from && kFirst != div_into;
  if constexpr (kStarts && kSecond != none && kThird == none) {
    return kernel_of<T, kFirst, kSecond>();
  } else if constexpr (kStarts && kSecond != none && is_common({kFirst, kSecond, kThird})) {
    return kernel_of<T, kFirst, kSecond, kThird>();
  } else {
    return nullptr;
  }
}

}  // namespace

extern constexpr ChainKernels kChains = []<int... k>(std::integer_sequence<int, k...>) {
  return ChainKernels{{{chain_kernel<float, k>()...}, {chain_kernel<double, k>()...}}};
}(std::make_integer_sequence<int, kChainCount>());

}  // namespace lastbit::cpu::LASTBIT_TARGET
