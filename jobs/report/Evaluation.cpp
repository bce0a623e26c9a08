#include "jobs/report/Evaluation.h"

#include <nlohmann/json.hpp>

#include <bit>
#include <iomanip>
#include <sstream>

namespace mw {

void Evaluation::add(int64_t position, double loss) {
  size_t range = std::bit_width(static_cast<uint64_t>(std::max<int64_t>(position, 1))) - 1;
  byPosition.resize(std::max(byPosition.size(), range + 1));
  for (Total *total : {&all, &byPosition[range]}) {
    total->sum += loss;
    ++total->targets;
  }
}

/// Calls `visit(first, last, total)` for each range of positions that has targets.
static void forEachPositionRange(const Evaluation &evaluation, auto visit) {
  for (int64_t first = 1; const Evaluation::Total &total : evaluation.byPosition) {
    if (total.targets > 0)
      visit(first, 2 * first - 1, total);
    first *= 2;
  }
}

std::string toJson(const Evaluation &evaluation) {
  auto fieldsOf = [](const Evaluation::Total &total) {
    return nlohmann::ordered_json{
        {"loss", total.loss()}, {"perplexity", total.perplexity()}, {"targets", total.targets}};
  };
  nlohmann::ordered_json json = fieldsOf(evaluation.all);
  forEachPositionRange(evaluation,
                       [&](int64_t first, int64_t last, const Evaluation::Total &total) {
                         nlohmann::ordered_json range{{"first", first}, {"last", last}};
                         range.update(fieldsOf(total));
                         json["by_position"].push_back(range);
                       });
  return json.dump(2) + "\n";
}

std::string toText(const Evaluation &evaluation) {
  std::ostringstream out;
  auto line = [&](const std::string &positions, const auto &loss, const auto &perplexity,
                  const auto &targets) {
    out << std::left << std::setw(20) << positions << std::right << std::fixed
        << std::setprecision(4) << std::setw(10) << loss << std::setprecision(3) << std::setw(14)
        << perplexity << std::setw(14) << targets << "\n";
  };
  line("Positions", "loss", "perplexity", "targets");
  forEachPositionRange(
      evaluation, [&](int64_t first, int64_t last, const Evaluation::Total &total) {
        line(std::to_string(first) + (last > first ? " to " + std::to_string(last) : ""),
             total.loss(), total.perplexity(), total.targets);
      });
  line("all", evaluation.all.loss(), evaluation.all.perplexity(), evaluation.all.targets);
  return out.str();
}

} // namespace mw
