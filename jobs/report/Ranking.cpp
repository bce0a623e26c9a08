#include "jobs/report/Ranking.h"

#include "compiler/report/ReportFields.h"
#include "jobs/report/Text.h"
#include "jobs/report/systems/OtherSystems.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace mw {

std::string printFlags(const Ranking::Candidate &candidate) {
  auto isPlain = [](unsigned char letter) {
    return std::isalnum(letter) || std::strchr("-_=,+./:", letter);
  };
  std::vector<std::string> words;
  for (const std::string &word : candidate.flags) {
    std::string quoted = "'";
    for (char letter : word)
      quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    words.push_back(std::ranges::all_of(word, isPlain) ? word : quoted + "'");
  }
  return join(words, " ");
}

std::string summariseChoices(const Ranking::Candidate &candidate) {
  std::vector<std::string> parts;
  if (!candidate.report.attention.empty())
    parts.push_back(candidate.report.attention.front().form);
  for (size_t index = 0; index + 1 < candidate.flags.size(); ++index)
    for (const char *flag : {"--rules", "--remat", "--accumulate", "--interleave", "--token-block"})
      if (candidate.flags[index] == flag &&
          candidate.flags[index + 1].find_first_of("=:./") == std::string::npos)
        parts.push_back(flag + 2 + (" " + candidate.flags[index + 1]));
  return join(parts, ", ");
}

std::string describeShortfall(const Ranking &ranking) {
  const Report &report = ranking.nearest->report;
  int64_t resident = report.memory.weights + report.memory.optimizer + report.memory.kvCache;
  return "nothing fits: the leanest plan needs " + formatBytes(report.peakBytes) +
         " on each device, which is " + formatBytes(report.peakBytes - ranking.budget) +
         " more than its " + formatBytes(ranking.budget) + "\n  " + printFlags(*ranking.nearest) +
         "\n" + describeMemory(report) +
         (resident > ranking.budget
              ? "Weights and state alone are too much: use at least " +
                    std::to_string(static_cast<int64_t>(std::ceil(
                        static_cast<double>(report.mesh.deviceCount()) *
                        static_cast<double>(resident) / static_cast<double>(ranking.budget)))) +
                    " devices"
              : "Use more devices, or ask what would fit with --max length or --max batch");
}

static double daysFor(double tokens, const Report &report) {
  return tokens / report.tokensPerSecond() / (24 * 60 * 60);
}

std::string describeOutlook(const Ranking &ranking) {
  std::ostringstream out;
  const Report &first = ranking.candidates.front().report;
  if (ranking.tokens)
    out << "\n"
        << formatCount(*ranking.tokens) << " tokens would take " << std::setprecision(3)
        << daysFor(*ranking.tokens, first) << " days\n";
  auto row = [&](const std::string &batch, const std::string &wait, const std::string &pace,
                 const std::string &rate) {
    out << std::setw(8) << batch << std::setw(14) << wait << std::setw(14) << pace << std::setw(18)
        << rate << "\n";
  };
  if (!ranking.serving.empty()) {
    out << "\nAt other batches, with prompts as long as the cache\n";
    row("batch", "first token", "each token", "tokens a second");
  }
  for (const Ranking::ServingPoint &point : ranking.serving)
    row(std::to_string(point.batch), formatSeconds(point.secondsToFirstToken),
        formatSeconds(point.secondsPerToken), formatCount(point.tokensPerSecond()));
  return out.str();
}

std::string toText(const Ranking &ranking) {
  if (ranking.candidates.empty())
    return "";
  std::ostringstream out;
  const Ranking::Candidate &best = ranking.candidates.front();
  if (ranking.limit)
    out << "The largest that fits: " << ranking.limit->flag << " " << ranking.limit->size << "\n\n";
  out << "The best of " << ranking.tried << " programs on " << ranking.machine.name << ", within "
      << formatBytes(ranking.budget) << " a device"
      << (best.report.batch.rows > 0 ? ", for " + describeBatch(best.report) : "")
      << ".\nTimes are estimates"
      << (best.report.estimate.isExtrapolated
              ? ", and extrapolated: no published step has checked them on so many of these devices"
              : "")
      << ".\n\n";
  auto row = [&](const std::string &time, const std::string &rate, const std::string &mfu,
                 const std::string &peak, const std::string &bound, const std::string &mesh,
                 const std::string &rest) {
    out << std::right << std::setw(10) << time << std::setw(17) << rate << std::setw(6) << mfu
        << std::setw(10) << peak << "  " << std::left << std::setw(15) << bound << std::setw(32)
        << mesh + " " << rest << "\n";
  };
  row("time", "tokens/s/device", "MFU", "peak", "bound by", "mesh", "choices");
  for (const Ranking::Candidate &each : ranking.candidates) {
    const Report &report = each.report;
    row(formatSeconds(report.estimate.seconds()),
        report.batch.rows > 0 ? formatCount(report.tokensPerSecondOfDevice()) : "",
        formatPercent(report.estimate.mfu), formatBytes(report.peakBytes), report.estimate.bound(),
        report.mesh.str(), summariseChoices(each));
  }
  out << "\nThe first, as flags\n  " << printFlags(best) << "\n" << describeOutlook(ranking);
  for (const OtherSystem &system : kOtherSystems)
    out << "\nFor " << system.name << "\n" << system.spell(Recipe(best, ranking.machine));
  return out.str() + describeNotes(best.report);
}

std::string toJson(const Ranking &ranking) {
  auto encode = [&](const Ranking::Candidate &each) {
    Json json{{"flags", each.flags}};
    json.update(encodeReport(each.report));
    if (ranking.tokens)
      json["estimated_days"] = daysFor(*ranking.tokens, each.report);
    for (const OtherSystem &system : kOtherSystems)
      json[system.key] = system.spell(Recipe(each, ranking.machine));
    return json;
  };
  Json json{{"machine", ranking.machine.name},
            {"budget_bytes", ranking.budget},
            {"programs_tried", ranking.tried}};
  if (ranking.limit)
    json["max_" + ranking.limit->flag.substr(2)] = ranking.limit->size;
  json["candidates"] = Json::array();
  for (const Ranking::Candidate &each : ranking.candidates)
    json["candidates"].push_back(encode(each));
  for (const Ranking::ServingPoint &point : ranking.serving)
    json["serving"].push_back({{"batch", point.batch},
                               {"seconds_to_first_token", point.secondsToFirstToken},
                               {"seconds_per_token", point.secondsPerToken},
                               {"tokens_per_second", point.tokensPerSecond()}});
  if (ranking.nearest)
    json["nearest"] = encode(*ranking.nearest);
  return dump(json);
}

} // namespace mw
