// How the producer of a block hands stages of shared memory to its consumers, and gets them back.
//
// The first warpgroup of a block produces, and the two others consume.
#pragma once

#include "Warpgroup.cuh"

namespace mw {

constexpr i32 kConsumers = 2;

/// It lives in shared memory.
template <i32 Stages>
struct Channel {
  Mbarrier full[Stages], empty[Stages];

  /// One thread calls this, before `publishChannels`.
  __device__ void initialise(u32 producingThreads) {
    for (i32 stage = 0; stage < Stages; ++stage) {
      full[stage].initialise(producingThreads);
      empty[stage].initialise(4 * kConsumers);
    }
  }
};

/// All threads of the block call this.
__device__ inline void publishChannels() {
  fenceAsyncProxy();
  __syncthreads();
}

/// A stage of a channel, and the parity of the round in which it is used.
template <i32 Stages>
struct Cursor {
  u32 stage = 0, parity = 0;

  __device__ void advance() {
    parity ^= stage == Stages - 1;
    stage = stage == Stages - 1 ? 0 : stage + 1;
  }
};

template <i32 Stages>
class Sender {
public:
  __device__ explicit Sender(Channel<Stages> &channel) : channel(channel) {}

  /// Waits until the next stage is free, and gives its number.
  __device__ u32 acquire() {
    channel.empty[at.stage].wait(at.parity ^ 1);
    return at.stage;
  }
  __device__ Mbarrier &barrier() { return channel.full[at.stage]; }

  /// A whole warp calls this. The stage is full once TMA has also brought so many bytes.
  __device__ void send(u32 bytes) {
    syncWarp();
    if (laneInWarp() == 0)
      barrier().arriveAndExpect(bytes);
    at.advance();
  }
  /// Each producing thread calls this. The stage is full once all their copies have arrived.
  __device__ void sendCopies() {
    barrier().arriveAfterCopies();
    at.advance();
  }

private:
  Channel<Stages> &channel;
  Cursor<Stages> at;
};

template <i32 Stages>
class Receiver {
public:
  __device__ explicit Receiver(Channel<Stages> &channel) : channel(channel) {}

  /// Waits until the next stage is full, and gives its number.
  __device__ u32 receive() {
    const u32 stage = at.stage;
    channel.full[stage].wait(at.parity);
    at.advance();
    return stage;
  }
  /// A whole warp calls this, when its products have finished with the stage.
  __device__ void release(u32 stage) {
    syncWarp();
    if (laneInWarp() == 0)
      channel.empty[stage].arrive();
  }

private:
  Channel<Stages> &channel;
  Cursor<Stages> at;
};

/// The two consumers start their products by turns, so that one's softmax runs while the other has
/// the tensor cores. FlashAttention-3 calls this ping-pong.
class TensorCoreTurns {
public:
  __device__ explicit TensorCoreTurns(i32 consumer) : consumer(consumer) {
    if (consumer == 1)
      pass();
  }

  __device__ void take() const { waitAtBarrier(1 + consumer, kThreads); }
  __device__ void pass() const { arriveAtBarrier(2 - consumer, kThreads); }

private:
  static constexpr u32 kThreads = kConsumers * kWarpgroupSize;
  i32 consumer;
};

} // namespace mw
