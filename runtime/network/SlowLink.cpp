#include "runtime/network/SlowLink.h"

#include <chrono>
#include <deque>
#include <map>
#include <mutex>

namespace mw {
namespace {

class SlowLink final : public Network {
public:
  SlowLink(std::unique_ptr<Network> inner, double bytesPerSecond)
      : inner(std::move(inner)), bytesPerSecond(bytesPerSecond) {}

  int rank() const override { return inner->rank(); }
  int size() const override { return inner->size(); }
  int64_t largestTag() const override { return inner->largestTag(); }
  [[noreturn]] void abort(int status) override {
    inner->abort(status);
    std::abort();
  }

  Request send(int to, int tag, std::span<const std::byte> bytes) override {
    std::scoped_lock lock(mutex);
    std::chrono::duration<double> takes(static_cast<double>(bytes.size()) / bytesPerSecond);
    linkFree = std::max(linkFree, Clock::now()) + std::chrono::round<Clock::duration>(takes);
    waiting.push_back({linkFree, next, to, tag, bytes});
    return next++;
  }

  Request receive(int from, int tag, std::span<std::byte> bytes) override {
    std::scoped_lock lock(mutex);
    posted[next] = inner->receive(from, tag, bytes);
    return next++;
  }

  bool isDone(Request request) override {
    std::scoped_lock lock(mutex);
    for (; !waiting.empty() && waiting.front().due <= Clock::now(); waiting.pop_front())
      posted[waiting.front().request] =
          inner->send(waiting.front().to, waiting.front().tag, waiting.front().bytes);
    return posted.contains(request) && inner->isDone(posted[request]) && posted.erase(request) > 0;
  }

private:
  using Clock = std::chrono::steady_clock;
  struct Send {
    Clock::time_point due;
    Request request;
    int to, tag;
    std::span<const std::byte> bytes;
  };

  std::unique_ptr<Network> inner;
  double bytesPerSecond;
  std::mutex mutex;
  Clock::time_point linkFree;
  std::deque<Send> waiting;
  /// The inner network's requests, by ours.
  std::map<Request, Request> posted;
  Request next = 0;
};

} // namespace

std::unique_ptr<Network> slowDown(std::unique_ptr<Network> network, double bytesPerSecond) {
  return std::make_unique<SlowLink>(std::move(network), bytesPerSecond);
}

} // namespace mw
