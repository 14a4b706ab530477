#include "xla.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "lastbit/error.h"
#include "lastbit/recording.h"

namespace lastbit::xla {
namespace {

constexpr std::size_t kAlignment = 16;  // XLA refuses to promise more

struct Slots {
  std::mutex mutex;
  std::map<i64, std::string> recordings;
};

// Never destroyed: XLA's threads may outlive static objects.
Slots& slots() {
  static auto* const instance = new Slots;
  return *instance;
}

// Among this thread's recent ones, where it stays until the thread's next call.
const Recording& deserialised(std::string_view bytes) {
  struct Entry {
    std::string bytes;
    std::unique_ptr<Recording> recording;
  };
  thread_local std::array<Entry, 32> recent;
  Entry& entry = recent[std::hash<std::string_view>()(bytes) % recent.size()];
  if (!entry.recording || entry.bytes != bytes)
    entry = {std::string(bytes), Recording::deserialise(bytes)};
  return *entry.recording;
}

const Recording& recording_of(const Attributes& attributes) {
  if (attributes.count != 1) throw ValueError("lastbit: the custom call takes one attribute");
  if (attributes.kinds[0] == kStringAttribute) {
    const auto* bytes = static_cast<const String*>(attributes.items[0]);
    return deserialised({bytes->data, bytes->size});
  }
  const i64 slot = *static_cast<const i64*>(static_cast<const Scalar*>(attributes.items[0])->value);
  const std::scoped_lock lock(slots().mutex);
  return deserialised(slots().recordings.at(slot));
}

std::vector<View> views_of(const Buffers& buffers, Device device) {
  std::vector<View> views;
  views.reserve(buffers.count);
  for (const Buffer* buffer : std::span(buffers.items, buffers.count)) {
    const auto* const known = std::ranges::find(kDataTypes, buffer->dtype);
    if (known == kDataTypes.end()) throw TypeError("lastbit: a buffer's dtype is not supported");
    View& view = views.emplace_back();
    view.data = buffer->data;
    view.dtype = static_cast<DType>(known - kDataTypes.begin());
    view.device = device;
    for (const i64 extent : std::span(buffer->shape, buffer->rank)) view.shape.push_back(extent);
    view.strides = row_major_strides(view.shape, size_of(view.dtype));
  }
  return views;
}

// XLA's stream and memory pool, for one call.
class Runtime final : public Library {
 public:
  explicit Runtime(const CallFrame& frame)
      : Library({}), api_(*frame.api), context_(frame.context) {}
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() override {
    for (Free& block : scratch_) failed(api_.free(&block));
  }

  Device gpu() {
    GetOrdinal request{.context = context_};
    if (failed(api_.get_ordinal(&request))) throw DeviceError("lastbit: XLA names no GPU");
    return Device::cuda(request.ordinal);
  }

  void* stream(Device /*device*/) override {
    GetStream request{.context = context_};
    if (failed(api_.get_stream(&request))) throw DeviceError("lastbit: XLA gives no stream");
    return request.stream;
  }

  // Only scratch is asked for, since XLA gives every result.
  void* allocate(const View& layout, int /*result*/) override {
    const std::size_t bytes = std::max<i64>(layout.size(), 1) * size_of(layout.dtype);
    Allocate request{.context = context_, .bytes = bytes, .alignment = kAlignment};
    if (failed(api_.allocate(&request))) throw std::bad_alloc();
    scratch_.push_back({.context = context_, .bytes = bytes, .data = request.data});
    return request.data;
  }

 private:
  bool failed(Error* error) const {
    DropError request{.error = error};
    if (error != nullptr) api_.drop_error(&request);
    return error != nullptr;
  }

  const Api& api_;
  Context* context_;
  std::vector<Free> scratch_;
};

void run(const CallFrame& frame, bool on_gpu) {
  Runtime runtime(frame);
  const Device device = on_gpu ? runtime.gpu() : Device::cpu();
  const std::vector<View> results = views_of(frame.results, device);
  std::vector<const View*> outs;
  outs.reserve(results.size());
  for (const View& result : results) outs.push_back(&result);
  recording_of(frame.attributes).run(views_of(frame.inputs, device), outs, runtime);
}

Error* handle(const CallFrame& frame, bool on_gpu) noexcept {
  if (const Extension* query = frame.head.extension;
      query != nullptr && query->type == kMetadataExtension) {
    query->metadata->version = {{sizeof(Version)}, kMajorVersion, kMinorVersion};
    query->metadata->traits = 0;
    return nullptr;
  }
  const auto failure = [&](int code, const char* message) {
    NewError request{.message = message, .code = code};
    return frame.api->new_error(&request);
  };
  try {
    run(frame, on_gpu);
    return nullptr;
  } catch (const std::bad_alloc&) {
    return failure(kResourceExhausted, "lastbit: out of memory");
  } catch (const std::invalid_argument& error) {
    return failure(kInvalidArgument, error.what());
  } catch (const std::exception& error) {
    return failure(kInternal, error.what());
  }
}

}  // namespace

Error* run_on_cpu(CallFrame* frame) noexcept { return handle(*frame, false); }
Error* run_on_cuda(CallFrame* frame) noexcept { return handle(*frame, true); }

void post(i64 slot, std::string recording) {
  const std::scoped_lock lock(slots().mutex);
  slots().recordings[slot] = std::move(recording);
}

}  // namespace lastbit::xla
