#include "jobs/report/Ranking.h"

#include "compiler/report/ReportFields.h"
#include "jobs/report/OtherSystems.h"
#include "jobs/report/Text.h"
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
    for (const char *flag : {"--rules", "--remat", "--accumulate", "--token-block"})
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

std::string toText(const Ranking &ranking) {
  if (ranking.candidates.empty())
    return "";
  std::ostringstream out;
  if (ranking.limit)
    out << "The largest that fits: " << ranking.limit->flag << " " << ranking.limit->size << "\n\n";
  out << "The best of " << ranking.tried << " programs on " << ranking.machine.name << ", within "
      << formatBytes(ranking.budget) << " a device. Times are estimates.\n\n";
  auto row = [&](const std::string &time, const std::string &utilisation, const std::string &peak,
                 const std::string &bound, const std::string &mesh, const std::string &rest) {
    out << std::right << std::setw(10) << time << std::setw(13) << utilisation << std::setw(10)
        << peak << "  " << std::left << std::setw(15) << bound << std::setw(26) << mesh + " "
        << rest << "\n";
  };
  row("time", "utilisation", "peak", "bound by", "mesh", "choices");
  for (const Ranking::Candidate &each : ranking.candidates) {
    const Report::Estimate &estimate = each.report.estimate;
    row(formatSeconds(estimate.seconds()), formatPercent(estimate.utilisation),
        formatBytes(each.report.peakBytes), estimate.bound(), each.report.mesh.str(),
        summariseChoices(each));
  }
  const Ranking::Candidate &best = ranking.candidates.front();
  out << "\nThe first, as flags\n  " << printFlags(best) << "\n\nFor MaxText\n"
      << spellForMaxText(best.report.mesh, best.rules, ranking.machine.devicesPerHost)
      << "\nFor EasyLM\n"
      << spellForEasyLm(best.report.mesh, best.rules) << describeNotes(best.report);
  return out.str();
}

std::string toJson(const Ranking &ranking) {
  auto encode = [&](const Ranking::Candidate &each) {
    Json json{{"flags", each.flags}};
    json.update(encodeReport(each.report));
    json["maxtext"] = spellForMaxText(each.report.mesh, each.rules, ranking.machine.devicesPerHost);
    json["easylm"] = spellForEasyLm(each.report.mesh, each.rules);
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
  if (ranking.nearest)
    json["nearest"] = encode(*ranking.nearest);
  return dump(json);
}

} // namespace mw
