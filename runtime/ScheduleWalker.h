// The walk through a schedule, which is the same for every kind of device.
#pragma once

#include "runtime/Device.h"

namespace mw {

class ScheduleWalker : public Device {
public:
  void borrow(size_t argument, const Device &lender) override {
    arguments[argument] = static_cast<const ScheduleWalker &>(lender).arguments[argument];
  }

protected:
  ScheduleWalker(const DeviceSetting &setting, int64_t id)
      : executable(setting.executable), interruption(setting.interruption), id(id) {}

  /// Makes the arena and the arguments' tiles, which must start as zeros.
  void allocateAll(std::span<const size_t> borrowed,
                   const std::function<std::byte *(int64_t bytes)> &allocate);
  std::byte *resolve(const Address &address) const;
  /// Leaves the flops and the times to the caller.
  DeviceRecord walk();

  virtual void execute(const step::Launch &launch) = 0;
  virtual void execute(const step::Start &start) = 0;
  virtual void execute(const step::Wait &wait) = 0;
  virtual void execute(const step::Copy &copy) = 0;
  virtual void execute(const step::StoreDeviceId &store) = 0;
  /// Called after each of those, and before and after a stage works on a micro-batch.
  virtual void finished(const Step &step) = 0;

  const Executable &executable;
  Interruption &interruption;
  const int64_t id;
  std::vector<std::byte *> arguments;
  /// Of the current walk. The device counts them as it executes steps.
  int64_t launches = 0;

private:
  void walk(const Schedule &schedule);
  void enter(const step::Loop &loop);
  void enter(const step::StageLoop &staged, const Step &step);
  void enter(const step::While &loop);
  void enter(const step::Branch &branch);
  bool isTrue(const Address &condition);

  std::byte *arena = nullptr;
  int64_t allocatedBytes = 0, whileIterations = 0, tick = 0;
  std::vector<int64_t> loopIndices, starts;
};

} // namespace mw
