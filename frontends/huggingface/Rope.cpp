// Reads the rope settings in all their spellings, and works out the frequencies.
#include "frontends/huggingface/Rope.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

namespace mw {
namespace {

/// A setting may stand in `rope_parameters`, in `rope_scaling` and, for some, at the top level.
/// Wherever it stands more than once, the values must agree.
class RopeSettings {
public:
  RopeSettings(const Config &config, int64_t maxLength);

  std::string type() const;
  std::optional<double> number(const std::string &key) const;
  /// Above 0. It is required if there is no fallback.
  double positive(const std::string &key, std::optional<double> fallback = std::nullopt) const;
  bool flag(const std::string &key, bool fallback) const;

  double theta() const { return positive("rope_theta", 10000); }
  double trainedLength() const { return positive("original_max_position_embeddings", maxLength); }
  /// How many times longer the model's maximum is than what it was first trained on.
  double extension() const { return maxLength / trainedLength(); }

  [[noreturn]] void refuse(const std::string &key, const std::string &reason) const;

private:
  using SettingSource = std::pair<const Config *, std::string>;
  /// The sections that hold the setting, each with its key.
  std::vector<SettingSource> sourcesOf(const std::string &key) const;
  template <typename T>
  std::optional<T> read(const std::string &key,
                        std::optional<T> (Config::*get)(const std::string &) const) const;

  const Config &config;
  std::vector<Config> sections;
  double maxLength;
};

} // namespace

RopeSettings::RopeSettings(const Config &config, int64_t maxLength)
    : config(config), maxLength(static_cast<double>(maxLength)) {
  for (const char *key : {"rope_parameters", "rope_scaling"})
    if (std::optional<Config> section = config.section(key))
      sections.push_back(*section);
  for (const Config &section : sections)
    for (const char *layerType : {"full_attention", "sliding_attention"})
      if (section.has(layerType))
        section.refuse(layerType, "gives one type of layer its own rope, which is not supported");
}

std::vector<RopeSettings::SettingSource> RopeSettings::sourcesOf(const std::string &key) const {
  std::vector<SettingSource> places;
  for (const Config &section : sections) {
    places.emplace_back(&section, key);
    if (key == "rope_type")
      places.emplace_back(&section, "type");
  }
  if (key == "rope_theta" || key == "original_max_position_embeddings" ||
      key == "partial_rotary_factor")
    places.emplace_back(&config, key);
  std::erase_if(places, [](const SettingSource &place) { return !place.first->has(place.second); });
  return places;
}

template <typename T>
std::optional<T> RopeSettings::read(const std::string &key,
                                    std::optional<T> (Config::*get)(const std::string &)
                                        const) const {
  std::optional<T> agreed;
  for (const auto &[holder, spelling] : sourcesOf(key)) {
    std::optional<T> value = (holder->*get)(spelling);
    if (agreed && agreed != value)
      refuse(key, "conflicts with '" + holder->nameOf(spelling) + "'; remove the wrong one");
    agreed = value;
  }
  return agreed;
}

void RopeSettings::refuse(const std::string &key, const std::string &reason) const {
  std::vector<SettingSource> places = sourcesOf(key);
  if (!places.empty())
    places.front().first->refuse(places.front().second, reason);
  (sections.empty() ? config : sections.back()).refuse(key, reason);
}

std::string RopeSettings::type() const {
  std::optional<std::string> type = read("rope_type", &Config::text);
  if (!type && number("factor").value_or(1) != 1)
    refuse("rope_type", "is missing, so it is not known what the 'factor' means");
  return type.value_or("default");
}

std::optional<double> RopeSettings::number(const std::string &key) const {
  return read(key, &Config::number);
}

double RopeSettings::positive(const std::string &key, std::optional<double> fallback) const {
  std::optional<double> value = number(key);
  if (value == 0)
    refuse(key, "must be above 0");
  if (value)
    return *value;
  if (!fallback)
    refuse(key, "is missing; rope of type '" + type() + "' needs it");
  return *fallback;
}

bool RopeSettings::flag(const std::string &key, bool fallback) const {
  return read(key, &Config::flag).value_or(fallback);
}

constexpr double kFullRotation = 2 * std::numbers::pi;

/// Slows a frequency by `factor` where `weight` is 1 or more, and not at all where it is 0 or less.
static double slowed(double frequency, double factor, double weight) {
  return std::lerp(frequency, frequency / factor, std::clamp(weight, 0.0, 1.0));
}

static void scaleLinear(const RopeSettings &settings, Rope &rope) {
  double factor = settings.positive("factor");
  for (double &frequency : rope.frequencies)
    frequency /= factor;
}

/// Pairs that rotate often within the trained length stay as they are, and slow ones are slowed.
static void scaleLlama3(const RopeSettings &settings, Rope &rope) {
  double factor = settings.positive("factor");
  double few = settings.positive("low_freq_factor");
  double many = settings.positive("high_freq_factor");
  if (many < few)
    settings.refuse("high_freq_factor", "must not be below 'low_freq_factor'");
  double length = settings.trainedLength();
  for (double &frequency : rope.frequencies) {
    double rotations = frequency * length / kFullRotation;
    frequency =
        slowed(frequency, factor, rotations >= many ? 0 : (many - rotations) / (many - few));
  }
}

static double yarnAmplitude(const RopeSettings &settings, double factor) {
  auto growth = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor, 1.0)); };
  double rate = settings.number("mscale").value_or(0);
  double baseRate = settings.number("mscale_all_dim").value_or(0);
  return settings.number("attention_factor")
      .value_or(rate != 0 && baseRate != 0 ? growth(rate) / growth(baseRate) : growth(1));
}

/// As for Llama 3, but the ramp is straight in the pair's index, and scores are sharpened.
static void scaleYarn(const RopeSettings &settings, Rope &rope) {
  double factor = settings.positive("factor", settings.extension());
  auto pairs = static_cast<double>(rope.frequencies.size());
  auto pairThatTurns = [&](const std::string &key, double fallback) {
    double rotations = settings.number(key).value_or(0);
    double ratio =
        settings.trainedLength() / (kFullRotation * (rotations == 0 ? fallback : rotations));
    return pairs * std::log(ratio) / std::log(settings.theta());
  };
  double first = pairThatTurns("beta_fast", 32);
  double last = pairThatTurns("beta_slow", 1);
  if (settings.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  double span = last == first ? 0.001 : last - first;
  for (double pair = 0; double &frequency : rope.frequencies)
    frequency = slowed(frequency, factor, (pair++ - first) / span);
  rope.amplitude = yarnAmplitude(settings, factor);
}

Rope readRope(const Config &config, int64_t headSize, int64_t maxLength) {
  const std::map<std::string, void (*)(const RopeSettings &, Rope &)> scalings{
      {"default", [](const RopeSettings &, Rope &) {}},
      {"dynamic", [](const RopeSettings &, Rope &rope) { rope.isBounded = true; }},
      {"linear", scaleLinear},
      {"llama3", scaleLlama3},
      {"yarn", scaleYarn},
  };
  RopeSettings settings(config, maxLength);
  if (settings.number("partial_rotary_factor").value_or(1) != 1)
    settings.refuse("partial_rotary_factor", "rotates only a part of each head, which is not "
                                             "supported");
  auto scale = choose(scalings, settings.type(), settings, "rope_type");

  Rope rope;
  double theta = settings.theta();
  for (int64_t element = 0; element < headSize; element += 2)
    rope.frequencies.push_back(
        std::pow(theta, -static_cast<double>(element) / static_cast<double>(headSize)));
  scale(settings, rope);
  return rope;
}

} // namespace mw
