#include "jobs/report/Json.h"

#include "compiler/report/ReportFields.h"

namespace mw {

template <typename T, typename Encode>
static Json listOf(const std::vector<T> &items, Encode encode) {
  Json list = Json::array();
  for (const T &item : items)
    list.push_back(encode(item));
  return list;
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
                  {"iterations", culprit->iterations},
                  {"turns", culprit->iterations},
                  {"value", encodeComparison(culprit->comparison)}};
    if (culprit->gradientOfOperand)
      difference["gradient_of_operand"] = *culprit->gradientOfOperand;
  }
  if (const auto &choices = check.otherChoices)
    json["other_choices"] = {{"near_ties", choices->areNearTies()},
                             {"rows", choices->rows},
                             {"location", choices->location},
                             {"index", choices->index},
                             {"gap", choices->gap},
                             {"tolerance", choices->tolerance}};
  json.update(encodeReport(checked.report));
  return json;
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
