#include "jobs/report/Difference.h"

#include "compiler/report/ReportFields.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

namespace mw {

static std::string formsOf(const Report &report) {
  std::vector<std::string> forms;
  for (const Report::Attention &each : report.attention)
    if (std::ranges::count(forms, each.form) == 0)
      forms.push_back(each.form);
  return join(forms, ", ");
}

static std::vector<Difference::Traffic> compareTraffic(const Report &before, const Report &after) {
  std::map<std::string, Difference::Traffic> groups;
  auto groupOf = [&](const Report::Traffic &each) -> Difference::Traffic & {
    std::string what = each.kind + " over " + join(each.axes, ", ");
    return groups.try_emplace(what, Difference::Traffic{what}).first->second;
  };
  for (const Report::Traffic &each : before.collectives) {
    groupOf(each).countBefore += each.count;
    groupOf(each).bytesBefore += each.sentBytes;
  }
  for (const Report::Traffic &each : after.collectives) {
    Difference::Traffic &group = groupOf(each);
    group.countAfter += each.count;
    group.bytesAfter += each.sentBytes;
    if (std::ranges::none_of(before.collectives, [&](const Report::Traffic &old) {
          return old.kind == each.kind && old.axes == each.axes && old.location == each.location;
        }))
      group.causes.push_back(each.location + ": " + each.cause);
  }
  std::vector<Difference::Traffic> changed;
  for (const auto &[what, group] : groups)
    if (group.countBefore != group.countAfter || group.bytesBefore != group.bytesAfter)
      changed.push_back(group);
  return changed;
}

Difference::Difference(const Report &before, const Report &after)
    : collectives(compareTraffic(before, after)) {
  auto figure = [](const char *key, auto one, auto other) {
    return Figure{key, static_cast<double>(one), static_cast<double>(other)};
  };
  totals = {figure("peak_bytes_per_device", before.peakBytes, after.peakBytes),
            figure("sent_bytes_per_device", before.sentBytes, after.sentBytes),
            figure("flops_per_device", before.flops, after.flops)};
  if (!before.estimate.machine.empty() && !after.estimate.machine.empty())
    totals.push_back(
        figure("estimated_seconds", before.estimate.seconds(), after.estimate.seconds()));
  using Memory = Report::Memory;
  for (auto [key, kind] : {std::pair("weights", &Memory::weights),
                           {"gradients", &Memory::gradients},
                           {"optimizer", &Memory::optimizer},
                           {"kv_cache", &Memory::kvCache},
                           {"activations", &Memory::activations}})
    if (before.memory.*kind != after.memory.*kind)
      memory.push_back(figure(key, before.memory.*kind, after.memory.*kind));

  auto choice = [&](const char *name, auto spell) {
    std::string one(spell(before)), other(spell(after));
    if (one != other)
      choices.push_back(name + (": " + (one.empty() ? "none" : one)) + " -> " +
                        (other.empty() ? "none" : other));
  };
  choice("mesh", [](const Report &each) { return each.mesh.str(); });
  choice("machine", [](const Report &each) { return each.estimate.machine; });
  choice("dtype", [](const Report &each) { return toString(each.dtype); });
  choice("attention", formsOf);
  choice("remat", [](const Report &each) { return each.remat; });
  choice("token block", [](const Report &each) { return std::to_string(each.tokenBlock); });
}

std::vector<std::string> Difference::beyond(double fraction) const {
  std::vector<std::string> keys;
  for (const Figure &each : totals)
    if (each.growth() > fraction)
      keys.push_back(each.key);
  return keys;
}

std::string toText(const Difference &difference) {
  std::ostringstream out;
  auto row = [&](const Difference::Figure &each, const char *indent) {
    auto show = [&](double value) {
      return each.key == "estimated_seconds"  ? formatSeconds(value)
             : each.key == "flops_per_device" ? formatCount(value, "FLOP")
                                              : formatBytes(std::llround(value));
    };
    double growth = each.growth();
    out << std::left << std::setw(23) << indent + each.key << std::right << std::setw(11)
        << show(each.before) << " ->" << std::setw(11) << show(each.after) << "  "
        << (growth == 0          ? "same"
            : std::isinf(growth) ? "new"
                                 : (growth > 0 ? "+" : "") + formatPercent(growth))
        << "\n";
  };
  for (const std::string &choice : difference.choices)
    out << choice << "\n";
  for (const Difference::Figure &total : difference.totals) {
    row(total, "");
    if (&total == &difference.totals.front())
      for (const Difference::Figure &kind : difference.memory)
        row(kind, "  ");
  }
  for (const Difference::Traffic &each : difference.collectives) {
    out << "\n"
        << each.what << ": " << each.countBefore << " -> " << each.countAfter << " times, "
        << formatBytes(each.bytesBefore) << " -> " << formatBytes(each.bytesAfter) << "\n";
    for (const std::string &cause : each.causes)
      out << "  + " << cause << "\n";
  }
  return out.str();
}

std::string toJson(const Difference &difference) {
  auto pair = [](auto before, auto after) { return Json{{"before", before}, {"after", after}}; };
  Json json{
      {"choices", difference.choices}, {"memory", Json::object()}, {"collectives", Json::array()}};
  for (const Difference::Figure &each : difference.totals)
    json[each.key] = pair(each.before, each.after);
  for (const Difference::Figure &each : difference.memory)
    json["memory"][each.key] = pair(each.before, each.after);
  for (const Difference::Traffic &each : difference.collectives)
    json["collectives"].push_back({{"what", each.what},
                                   {"count", pair(each.countBefore, each.countAfter)},
                                   {"sent_bytes", pair(each.bytesBefore, each.bytesAfter)},
                                   {"new_causes", each.causes}});
  return dump(json);
}

} // namespace mw
