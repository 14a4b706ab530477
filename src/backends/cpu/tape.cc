#include "backends/cpu/tape.h"

#include <algorithm>

#include "layout/plan.h"

namespace lastbit::cpu {

void Tape::record(const Schedule& schedule, std::span<const Stream> values) {
  const auto follow = [&](Stream& stream, int value) {
    stream = values[value];
    const bool is_operand =
        value < std::ssize(schedule.inputs) ||
        std::ranges::count(schedule.outputs, value, &Schedule::Result::value) != 0;
    if (is_operand && stream.step != 0) moving_.push_back(&stream);
  };
  calls_.resize(schedule.steps.size());
  moving_.clear();
  moving_.reserve(2 * calls_.size());
  for (auto call = calls_.begin(); const Schedule::Step& step : schedule.steps) {
    call->kernel = step.kernel;
    for (int k = 0; k < step.arity; ++k) follow(call->in[k], step.arguments[k]);
    follow(call++->out, step.result);
  }
}

void Tape::play(i64 distance, i64 count, i64 each) {
  for (; count > 0; count -= each, distance = each) {
    for (Stream* const stream : moving_)
      stream->data = advanced(stream->data, distance * stream->step);
    for (const Call& call : calls_)
      call.kernel(call.out.data, call.in.data(), call.out.step != 0 ? each : kGroup);
  }
}

}  // namespace lastbit::cpu
