// Reads the rope settings in all their spellings, and works out the frequencies.
#include "frontends/huggingface/RopeSettings.h"

#include "llvm/Support/FormatVariadic.h"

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
  RopeSettings(const Config &config, const RopeSpelling &spelling, int64_t maxLength);

  std::string type() const;
  std::optional<double> number(const std::string &key) const;
  /// Above 0. It is required if there is no fallback.
  double positive(const std::string &key, std::optional<double> fallback = std::nullopt) const;
  bool flag(const std::string &key, bool fallback) const;

  /// One for each of `pairs`.
  std::vector<double> factors(const std::string &key, size_t pairs) const;

  double theta() const { return positive("rope_theta", spelling.theta); }
  double trainedLength() const;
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
  const RopeSpelling &spelling;
  std::vector<Config> sections;
  double maxLength;
};

} // namespace

/// The sections that hold the rope of one type of layer.
static std::vector<Config> sectionsOfLayerType(const Config &config, const std::string &layerType) {
  std::vector<Config> sections;
  if (std::optional<Config> all = config.section("rope_parameters")) {
    for (const std::string &key : all->keys())
      if (!key.ends_with("_attention"))
        all->refuse(key, "must stand under 'full_attention' or 'sliding_attention', since each has "
                         "its own rope");
    if (std::optional<Config> own = all->section(layerType))
      sections.push_back(*own);
  }
  std::optional<Config> scaling = config.section("rope_scaling");
  if (!scaling || layerType != "full_attention")
    return sections;
  if (scaling->has("type") && !scaling->has("rope_type"))
    scaling->refuse("type", "is ignored by transformers in this family; write 'rope_type'");
  sections.push_back(*scaling);
  return sections;
}

static std::vector<Config> commonSections(const Config &config) {
  std::vector<Config> sections;
  for (const char *key : {"rope_parameters", "rope_scaling"})
    if (std::optional<Config> section = config.section(key))
      sections.push_back(*section);
  return sections;
}

RopeSettings::RopeSettings(const Config &config, const RopeSpelling &spelling, int64_t maxLength)
    : config(config), spelling(spelling),
      sections(spelling.layerType.empty() ? commonSections(config)
                                          : sectionsOfLayerType(config, spelling.layerType)),
      maxLength(static_cast<double>(maxLength)) {
  for (const Config &section : sections)
    for (const char *layerType : {"full_attention", "sliding_attention"})
      if (section.has(layerType))
        section.refuse(layerType,
                       "gives one type of layer its own rope, which this family does not have");
}

std::vector<RopeSettings::SettingSource> RopeSettings::sourcesOf(const std::string &key) const {
  std::vector<SettingSource> places;
  for (const Config &section : sections) {
    places.emplace_back(&section, key);
    if (key == "rope_type")
      places.emplace_back(&section, "type");
  }
  if (key == "rope_theta")
    places.emplace_back(&config, spelling.thetaKey);
  if (key == "partial_rotary_factor")
    places.emplace_back(&config, spelling.fractionKey);
  if (key == "original_max_position_embeddings")
    places.emplace_back(&config, key);
  std::erase_if(places, [](const SettingSource &place) { return !place.first->has(place.second); });
  return places;
}

