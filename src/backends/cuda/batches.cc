#include "backends/cuda/batches.h"

#include <algorithm>

namespace lastbit::cuda {
namespace {

// A pass with more keeps the GPU busy for longer than the next launch takes.
constexpr u32 kMostBlocks = 4096;

}  // namespace

Batches::Batches(const Signature& signature, std::span<const Pass> passes, Machine machine) {
  std::vector<Shared> single;
  for (const Pass& pass : passes) {
    const Layout layout(signature, Plan(pass.shape, pass.views, signature.input_count));
    const Launch launch(signature, layout, machine);
    const Form& form = launch.specialisation.form;
    if (launch.blocks > kMostBlocks || form.wide || !signature.tables.empty()) {
      alone.push_back(&pass);
      continue;
    }
    std::vector<u64> words =
        launch.arguments(layout, pass.numbers.first(signature.number_count), {}, nullptr);
    if (2 * words.size() > kParameterWords) {
      alone.push_back(&pass);
      continue;
    }
    single.push_back({launch, 1, std::move(words)});
    single.back().launch.specialisation.form.batch =
        static_cast<u8>(kParameterWords / single.back().words.size());
  }
  // Like sizes go together, so that few blocks have nothing to do.
  std::ranges::stable_sort(single, std::greater(),
                           [](const Shared& each) { return each.launch.blocks; });
  std::vector<std::size_t> open;
  for (Shared& each : single) {
    const auto found = std::ranges::find_if(open, [&](std::size_t k) {
      return shared[k].launch.specialisation == each.launch.specialisation;
    });
    if (found == open.end()) {
      open.push_back(shared.size());
      each.words.resize(each.words.size() * each.launch.specialisation.form.batch);
      shared.push_back(std::move(each));
      continue;
    }
    Shared& batch = shared[*found];
    std::ranges::copy(each.words, &batch.words[batch.passes * each.words.size()]);
    if (++batch.passes == each.launch.specialisation.form.batch) open.erase(found);
  }
}

}  // namespace lastbit::cuda
