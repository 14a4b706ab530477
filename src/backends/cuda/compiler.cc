#include "backends/cuda/compiler.h"

#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <vector>

#include "backends/cuda/embedded.h"
#include "backends/cuda/shared_library.h"

namespace lastbit::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;
constexpr int kNewestMajor = 13;

template <class Function>
fs::path file_of(Function* function) {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(function), &info);
  return info.dli_fname != nullptr ? info.dli_fname : "";
}

// NVIDIA's wheels beside the Python package, the loader's own places, and the toolkit.
std::vector<fs::path> folders_for(int major) {
  const fs::path wheels = file_of(&embedded_headers).parent_path().parent_path() / "nvidia";
  std::vector<fs::path> folders{"", "/usr/local/cuda/lib64"};
  const char* const toolkit = std::getenv("CUDA_HOME");  // NOLINT(concurrency-mt-unsafe)
  if (toolkit != nullptr && fs::path(toolkit).is_absolute()) {
    folders.insert(folders.begin() + 1, fs::path(toolkit) / "lib64");
  }
  if (wheels.is_absolute()) {
    folders.insert(folders.begin(), wheels / (major == 12 ? "cuda_nvrtc/lib" : "cu13/lib"));
  }
  return folders;
}

// Adds the embedded headers that `text` includes, and those that they include.
void add_includes(std::string_view text, std::vector<Header>& found) {
  constexpr std::string_view kDirective = "#include \"";
  for (auto at = text.find(kDirective); at != std::string_view::npos; at = text.find(kDirective)) {
    text.remove_prefix(at + kDirective.size());
    const auto is_named = [name = text.substr(0, text.find('"'))](const Header& header) {
      return name == header.name;
    };
    const std::span<const Header> all = embedded_headers();
    const auto header = std::ranges::find_if(all, is_named);
    if (header == all.end() || std::ranges::any_of(found, is_named)) continue;
    found.push_back(*header);
    add_includes(header->text, found);
  }
}

std::vector<Header> headers_of(std::string_view source) {
  std::vector<Header> headers;
  add_includes(source, headers);
  return headers;
}

}  // namespace

struct Compiler::Nvrtc {
  explicit Nvrtc(void* handle) : library(handle) {
    get_version(&major, &minor);
    // NVRTC opens its built-ins by name alone, which some wheels leave the loader no way to find.
    const fs::path builtins = file.parent_path() / ("libnvrtc-builtins.so." + version());
    dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  Symbol find(const char* name) const { return {library, name}; }
  std::string version() const { return std::to_string(major) + "." + std::to_string(minor); }

  // The newest that it knows up to `architecture`, or 0.
  int nearest(int architecture) const {
    int count = 0;
    architecture_count(&count);
    std::vector<int> known(count);
    architectures(known.data());
    int found = 0;
    for (const int each : known) found = each <= architecture ? std::max(found, each) : found;
    return found;
  }

  bool knows(int architecture) const { return nearest(architecture) == architecture; }

  // Every operation is rounded on its own, and subnormals are kept.
  std::vector<std::string> options(int architecture) const {
    const std::string kind = knows(architecture) ? "sm_" : "compute_";
    std::vector<std::string> all{
        "--gpu-architecture=" + kind + std::to_string(nearest(architecture)), "--std=c++20",
        "--device-as-default-execution-space", "--fmad=false", "--ftz=false",
        // By default it changes the whole process's limit, and two threads may leave it changed.
        "--modify-stack-limit=false"};
    if (major > 12 || minor >= 4) all.emplace_back("--minimal");
    if (major > 12 || minor >= 9) all.emplace_back("--no-cache");
    return all;
  }

  void* library;
  decltype(&nvrtcVersion) get_version = find("nvrtcVersion");
  decltype(&nvrtcGetErrorString) error_string = find("nvrtcGetErrorString");
  decltype(&nvrtcGetNumSupportedArchs) architecture_count = find("nvrtcGetNumSupportedArchs");
  decltype(&nvrtcGetSupportedArchs) architectures = find("nvrtcGetSupportedArchs");
  decltype(&nvrtcCreateProgram) create = find("nvrtcCreateProgram");
  decltype(&nvrtcDestroyProgram) destroy = find("nvrtcDestroyProgram");
  decltype(&nvrtcCompileProgram) compile = find("nvrtcCompileProgram");
  decltype(&nvrtcGetProgramLogSize) log_size = find("nvrtcGetProgramLogSize");
  decltype(&nvrtcGetProgramLog) log = find("nvrtcGetProgramLog");
  decltype(&nvrtcGetCUBINSize) cubin_size = find("nvrtcGetCUBINSize");
  decltype(&nvrtcGetCUBIN) cubin = find("nvrtcGetCUBIN");
  decltype(&nvrtcGetPTXSize) ptx_size = find("nvrtcGetPTXSize");
  decltype(&nvrtcGetPTX) ptx = find("nvrtcGetPTX");
  fs::path file = file_of(get_version);
  int major = 0;
  int minor = 0;
};

Compiler::Compiler(int architecture, int cuda_major) : architecture_(architecture) {
  const int newest = std::clamp(cuda_major, kOldestMajor, kNewestMajor);
  for (int major = newest; major >= kOldestMajor; --major) {
    for (const fs::path& folder : folders_for(major)) {
      const fs::path file = folder / ("libnvrtc.so." + std::to_string(major));
      // NOLINTNEXTLINE(misc-const-correctness): dlsym takes the handle as it is
      void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) continue;
      const auto found = std::make_shared<const Nvrtc>(library);
      if (nvrtc_ == nullptr || found->nearest(architecture) > nvrtc_->nearest(architecture)) {
        nvrtc_ = found;
      }
      if (nvrtc_->knows(architecture)) return;
    }
  }
  if (nvrtc_ != nullptr && nvrtc_->nearest(architecture) != 0) return;
  const std::string cause =
      nvrtc_ != nullptr ? describe() + " cannot compile for sm_" + std::to_string(architecture)
                        : "no NVRTC for a CUDA " + std::to_string(cuda_major) + " driver was found";
  const bool needs_12 = newest == 12 || architecture < 75;  // CUDA 13 dropped Volta and older
  throw DeviceError(cause + ": run `pip install -U nvidia-cuda-nvrtc" + (needs_12 ? "-cu12" : "") +
                    "`, or set CUDA_HOME to a CUDA " + (needs_12 ? "12" : "13") + " toolkit");
}

