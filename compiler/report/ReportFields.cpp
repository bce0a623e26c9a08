#include "compiler/report/ReportFields.h"

#include "compiler/report/ReportJson.h"
#include "support/JsonDepth.h"

#include <cmath>
#include <type_traits>

namespace mw {

namespace {

/// How a member appears when it has its type's default value.
enum class IfUnset : uint8_t { Written, Null, LeftOut };

void list(Report::Memory &memory, auto field) {
  field("weights", memory.weights);
  field("gradients", memory.gradients);
  field("optimizer", memory.optimizer);
  field("kv_cache", memory.kvCache);
  field("activations", memory.activations);
}

void list(Report::Buffer &buffer, auto field) {
  field("bytes", buffer.bytes);
  field("type", buffer.type);
  field("what", buffer.what);
}

void list(Report::Traffic &traffic, auto field) {
  field("kind", traffic.kind);
  field("axes", traffic.axes);
  field("count", traffic.count);
  field("sent_bytes", traffic.sentBytes);
  field("location", traffic.location);
  field("cause", traffic.cause);
}

void list(Report::Attention &attention, auto field) {
  field("form", attention.form);
  field("block", attention.block);
  field("location", attention.location);
  field("layout", attention.layout);
  field("mask", attention.mask);
  field("imbalance", attention.imbalance, IfUnset::LeftOut);
}

void list(Report::Dispatch &dispatch, auto field) {
  field("form", dispatch.form);
  field("rows", dispatch.rows);
  field("location", dispatch.location);
}

void list(Report::Batch &batch, auto field) {
  field("rows", batch.rows);
  field("length", batch.length);
}

void list(Report::Pipeline &pipeline, auto field) {
  PipelineSchedule &schedule = pipeline.schedule;
  field("stages", schedule.stages);
  field("layers", schedule.layers);
  field("interleave", schedule.rounds);
  field("micro_batches", schedule.microBatches);
  field("forward", schedule.hasForward);
  field("backward", schedule.hasBackward);
  field("location", pipeline.location);
  double bubble = schedule.isSound() ? schedule.bubble() : 0;
  field("bubble", bubble);
}

void list(Report::Block &block, auto field) {
  field("tokens", block.tokens);
  field("trip_count", block.tripCount);
  field("turns", block.tripCount);
  field("location", block.location);
}

void list(Report::Alternative &alternative, auto field) {
  field("token_block", alternative.tokenBlock, IfUnset::Null);
  field("peak_bytes_per_device", alternative.peakBytes);
  field("estimated_relative_time", alternative.relativeTime);
  field("remat", alternative.remat, IfUnset::LeftOut);
}

void list(Report::RuleUse &use, auto field) {
  field("rule", use.rule);
  field("fired", use.fired);
  field("note", use.note);
  field("tensors", use.tensors);
}

void list(Report::Estimate &estimate, auto field) {
  field("machine", estimate.machine);
  field("compute_seconds", estimate.compute);
  field("memory_seconds", estimate.memory);
  field("exposed_seconds", estimate.exposed);
  field("bubble_seconds", estimate.bubble, IfUnset::LeftOut);
  field("communication_seconds", estimate.communication);
  field("utilisation", estimate.utilisation);
  field("mfu", estimate.mfu);
  field("extrapolated", estimate.isExtrapolated);
}

void list(Report::Advice &advice, auto field) {
  field("kind", advice.kind);
  field("text", advice.text);
  field("bytes", advice.bytes);
}

void list(Report &report, auto field) {
  field("mesh", report.mesh);
  field("target", report.target);
  field("dtype", report.dtype);
  field("parameters", report.parameters);
  field("batch", report.batch, IfUnset::LeftOut);
  field("peak_bytes_per_device", report.peakBytes);
  field("memory", report.memory);
  field("flops_per_device", report.flops);
  field("memory_traffic_bytes_per_device", report.memoryTrafficBytes);
  field("pointwise_traffic_bytes_per_device", report.pointwiseTrafficBytes);
  field("sent_bytes_per_device", report.sentBytes);
  field("launches_per_device", report.launches);
  field("largest_buffers", report.largestBuffers);
  field("collectives", report.collectives);
  field("attention", report.attention);
  field("attentions_rewritten", report.attentionsRewritten);
  field("attentions_missed", report.attentionsMissed);
  field("remat", report.remat, IfUnset::LeftOut);
  field("token_block", report.tokenBlock, IfUnset::Null);
  field("blocks", report.blocks);
  field("pipelines", report.pipelines, IfUnset::LeftOut);
  field("experts", report.experts, IfUnset::LeftOut);
  field("sweep", report.sweep, IfUnset::LeftOut);
  field("would_fit_with", report.remedies, IfUnset::LeftOut);
  field("rules", report.rules);
  field("notes", report.notes);
  field("advice", report.advice);
  field("estimate", report.estimate, IfUnset::LeftOut);
}

template <typename T>
constexpr bool kIsScalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <typename T>
constexpr bool kIsList = !kIsScalar<T> && requires(T items) { items.emplace_back(); };

template <typename T>
Json encode(T &value) {
  Json json = kIsList<T> ? Json::array() : Json::object();
  if constexpr (kIsScalar<T>) {
    json = value;
  } else if constexpr (kIsList<T>) {
    for (auto &item : value)
      json.push_back(encode(item));
  } else if constexpr (std::is_same_v<T, DType>) {
    json = toString(value);
  } else if constexpr (std::is_same_v<T, Mesh>) {
    for (const auto &[name, size] : value.dimensions())
      json[name] = size;
  } else {
    list(value, [&]<typename Member>(const char *key, Member &member, IfUnset unset = {}) {
      Member blank{};
      Json own = encode(member);
      if (unset == IfUnset::Written || own != encode(blank))
        json[key] = std::move(own);
      else if (unset == IfUnset::Null)
        json[key] = nullptr;
    });
  }
  return json;
}

constexpr double kIntegerRange = 0x1p63;

/// A key that is missing may be one that a later release added, and its member stays unset.
template <typename T>
void decode(const Json &json, T &value) {
  if constexpr (std::is_same_v<T, int64_t>) {
    if (!json.is_number_integer() && std::abs(json.get<double>()) >= kIntegerRange)
      throw std::range_error("not a count");
    json.get_to(value);
  } else if constexpr (kIsScalar<T>) {
    json.get_to(value);
  } else if constexpr (kIsList<T>) {
    for (const Json &item : json.get_ref<const Json::array_t &>())
      decode(item, value.emplace_back());
  } else if constexpr (std::is_same_v<T, DType>) {
    value = parseDType(json.get<std::string>()).value_or(DType::F32);
  } else if constexpr (std::is_same_v<T, Mesh>) {
    std::vector<Mesh::Dimension> dimensions;
    for (const auto &[name, size] : json.get_ref<const Json::object_t &>())
      decode(size, dimensions.emplace_back(Mesh::Dimension{name, 0}).size);
    value = Mesh(dimensions);
  } else {
    list(value, [&](const char *key, auto &member, IfUnset = {}) {
      if (json.contains(key) && !json[key].is_null())
        decode(json[key], member);
    });
  }
}

/// Whether any of the collectives can be summed, as a comparison of two reports sums them.
bool addsUp(const std::vector<Report::Traffic> &collectives) {
  double total = 0;
  for (const Report::Traffic &each : collectives)
    total +=
        std::abs(static_cast<double>(each.count)) + std::abs(static_cast<double>(each.sentBytes));
  return total < kIntegerRange / 2;
}

} // namespace

Json encodeReport(const Report &report) {
  Report copy = report;
  Json json{{"devices", report.mesh.deviceCount()}};
  if (report.estimate.machine.empty())
    copy.estimate = {};
  json.update(encode(copy));
  if (json.contains("estimate")) {
    json["estimate"]["bound"] = report.estimate.bound();
    json["estimated_seconds"] = report.estimate.seconds();
    if (report.batch.rows > 0)
      json["estimate"]["tokens_per_second_per_device"] = report.tokensPerSecondOfDevice();
  }
  if (report.estimatesMemory())
    json["memory_is_estimate"] = true;
  if (report.compileSeconds) {
    json["compile_seconds"] = *report.compileSeconds;
    json["seconds"] = report.seconds;
    json["simulated"] = report.simulated;
  }
  return json;
}

std::string toJson(const Report &report) { return dump(encodeReport(report)); }

std::optional<Report> parseReport(std::string_view json, const std::string &source) {
  limitJsonDepth(json, source);
  try {
    Json parsed = Json::parse(json);
    if (!parsed.contains("peak_bytes_per_device"))
      return std::nullopt;
    Report report;
    decode(parsed, report);
    std::erase_if(report.pipelines,
                  [](const Report::Pipeline &each) { return !each.schedule.isSound(); });
    return addsUp(report.collectives) ? std::optional(std::move(report)) : std::nullopt;
  } catch (const Json::exception &) {
    return std::nullopt;
  } catch (const std::range_error &) {
    return std::nullopt;
  }
}

} // namespace mw