template <typename T>
std::optional<T> RopeSettings::read(const std::string &key,
                                    std::optional<T> (Config::*get)(const std::string &)
                                        const) const {
  std::optional<T> agreed;
  for (const auto &[holder, field] : sourcesOf(key)) {
    std::optional<T> value = (holder->*get)(field);
    if constexpr (std::is_same_v<T, std::string>)
      if (llvm::is_contained(spelling.longAliases, value))
        value = "longrope";
    if (agreed && agreed != value)
      refuse(key, "conflicts with '" + holder->nameOf(field) + "'; remove the wrong one");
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

std::vector<double> RopeSettings::factors(const std::string &key, size_t pairs) const {
  std::optional<std::vector<double>> all = read(key, &Config::positives);
  if (!all)
    refuse(key, "is missing; rope of type '" + type() + "' needs it");
  if (all->size() != pairs)
    refuse(key, llvm::formatv("lists {0} factors, but {1} pairs of each head are rotated",
                              all->size(), pairs));
  return *all;
}

/// Where the family has the field at the top level, transformers reads no other.
double RopeSettings::trainedLength() const {
  const std::string key = "original_max_position_embeddings";
  if (spelling.trainedLength)
    return static_cast<double>(config.size(key).value_or(*spelling.trainedLength));
  return positive(key, maxLength);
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

static double yarnGrowth(double rate, double factor) {
  return 1 + 0.1 * rate * std::log(std::max(factor, 1.0));
}

static double yarnAmplitude(const RopeSettings &settings, double factor) {
  auto growth = [&](double rate) { return yarnGrowth(rate, factor); };
  double rate = settings.number("mscale").value_or(0);
  double baseRate = settings.number("mscale_all_dim").value_or(0);
  return settings.number("attention_factor")
      .value_or(rate != 0 && baseRate != 0 ? growth(rate) / growth(baseRate) : growth(1));
}

/// As for Llama 3, but the ramp is straight in the pair's index, and scores are sharpened.
static void scaleYarn(const RopeSettings &settings, Rope &rope) {
  double factor = settings.positive("factor", settings.extension());
  auto pairs = static_cast<double>(rope.frequencies.size());
  auto pairThatRotates = [&](const std::string &key, double fallback) {
    double rotations = settings.number(key).value_or(0);
    double ratio =
        settings.trainedLength() / (kFullRotation * (rotations == 0 ? fallback : rotations));
    return pairs * std::log(ratio) / std::log(settings.theta());
  };
  double first = pairThatRotates("beta_fast", 32);
  double last = pairThatRotates("beta_slow", 1);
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

/// Each pair has a factor for short texts, and another for long ones.
static void scaleLong(const RopeSettings &settings, Rope &rope) {
  auto slowedBy = [&](const std::string &key) {
    std::vector<double> frequencies = settings.factors(key, rope.frequencies.size());
    std::ranges::transform(rope.frequencies, frequencies, frequencies.begin(), std::divides());
    return frequencies;
  };
  double length = settings.trainedLength();
  if (length < 2 || length > 0x1p53)
    settings.refuse("original_max_position_embeddings", "must be a length of at least 2");
  rope.extension = {static_cast<int64_t>(length), slowedBy("long_factor")};
  rope.frequencies = slowedBy("short_factor");
  double factor = std::max(settings.positive("factor", settings.extension()), 1.0);
  rope.amplitude = settings.number("attention_factor")
                       .value_or(std::sqrt(1 + std::log(factor) / std::log(length)));
}

/// The number of elements of a head that are rotated.
static int64_t readRotatedSize(const Config &config, const RopeSettings &settings,
                               const RopeSpelling &spelling, int64_t headSize) {
  const std::string key = "partial_rotary_factor";
  double fraction = settings.positive(key, spelling.fraction.value_or(1));
  if (fraction != 1 && !spelling.fraction)
    settings.refuse(key, "rotates only a part of each head, which this family does not do");
  if (fraction > 1)
    settings.refuse(key, "must be at most 1");
  auto size = static_cast<int64_t>(static_cast<double>(headSize) * fraction);
  if (size > 0 && size % 2 == 0)
    return size;
  if (fraction == 1)
    config.refuse("head_dim", llvm::formatv("comes to {0}, but rope needs an even size", size));
  settings.refuse(
      key, llvm::formatv("comes to {0} elements of each head, but rope needs an even size above 0",
                         size));
}

std::shared_ptr<const Rope> readRope(const Config &config, LanguageModel &model,
                                     const RopeSpelling &spelling) {
  auto unscaled = [](const RopeSettings &, Rope &) {};
  const std::map<std::string, void (*)(const RopeSettings &, Rope &)> scalings{
      {"default", unscaled},   {"dynamic", unscaled},   {"linear", scaleLinear},
      {"llama3", scaleLlama3}, {"longrope", scaleLong}, {"yarn", scaleYarn},
  };
  RopeSettings settings(config, spelling, model.sizes.maxLength);
  auto scale = choose(scalings, settings.type(), settings, "rope_type");

  Rope rope{.path = spelling.path,
            .headSize = model.sizes.ropeInput(),
            .isInterleaved = spelling.isInterleaved};
  int64_t size = readRotatedSize(config, settings, spelling, rope.headSize);
  double theta = settings.theta();
  for (int64_t element = 0; element < size; element += 2)
    rope.frequencies.push_back(
        std::pow(theta, -static_cast<double>(element) / static_cast<double>(size)));
  scale(settings, rope);
  if (double rate = settings.number("mscale_all_dim").value_or(0);
      rate != 0 && settings.type() != "default")
    rope.sharpening =
        std::pow(yarnGrowth(rate, settings.positive("factor", settings.extension())), 2);

  // Dynamic rope equals the default only up to the maximum length.
  if (settings.type() == "dynamic")
    model.positionLimit = model.sizes.maxLength;
  if (rope.extension)
    model.ropeSwitch = rope.extension->length;
  return std::make_shared<Rope>(std::move(rope));
}

} // namespace mw
