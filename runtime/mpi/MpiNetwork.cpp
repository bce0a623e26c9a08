// The network of a job that mpirun or srun has started. It is a library of its own, so that nothing
// else needs MPI.

#include "runtime/network/Network.h"

#include <mpi.h>

#include <cstdlib>
#include <mutex>

namespace mw {
namespace {

/// Errors are fatal in MPI, so no call returns one.
class MpiNetwork final : public Network {
public:
  explicit MpiNetwork(bool synchronous) : synchronous(synchronous) {
    MPI_Comm_dup(MPI_COMM_WORLD, &world);
    MPI_Comm_rank(world, &ownRank);
    MPI_Comm_size(world, &worldSize);
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void *>(&tagBound), &found);
  }
  ~MpiNetwork() override { MPI_Finalize(); }

  int rank() const override { return ownRank; }
  int size() const override { return worldSize; }
  int64_t largestTag() const override { return *tagBound; }

  Request send(int to, int tag, std::span<const std::byte> bytes) override {
    return post(synchronous ? MPI_Issend : MPI_Isend, bytes, to, tag);
  }
  Request receive(int from, int tag, std::span<std::byte> bytes) override {
    return post(MPI_Irecv, bytes, from, tag);
  }

  bool isDone(Request request) override {
    std::scoped_lock lock(mutex);
    MPI_Request own = MPI_Request_f2c(static_cast<MPI_Fint>(request));
    int done = 0;
    MPI_Test(&own, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  [[noreturn]] void abort(int status) override {
    mutex.lock();
    MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
  }

private:
  Request post(auto call, auto bytes, int peer, int tag) {
    std::scoped_lock lock(mutex);
    MPI_Request request{};
    call(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, tag, world, &request);
    return MPI_Request_c2f(request);
  }

  bool synchronous;
  MPI_Comm world{};
  int ownRank = 0, worldSize = 1;
  int *tagBound = nullptr;
  std::mutex mutex;
};

} // namespace
} // namespace mw

extern "C" mw::Network *meshwrightConnect(bool synchronous) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  return provided >= MPI_THREAD_SERIALIZED ? new mw::MpiNetwork(synchronous) : nullptr;
}
