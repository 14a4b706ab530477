// A kernel for each run of two links, and of the common ones of three. Each link rounds as its own
// step would.
#include <algorithm>
#include <array>
#include <utility>

#include "cpu/kernels/loops.h"
#include "cpu/target.h"
#include "lastbit/math/exact.h"

namespace lastbit::cpu::LASTBIT_TARGET {
namespace {

// The chain rule's product is fma(x, y, 0) unless that is NaN, and then so is the whole chain.
template <Link kLink, bool kIsHasty, class F>
LASTBIT_FN F linked(F value, F next) {
  if constexpr (kLink == Link::add) return value + next;
  if constexpr (kLink == Link::sub) return value - next;
  if constexpr (kLink == Link::sub_from) return next - value;
  if constexpr (kLink == Link::mul) return value * next;
  if constexpr (kLink == Link::div) return value / next;
  if constexpr (kLink == Link::div_into) return next / value;
  if constexpr (kLink == Link::chain)
    return kIsHasty ? fma(value, next, F(0)) : math::chain(value, next);
}

template <bool kIsHasty, Link... kLinks>
struct Linked {
  template <class F, class... Rest>
  LASTBIT_FN static F apply(F value, Rest... next) {
    ((value = linked<kLinks, kIsHasty>(value, next)), ...);
    return value;
  }
};

// In haste up to the first NaN, and with care from there on.
template <class Hasty, Kernel kCareful, class F, class T, std::size_t... k>
[[gnu::flatten]] void until_nan(char* out, const Stream* in, i64 count) {
  Reader<T> readers[] = {Reader<T>(in[k])...};
  auto* const to = reinterpret_cast<T*>(out);
  i64 done = 0;
  for (; done < count; done += F::kLanes) {
    const F value = Hasty::apply(F::load(readers[k].take(F::kLanes))...);
    if (any(is_nan(value))) break;
    value.store(to + done);
  }
  if (done >= count) return;
  const Stream rest[] = {{in[k].data + done * in[k].step, in[k].step}...};
  Kernel careful = kCareful;  // NOLINT(misc-const-correctness)
  asm("" : "+r"(careful));    // or it would be inlined
  careful(reinterpret_cast<char*>(to + done), rest, count - done);
}

template <class T, Link... kLinks>
constexpr Kernel kernel_of() {
  return []<std::size_t... k>(std::index_sequence<k...>) -> Kernel {
    if constexpr (((kLinks == Link::chain) || ...)) {
      return until_nan<Linked<true, kLinks...>,
                       each_vector<Linked<false, kLinks...>, Floats<T, 2>, T, T, k...>,
                       Floats<T, 4>, T, k...>;
    } else {
      return each_vector<Linked<false, kLinks...>, Floats<T, 4>, T, T, k...>;
    }
  }(std::make_index_sequence<sizeof...(kLinks) + 1>());
}

// Of three links, those with no division, or with one beside plain arithmetic.
constexpr bool is_common(const std::array<Link, kMostLinks>& links) {
  const auto count = [&](Link link) { return std::ranges::count(links, link); };
  const auto divisions = count(Link::div) + count(Link::div_into);
  return divisions == 0 || divisions + count(Link::chain) == 1;
}

template <class T, int kNumber>
constexpr Kernel chain_kernel() {
  using enum Link;
  constexpr auto kFirst = static_cast<Link>(kNumber % kLinkCount);
  constexpr auto kSecond = static_cast<Link>(kNumber / kLinkCount % kLinkCount);
  constexpr auto kThird = static_cast<Link>(kNumber / kLinkCount / kLinkCount);
  constexpr bool kStarts =
      Floats<T, 4>::kLanes > 1 && kFirst != none && kFirst != sub_from && kFirst != div_into;
  if constexpr (kStarts && kNumber == static_cast<int>(chain)) {
    return kernel_of<T, kFirst>();
  } else if constexpr (kStarts && kSecond != none && kThird == none) {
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
