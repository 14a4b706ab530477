#include <algorithm>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

#include "backends/cpu/target.h"
#include "lastbit/runtime.h"
#include "refuse.h"

namespace lastbit {
namespace cpu {

// clang-format off
namespace avx512 { extern const Target kTarget; }
namespace avx2 { extern const Target kTarget; }
namespace neon { extern const Target kTarget; }
namespace scalar { extern const Target kTarget; }
// clang-format on

namespace {

struct Choice {
  std::string_view name;
  const Target* target;
};

std::vector<Choice> supported() {
  std::vector<Choice> choices;
#ifdef __x86_64__
  __builtin_cpu_init();
#endif
#ifdef LASTBIT_HAS_AVX512
  if (__builtin_cpu_supports("x86-64-v4")) choices.push_back({"avx512", &avx512::kTarget});
#endif
#ifdef LASTBIT_HAS_AVX2  // with FMA, F16C, BMI2, LZCNT and MOVBE, any of which a hypervisor may
                         // hide
  if (__builtin_cpu_supports("x86-64-v3")) choices.push_back({"avx2", &avx2::kTarget});
#endif
#ifdef LASTBIT_HAS_NEON
  choices.push_back({"neon", &neon::kTarget});
#endif
  choices.push_back({"scalar", &scalar::kTarget});
  return choices;
}

Choice choose() {
  const std::vector<Choice> choices = supported();
  const char* wanted = std::getenv("LASTBIT_TARGET");  // NOLINT(concurrency-mt-unsafe)
  if (wanted == nullptr || *wanted == '\0') return choices.front();
  const auto found = std::ranges::find(choices, std::string_view(wanted), &Choice::name);
  if (found != choices.end()) return *found;
  std::string names;
  for (const Choice& choice : choices) (names += names.empty() ? "" : ", ") += choice.name;
  refuse<ValueError>("LASTBIT_TARGET", "'", wanted, "' is not among this CPU's targets: ", names);
}

const Choice& chosen() {
  static const Choice choice = choose();
  return choice;
}

}  // namespace

const Target& active_target() { return *chosen().target; }

const Reducer* find_reducer(Op combiner, DType dtype) {
  const Reducers& reducers = *active_target().reducers;
  const std::span all(reducers.first, reducers.count);
  const auto found = std::ranges::find_if(
      all, [&](const Reducer& each) { return each.combiner == combiner && each.dtype == dtype; });
  return found == all.end() ? nullptr : &*found;
}

}  // namespace cpu

std::vector<std::string_view> targets() {
  std::vector<std::string_view> names;
  for (const auto& choice : cpu::supported()) names.push_back(choice.name);
  return names;
}

std::string_view target() { return cpu::chosen().name; }

}  // namespace lastbit
