// The two functions that ONNX Runtime looks for in a plugin, and the factory that they make.
#include <span>

#include "onnxc/onnxc.h"
#include "ort/provider.h"

namespace onnxc::ort {
namespace {

class Factory : public OrtEpFactory {
 public:
  explicit Factory(Api api) : OrtEpFactory{.ort_version_supported = ORT_API_VERSION}, api_(api) {
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "onnxc"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return onnxc_version(); };
    GetSupportedDevices = offer_the_cpu;
    CreateEp = create_provider;
    ReleaseEp = [](OrtEpFactory*, OrtEp* made) noexcept { delete static_cast<Provider*>(made); };
    // Tensors are in ordinary memory, so there is nothing to allocate or transfer.
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept { return give_none(allocator); };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
      return give_none(transfer);
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

 private:
  template <class T>
  static OrtStatus* give_none(T** result) {
    *result = nullptr;
    return nullptr;
  }

  static OrtStatus* offer_the_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                                  size_t device_count, OrtEpDevice** offered, size_t room,
                                  size_t* count) noexcept {
    const Api api = static_cast<Factory*>(self)->api_;
    *count = 0;
    for (const OrtHardwareDevice* device : std::span(devices, device_count)) {
      if (room == 0 || api->HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
      *count = 1;
      return api->GetEpApi()->CreateEpDevice(self, device, nullptr, nullptr, offered);
    }
    return nullptr;
  }

  static OrtStatus* create_provider(OrtEpFactory* self, const OrtHardwareDevice* const*,
                                    const OrtKeyValuePairs* const*, size_t,
                                    const OrtSessionOptions* options, const OrtLogger* logger,
                                    OrtEp** made) noexcept {
    const Api api = static_cast<Factory*>(self)->api_;
    *made = nullptr;
    return api.status_of(
        [&] { *made = std::make_unique<Provider>(api, options, logger).release(); });
  }

  Api api_;
};

}  // namespace
}  // namespace onnxc::ort

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime's names.
extern "C" OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger*,
                                        OrtEpFactory** factories, size_t room, size_t* count) {
  const OrtApi* functions = base->GetApi(ORT_API_VERSION);
  if (functions == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "onnxc needs ONNX Runtime 1.24 or later");
  const onnxc::ort::Api api(*base, *functions);
  return api.status_of([&] {
    ONNXC_CHECK(room > 0);
    factories[0] = new onnxc::ort::Factory(api);
    *count = 1;
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<onnxc::ort::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