std::string Compiler::describe() const {
  return "NVRTC " + nvrtc_->version() + " (" + nvrtc_->file.string() + ")";
}

std::string Compiler::compile(const std::string& source) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers_of(source)) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  const std::vector<std::string> options = nvrtc_->options(architecture_);
  std::vector<const char*> flags(options.size());
  std::ranges::transform(options, flags.begin(),
                         [](const std::string& option) { return option.c_str(); });

  nvrtcProgram program = nullptr;
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc_->destroy)> owner(&program, nvrtc_->destroy);
  const auto check = [&](nvrtcResult result, std::string_view log = "") {
    if (result == NVRTC_SUCCESS) return;
    if (result == NVRTC_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
    throw DeviceError(describe() + " failed with " + nvrtc_->error_string(result) + "\n" +
                      std::string(log.substr(0, log.find('\0'))));
  };
  const auto read = [&](auto get_size, auto get) {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };
  check(nvrtc_->create(&program, source.c_str(), "lastbit.cu", static_cast<int>(names.size()),
                       texts.data(), names.data()));
  const nvrtcResult result = nvrtc_->compile(program, static_cast<int>(flags.size()), flags.data());
  check(result, read(nvrtc_->log_size, nvrtc_->log));
  return nvrtc_->knows(architecture_) ? read(nvrtc_->cubin_size, nvrtc_->cubin)
                                      : read(nvrtc_->ptx_size, nvrtc_->ptx);
}

std::string Compiler::compile(const std::string& source, const DiskCache& cache) const {
  // NVRTC does not tell its patch level, so the size of its file stands for that.
  std::error_code ignored;
  std::string key = nvrtc_->version() + " " + std::to_string(fs::file_size(nvrtc_->file, ignored));
  for (const std::string& option : nvrtc_->options(architecture_)) key.append(" ").append(option);
  for (const Header& header : headers_of(source)) key.append(1, '\0').append(header.text);
  key.append(1, '\0').append(source);
  if (std::optional<std::string> found = cache.find(key)) return *std::move(found);
  std::string code = compile(source);
  cache.store(key, code);
  return code;
}

}  // namespace lastbit::cuda
