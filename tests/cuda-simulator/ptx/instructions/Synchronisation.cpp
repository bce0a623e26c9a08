// Barriers, mbarriers, fences and `setmaxnreg`.

#include "tests/cuda-simulator/ptx/Decoder.h"

namespace simulator::ptx {

static Action decodeNamedBarrier(Decoder &in) {
  in.allow({"cta", "aligned"});
  bool waits = in.needOneOf({"arrive", "sync"}) == 1;
  if (in.take("warp"))
    return acrossWarp([](std::span<Lane>, uint32_t) {}, in.slot(0));
  Slot count = in.operandCount() > 1 ? in.slot(1) : in.linker.literal(0);
  // A barrier counts warps, so a lane that comes early does not count twice.
  return acrossWarp(
      [=, name = in.slot(0)](std::span<Lane> lanes, uint32_t members) {
        for (Lane &lane : lanes) {
          if ((members >> lane.inWarp() & 1) == 0)
            continue;
          auto number = static_cast<uint32_t>(lane.get(name));
          if (number >= lane.block->barriers.size())
            throw Fault("there is no barrier " + std::to_string(number));
          ++lane.block->events;
          lane.block->barriers[number].arrive(lane, lane.get(count), waits);
        }
      },
      in.linker.literal(~0U));
}

static Action decodeMbarrierWait(Decoder &in, bool isShared) {
  // Without `.parity` the operand is what an arrival gave, which here is the number of its phase.
  in.allow({"parity"});
  return [to = in.slot(0), place = in.address(1, isShared), phase = in.slot(2)](Lane &lane) {
    Mbarrier &barrier = lane.block->mbarriers.at(place.shared(lane));
    bool hasEnded = barrier.test(lane.get(phase) & 1, lane.warp->clock);
    lane.set(to, hasEnded ? 1 : 0);
    if (hasEnded)
      ++lane.block->events;
    else
      lane.state = Lane::State::Polling;
  };
}

static Action decodeMbarrier(Decoder &in) {
  in.need({"b64"});
  in.allow({"acquire", "release", "cta", "cluster"});
  bool isShared = in.takeShared();
  if (in.takeOneOf({"try_wait", "test_wait"}))
    return decodeMbarrierWait(in, isShared);
  if (in.take("init"))
    return [place = in.address(0, isShared), count = in.slot(1)](Lane &lane) {
      lane.write(place.generic(lane), std::array<std::byte, 8>{});
      lane.block->mbarriers.initialise(place.shared(lane), lane.get(count));
    };
  if (in.take("inval"))
    return [place = in.address(0, isShared)](Lane &lane) {
      lane.block->mbarriers.invalidate(place.shared(lane));
    };

  bool arrives = in.take("arrive"), expects = in.take("expect_tx");
  if (!arrives && !expects)
    Decoder::refuse();
  size_t first = arrives ? 1 : 0;
  Slot amount = in.operandCount() > first + 1 ? in.slot(first + 1) : in.linker.literal(1);
  Slot to = arrives ? in.slot(0) : 0;
  return [=, place = in.address(first, isShared)](Lane &lane) {
    Mbarrier &barrier = lane.block->mbarriers.at(place.shared(lane));
    auto count = static_cast<uint32_t>(lane.get(amount));
    ++lane.block->events;
    if (expects)
      barrier.expectBytes(count);
    if (arrives)
      lane.set(to, barrier.arrive(lane.warp->clock, expects ? 1 : count));
  };
}

static Action decodeFence(Decoder &in) {
  if (in.take("proxy")) {
    in.need({"async"});
    in.takeShared();
    return [](Lane &lane) { lane.warp->clock.fenceProxy(); };
  }
  in.allow({"sc", "acq_rel", "mbarrier_init", "release", "cta", "cluster", "gpu", "gl", "sys"});
  return [](Lane &) {};
}

/// A warpgroup that asks for more registers waits until others have given up as many.
static Action decodeRegisterCount(Decoder &in) {
  in.requireHopper();
  in.need({"sync", "aligned", "u32"});
  bool grows = in.needOneOf({"dec", "inc"}) == 1;
  unsigned count = in.number(0);
  if (count % 8 != 0 || count < 24 || count > 256)
    throw Fault("the count must be a multiple of 8, from 24 to 256");
  return acrossWarpgroup([=](std::span<Lane> lanes) {
    Block &block = *lanes[0].block;
    unsigned &held = lanes[0].warpgroup->registers;
    if (held == 0)
      throw Fault("the kernel does not say how many registers it starts with");
    if (grows ? count < held : count > held)
      throw Fault("the warpgroup has " + std::to_string(held) + " registers");
    if (count <= held + block.freeRegisters) {
      block.freeRegisters += held - count;
      held = count;
      return;
    }
    block.events -= lanes.size();
    for (Lane &lane : lanes) {
      lane.next = lane.last;
      lane.state = Lane::State::Polling;
    }
  });
}

Action decodeBarrier(Decoder &in) {
  if (in.opcode == "bar" || in.opcode == "barrier")
    return decodeNamedBarrier(in);
  if (in.opcode == "mbarrier")
    return decodeMbarrier(in);
  if (in.opcode == "fence" || in.opcode == "membar")
    return decodeFence(in);
  if (in.opcode == "setmaxnreg")
    return decodeRegisterCount(in);
  if (in.opcode == "griddepcontrol") {
    // A kernel starts only when the one before it has ended.
    in.needOneOf({"wait", "launch_dependents"});
    return [](Lane &) {};
  }
  return {};
}

} // namespace simulator::ptx
