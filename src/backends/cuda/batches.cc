#include "backends/cuda/batches.h"

#include <algorithm>
#include <ranges>

namespace lastbit::cuda {
namespace {

constexpr u64 kAlignment = 256;  // bytes; no choice of a kernel looks at higher bits of an address
constexpr int kMostCandidates = 32;
constexpr u32 kMostIdleBlocks = 512;  // in a row of blocks, beside a longer pass

// Passes that differ only in addresses and numbers, as the layers of a model do. One plan serves
// all.
struct Family {
  Family(const Signature& signature, const Pass& pass, Machine machine)
      : layout(signature, Plan(pass.shape, pass.views, signature.input_count)),
        launch(signature, layout, machine),
        passes{&pass} {}

  bool takes(const Pass& pass) const {
    const auto are_alike = [](const View* a, const View* b) {
      return a->shape == b->shape && a->strides == b->strides &&
             (std::bit_cast<u64>(a->data) - std::bit_cast<u64>(b->data)) % kAlignment == 0;
    };
    return pass.shape == passes[0]->shape &&
           std::ranges::equal(pass.views, passes[0]->views, are_alike);
  }

  // The words of a member's Arguments.
  std::vector<u64> arguments(const Signature& signature, const Pass& pass) {
    for (std::size_t k = 0; k < layout.arrays.size(); ++k) {
      const u64 distance =
          std::bit_cast<u64>(pass.views[k]->data) - std::bit_cast<u64>(located->views[k]->data);
      layout.arrays[k].data = std::bit_cast<char*>(layout.arrays[k].address() + distance);
    }
    located = &pass;
    return launch.arguments(layout, pass.numbers.first(signature.number_count), {}, nullptr);
  }

  Layout layout;
  Launch launch;
  std::vector<const Pass*> passes;
  const Pass* located = passes[0];  // the one whose addresses the layout has
};

std::vector<Family> families_of(const Signature& signature, std::span<const Pass> passes,
                                Machine machine) {
  std::vector<Family> families;
  for (const Pass& pass : passes) {
    auto recent = families | std::views::reverse | std::views::take(kMostCandidates);
    const auto found =
        std::ranges::find_if(recent, [&](const Family& family) { return family.takes(pass); });
    if (found != recent.end()) {
      found->passes.push_back(&pass);
    } else {
      families.emplace_back(signature, pass, machine);
    }
  }
  return families;
}

}  // namespace

Batches::Batches(const Signature& signature, std::span<const Pass> passes, Machine machine) {
  std::vector<Family> families = families_of(signature, passes, machine);
  // Like sizes go together, so that few blocks have nothing to do.
  std::ranges::stable_sort(families, std::greater(),
                           [](const Family& each) { return each.launch.blocks; });
  std::vector<std::size_t> open;
  for (Family& family : families) {
    Launch& launch = family.launch;
    Form& form = launch.specialisation.form;
    for (const Pass* pass : family.passes) {
      std::vector<u64> words = family.arguments(signature, *pass);
      if (form.wide || !signature.tables.empty() || 2 * words.size() > kParameterWords) {
        alone.push_back(pass);
        continue;
      }
      form.batch = static_cast<u8>(kParameterWords / words.size());
      std::erase_if(open, [&](std::size_t k) {
        return shared[k].passes == shared[k].launch.specialisation.form.batch ||
               shared[k].launch.blocks > launch.blocks + kMostIdleBlocks;
      });
      const auto found = std::ranges::find_if(open, [&](std::size_t k) {
        return shared[k].launch.specialisation == launch.specialisation;
      });
      if (found == open.end()) {
        open.push_back(shared.size());
        words.resize(words.size() * form.batch);
        shared.push_back({launch, 1, std::move(words)});
      } else {
        Shared& batch = shared[*found];
        std::ranges::copy(words, &batch.words[batch.passes++ * words.size()]);
      }
    }
  }
}

}  // namespace lastbit::cuda
