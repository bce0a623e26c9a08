#include "tests/cuda-simulator/ptx/Block.h"

#include "tests/cuda-simulator/Context.h"
#include "tests/cuda-simulator/Thread.h"

#include <set>
#include <utility>

namespace simulator::ptx {

namespace {

struct Position {
  const Launch &launch;
  uint64_t block;
  unsigned thread;
};

uint64_t volume(Extents extents) { return uint64_t{extents[0]} * extents[1] * extents[2]; }

/// Every block is a cluster of its own.
std::optional<uint64_t> specialRegister(const std::string &name, Position at) {
  std::string stem = name.substr(0, name.find('.'));
  size_t axis = stem == name ? 0 : std::min(name.back() - 'x', 2);
  auto coordinate = [&](uint64_t number, Extents extents) {
    for (size_t minor = 0; minor < axis; ++minor)
      number /= extents[minor];
    return number % extents[axis];
  };
  if (stem == "%tid")
    return coordinate(at.thread, at.launch.block);
  if (stem == "%ntid")
    return at.launch.block[axis];
  if (stem == "%ctaid" || stem == "%clusterid")
    return coordinate(at.block, at.launch.grid);
  if (stem == "%nctaid" || stem == "%nclusterid")
    return at.launch.grid[axis];
  if (stem == "%laneid")
    return at.thread % kLanes;
  if (stem == "%cluster_ctaid" || stem == "%cluster_ctarank")
    return 0;
  if (stem == "%cluster_nctaid" || stem == "%cluster_nctarank")
    return 1;
  return std::nullopt;
}

/// The assembler gives a kernel that uses `setmaxnreg` all that its bounds allow.
unsigned registersAtEntry(const Function &entry) {
  if (entry.mostRegisters != 0 || entry.mostThreads == 0)
    return entry.mostRegisters;
  return std::min(65536 / (entry.mostThreads * std::max(entry.leastBlocks, 1U)), 255U) / 8 * 8;
}

} // namespace

bool isSpecialRegister(const std::string &name) {
  return specialRegister(name, {Launch{{1, 1, 1}, {1, 1, 1}}, 0, 0}).has_value();
}

//===------------------------------------------------------------------------------------------===//
// Memory
//===------------------------------------------------------------------------------------------===//

static bool isIn(uint64_t window, uint64_t address) { return address - window < kWindowBytes; }

template <typename Bytes>
static auto *within(Bytes &bytes, uint32_t offset, size_t count) {
  if (offset + count > bytes.size())
    throw Fault("an access is past the end of the local memory or the parameters");
  return &bytes[offset];
}

std::byte *Block::global(uint64_t address, size_t count) {
  for (auto [first, bytes] : allocations)
    if (address >= first && address + count <= first + bytes.size())
      return &bytes[address - first];
  auto found = allocationOf(address, count);
  if (!found)
    throw Fault("an access is outside all device memory");
  allocations.push_back(*found);
  return global(address, count);
}

std::byte *Lane::update(uint64_t address, size_t count) {
  if (address % count != 0)
    throw Fault("a misaligned load or store");
  if (isIn(kSharedWindow, address))
    return block->shared.read(address, count, warp->clock);
  if (isIn(kLocalWindow, address))
    return within(local, address, count);
  return block->global(address, count);
}

const std::byte *Lane::read(uint64_t address, size_t count) {
  return isIn(kConstantWindow, address) ? within(block->launch.constants, address, count)
                                        : update(address, count);
}

void Lane::write(uint64_t address, std::span<const std::byte> data) {
  if (isIn(kSharedWindow, address))
    block->shared.write(address, data, warp->clock);
  else
    std::ranges::copy(data, update(address, data.size()));
}

//===------------------------------------------------------------------------------------------===//
// Scheduling
//===------------------------------------------------------------------------------------------===//

Block::Block(const Program &program, const Launch &launch)
    : program(program), launch(launch), lanes(volume(launch.block)), warps(lanes.size() / kLanes),
      warpgroups((lanes.size() + kWarpgroupLanes - 1) / kWarpgroupLanes) {
  if (lanes.size() % kLanes != 0)
    throw Fault("blocks must be whole warps");
  std::vector<Register> registers;
  for (uint64_t bits : program.registers)
    registers.push_back({bits});
  for (unsigned index = 0; Lane &lane : lanes) {
    lane = {.block = this,
            .warp = &warps[index / kLanes],
            .warpgroup = &warpgroups[index / kWarpgroupLanes],
            .index = index,
            .registers = registers,
            .local = std::vector(program.localBytes, std::byte{0xFF})};
    ++index;
  }
}

void Block::start(uint64_t number) {
  shared.reset(program.dynamicSharedAddress + launch.sharedMemoryBytes);
  barriers = {};
  mbarriers = {};
  running = lanes.size();
  freeRegisters = 0;
  for (unsigned index = 0; Warp &warp : warps)
    warp = {WarpClock(index++)};
  for (Warpgroup &warpgroup : warpgroups) {
    warpgroup.hasFenced = false;
    warpgroup.registers = registersAtEntry(*program.entry);
  }
  for (Lane &lane : lanes) {
    lane.state = Lane::State::Ready;
    lane.next = 0;
    for (const auto &[name, slot] : program.specialRegisters)
      lane.registers[slot] = {specialRegister(name, {launch, number, lane.index}).value_or(0)};
  }
}

void Block::exit(Lane &lane) {
  lane.copies.waitForAll();
  lane.bulkCopies.waitForAll();
  lane.state = Lane::State::Exited;
  lane.warp->exited |= 1U << lane.inWarp();
  --running;
  ++events;
  for (NamedBarrier &barrier : barriers)
    barrier.openIfComplete(running);
}

std::string Block::placeOf(const Lane &lane) const {
  const Statement &statement = *program.code[lane.last].source;
  return statement.opcode + " on line " + std::to_string(statement.line);
}

void Block::runWarp(std::span<Lane> warp, bool backwards) {
  for (Lane &lane : warp)
    if (lane.state == Lane::State::Polling)
      lane.state = Lane::State::Ready;
  for (bool ran = true; std::exchange(ran, false);) {
    for (unsigned step = 0; step < kLanes; ++step) {
      Lane &lane = warp[backwards ? kLanes - 1 - step : step];
      try {
        for (; lane.state == Lane::State::Ready; ran = true) {
          const Instruction &instruction = program.code[lane.last = lane.next++];
          if (!instruction.guard || lane.test(*instruction.guard) != instruction.isGuardNegated)
            instruction.action(lane);
        }
      } catch (const Fault &fault) {
        throw Fault(placeOf(lane) + ", thread " + std::to_string(lane.index) + ": " + fault.what());
      }
    }
  }
}

void Block::reportDeadlock() const {
  std::set<std::pair<unsigned, std::string>> waiting;
  for (const Lane &lane : lanes)
    if (lane.state != Lane::State::Exited)
      waiting.emplace(lane.index / kLanes, placeOf(lane));
  std::string text = "a deadlock";
  for (const auto &[warp, place] : waiting)
    text += "\n  warp " + std::to_string(warp) + " waits at " + place;
  throw Fault(text);
}

void Block::run(uint64_t number) {
  start(number);
  bool backwards = number % 2 != 0;
  for (int idleRounds = 0; running > 0; backwards = !backwards) {
    uint64_t before = events;
    for (size_t step = 0; step < warps.size(); ++step)
      runWarp(warpOf(lanes[kLanes * (backwards ? warps.size() - 1 - step : step)]), backwards);
    idleRounds = events == before ? idleRounds + 1 : 0;
    if (idleRounds == 2)
      reportDeadlock();
  }
  if (mbarriers.haveCopiesInFlight())
    throw Fault("the block ends while a bulk copy to its shared memory is in flight");
}

void Program::run(const Launch &launch) const try {
  Block block(*this, launch);
  for (uint64_t left = volume(launch.grid); left > 0;)
    block.run(--left);
} catch (const Fault &error) {
  fault((name + ": " + error.what()).c_str());
}

} // namespace simulator::ptx
