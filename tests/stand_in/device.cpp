// What torch's C++ core asks of a CUDA build: a device guard, and the accelerator hooks.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/TensorImpl.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <new>

using namespace c10;

namespace {

DeviceIndex devices = 0;  // none while the stand-in is off
thread_local DeviceIndex current = 0;

struct Guard : impl::DeviceGuardImplInterface {
  DeviceType type() const override { return kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return devices; }
  Device getDevice() const override { return {kCUDA, current}; }
  Device exchangeDevice(Device device) const override { return {kCUDA, std::exchange(current, device.index())}; }
  void setDevice(Device device) const override { current = device.index(); }
  void uncheckedSetDevice(Device device) const noexcept override { current = device.index(); }
  Stream getStream(Device device) const override { return Stream(Stream::DEFAULT, device); }
  Stream getDefaultStream(Device device) const override { return getStream(device); }
  Stream exchangeStream(Stream stream) const override { return stream; }
  void record(void**, const Stream&, DeviceIndex, EventFlag) const override {}
  void block(void*, const Stream&) const override {}
  void synchronizeStream(const Stream&) const override {}
};

struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return devices; }
  bool isAvailable() const override { return devices; }
  bool hasPrimaryContext(DeviceIndex) const override { return devices; }
  Allocator* getPinnedMemoryAllocator() const override { return GetCPUAllocator(); }
};

struct TensorFields : TensorImpl {
  static constexpr auto device = &TensorFields::device_opt_;
};

Device device_of(int index) { return index < 0 ? Device(kCPU) : Device(kCUDA, index); }

}  // namespace

extern "C" {

void install() {
  impl::registerDeviceGuard(kCUDA, new Guard);
  // Importing torch has already made its default hooks, and it never asks for others.
  static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
}

void set_device_count(int count) { devices = count; }
int current_device() { return current; }
void set_device(int index) { current = index; }

// These two change where something claims to be: on `cuda:index`, or on the CPU for -1. Its memory stays.
void label_storage(StorageImpl* storage, int index) {
  storage->_mutable_data_ptr_no_checks().unsafe_set_device(device_of(index));
}

void label_tensor(TensorImpl* tensor, int index) {
  tensor->_change_backend_component_keys(device_of(index));
  tensor->*TensorFields::device = device_of(index);
  if (tensor->has_storage()) label_storage(tensor->unsafe_storage().unsafeGetStorageImpl(), index);
}
}
