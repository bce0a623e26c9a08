#include "driver/report/Json.h"

#include <nlohmann/json.hpp>

namespace mw {

using Json = nlohmann::ordered_json;

template <typename T, typename Encode>
static Json listOf(const std::vector<T> &items, Encode encode) {
  Json list = Json::array();
  for (const T &item : items)
    list.push_back(encode(item));
  return list;
}

static Json encodeTokenBlock(int64_t tokens) { return tokens == 0 ? Json() : Json(tokens); }

static Json encodeAlternative(const Report::Alternative &alternative) {
  Json json{{"token_block", encodeTokenBlock(alternative.tokenBlock)},
            {"peak_bytes_per_device", alternative.peakBytes},
            {"estimated_relative_time", alternative.relativeTime}};
  if (!alternative.remat.empty())
    json["remat"] = alternative.remat;
  return json;
}

static Json encodeReport(const Report &report) {
  Json mesh = Json::object();
  for (const auto &[name, size] : report.mesh.dimensions())
    mesh[name] = size;
  const Report::Memory &memory = report.memory;
  Json json{{"devices", report.mesh.deviceCount()},
            {"mesh", mesh},
            {"target", report.target},
            {"dtype", toString(report.dtype)},
            {"parameters", report.parameters},
            {"peak_bytes_per_device", report.peakBytes},
            {"memory",
             {{"weights", memory.weights},
              {"gradients", memory.gradients},
              {"optimizer", memory.optimizer},
              {"kv_cache", memory.kvCache},
              {"activations", memory.activations}}},
            {"flops_per_device", report.flops},
            {"sent_bytes_per_device", report.sentBytes}};
  json["largest_buffers"] = listOf(report.largestBuffers, [](const Report::Buffer &each) {
    return Json{{"bytes", each.bytes}, {"type", each.type}, {"what", each.what}};
  });
  json["collectives"] = listOf(report.collectives, [](const Report::Traffic &each) {
    return Json{{"kind", each.kind},         {"axes", each.axes},
                {"count", each.count},       {"sent_bytes", each.sentBytes},
                {"location", each.location}, {"cause", each.cause}};
  });
  json["attention"] = listOf(report.attention, [](const Report::Attention &each) {
    return Json{{"form", each.form},
                {"block", each.block},
                {"location", each.location},
                {"layout", each.layout},
                {"mask", each.mask}};
  });
  json["attentions_rewritten"] = report.attentionsRewritten;
  json["attentions_missed"] = report.attentionsMissed;
  if (!report.remat.empty())
    json["remat"] = report.remat;
  json["token_block"] = encodeTokenBlock(report.tokenBlock);
  json["blocks"] = listOf(report.blocks, [](const Report::Block &each) {
    return Json{{"tokens", each.tokens}, {"turns", each.turns}, {"location", each.location}};
  });
  if (!report.sweep.empty())
    json["sweep"] = listOf(report.sweep, encodeAlternative);
  if (!report.remedies.empty())
    json["would_fit_with"] = report.remedies;
  json["rules"] = listOf(report.rules, [](const Report::RuleUse &each) {
    return Json{
        {"rule", each.rule}, {"fired", each.fired}, {"note", each.note}, {"tensors", each.tensors}};
  });
  json["notes"] = report.notes;
  if (report.compileSeconds) {
    json["compile_seconds"] = *report.compileSeconds;
    json["seconds"] = report.seconds;
    json["simulated"] = false;
  }
  return json;
}

/// A number that is not finite becomes null.
static Json encodeComparison(const Comparison &comparison) {
  Json json{{"name", comparison.name},
            {"passed", !comparison.firstWrong},
            {"error", comparison.error},
            {"tolerance", comparison.tolerance},
            {"not_finite", comparison.notFinite}};
  if (comparison.baselineError)
    json["baseline_error"] = *comparison.baselineError;
  if (const auto &wrong = comparison.firstWrong)
    json["first_wrong"] = {
        {"index", wrong->index}, {"got", wrong->got}, {"expected", wrong->expected}};
  return json;
}

static Json encodeChecked(const Checked &checked) {
  const CheckResult &check = checked.result;
  Json json{{"passed", check.passed()}, {"results", listOf(check.results, encodeComparison)}};
  if (const auto &culprit = check.culprit) {
    Json &difference = json["first_difference"];
    difference = {{"op", culprit->op},
                  {"location", culprit->location},
                  {"turns", culprit->turns},
                  {"value", encodeComparison(culprit->comparison)}};
    if (culprit->gradientOfOperand)
      difference["gradient_of_operand"] = *culprit->gradientOfOperand;
  }
  json.update(encodeReport(checked.report));
  return json;
}

/// Names come from users' files, which need not be valid UTF-8.
static std::string dump(const Json &json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string toJson(const Generation &generation) {
  Json json = encodeReport(generation.decode);
  json["compile_seconds"] = *generation.decode.compileSeconds + *generation.prefill.compileSeconds;
  json["seconds_to_first_token"] = generation.secondsToFirstToken;
  json["tokens_per_second"] =
      generation.tokensPerSecond() ? Json(*generation.tokensPerSecond()) : Json();
  json["rows"] = listOf(generation.rows, [](const Generation::Row &row) {
    return Json{{"prompt_tokens", row.promptTokens},
                {"new_tokens", row.tokens.size()},
                {"stop", toString(*row.stop)}};
  });
  json["prefill"] = encodeReport(generation.prefill);
  return dump(json);
}

std::string toJson(const Report &report) { return dump(encodeReport(report)); }

std::string toJson(const ModelCheck &check) {
  Json json{{"passed", check.passed()}};
  for (const auto &[name, real, checked] : check.shrunk)
    json["shrunk"][name] = {{"real", real}, {"checked", checked}};
  if (const Checked *only = check.only())
    json.update(encodeChecked(*only));
  else
    for (const auto &[name, obstacle, checked] : check.forms)
      json["forms"][name] = checked ? encodeChecked(*checked) : Json{{"not_checked", obstacle}};
  return dump(json);
}

} // namespace mw
