#include "machine/MachineFile.h"

#include "runtime/tensors/Json.h"
#include "support/EmbeddedFile.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

namespace mw {
namespace {

using Json = nlohmann::json;

constexpr EmbeddedFile kShipped[] = {
#include "machine/Shipped.inc"
};

/// Reads the keys of a JSON object, and remembers them so that it can refuse all others.
class Fields {
public:
  Fields(const Json &object, std::string where) : object(object), where(std::move(where)) {
    if (!object.is_object())
      throw InputError(this->where + "must be a JSON object");
  }

  /// Null if it is absent.
  const Json *find(const std::string &key) {
    known.push_back(key);
    return object.contains(key) && !object[key].is_null() ? &object[key] : nullptr;
  }

  [[noreturn]] void refuse(const std::string &key, const std::string &expected) const {
    throw InputError(where + "'" + key + "' " +
                     (object.contains(key) ? "must be " : "is missing; it is ") + expected);
  }

  double number(const std::string &key, double least, double most,
                std::optional<double> usual = std::nullopt) {
    const Json *value = find(key);
    if (!value && usual)
      return *usual;
    if (!value || !value->is_number() || *value < least || *value > most)
      refuse(key, "a number from " + Json(least).dump() + " to " + Json(most).dump());
    return *value;
  }

  Fields part(const std::string &key) {
    const Json *value = find(key);
    if (!value)
      refuse(key, "an object; `meshwright machine h100` prints an example");
    return {*value, where + key + ": "};
  }

  std::vector<Fields> parts(const std::string &key) {
    std::vector<Fields> all;
    const Json *list = find(key);
    if (list && !list->is_array())
      refuse(key, "a list");
    for (size_t index = 0; list && index < list->size(); ++index)
      all.emplace_back((*list)[index], where + key + ": ");
    return all;
  }

  void refuseOthers() const {
    for (const auto &item : object.items())
      if (std::ranges::count(known, item.key()) == 0)
        throw InputError(where + "'" + item.key() + "' is not a key" +
                         suggestion(item.key(), known));
  }

private:
  const Json &object;
  std::string where;
  std::vector<std::string> known;
};

constexpr double kLeast = 1e-6, kMost = 1e9;

Link decodeLink(Fields fields) {
  Link link{1e9 * fields.number("gb_per_second", kLeast, kMost),
            fields.number("latency_microseconds", 0, kMost) / 1e6};
  fields.refuseOthers();
  return link;
}

std::map<DType, double> decodeRates(Fields fields) {
  std::map<DType, double> rates;
  for (DType dtype : {DType::F64, DType::F32, DType::BF16, DType::F16})
    if (std::string key(toString(dtype)); fields.find(key) || dtype == DType::F32)
      rates[dtype] = 1e12 * fields.number(key, kLeast, kMost);
  fields.refuseOthers();
  return rates;
}

Machine decodeMachine(const Json &json, const std::filesystem::path &path) {
  Fields fields(json, path.string() + ": ");
  Machine machine{.name = path.stem(), .flops = decodeRates(fields.part("tflops"))};
  machine.matmulEfficiency = fields.number("matmul_efficiency", 0.01, 1, 1);
  machine.attentionEfficiency = fields.number("attention_efficiency", 0.01, 1, 1);

  const Json *memory = fields.find("memory");
  if (!memory || !(memory->is_string() || memory->is_number()))
    fields.refuse("memory", "a size such as \"80GB\"");
  machine.memoryBytes =
      parseBytes(memory->is_string() ? memory->get<std::string>() : memory->dump(),
                 path.string() + ": memory");
  machine.memoryBytesPerSecond = 1e9 * fields.number("memory_gb_per_second", kLeast, kMost);
  machine.launchSeconds = fields.number("launch_microseconds", 0, kMost, 0) / 1e6;

  machine.devicesPerHost = std::llround(fields.number("devices_per_host", 1, Mesh::kMaxDevices));
  machine.withinHost = decodeLink(fields.part("within_host"));
  machine.betweenHosts = decodeLink(fields.part("between_hosts"));
  for (Fields &level : fields.parts("levels")) {
    int64_t below = machine.levels.empty() ? machine.devicesPerHost : machine.levels.back().devices;
    int64_t devices =
        std::llround(level.number("devices", static_cast<double>(below), Mesh::kMaxDevices));
    machine.levels.push_back({devices, decodeLink(level)});
  }
  machine.checkedDevices = std::llround(fields.number("checked_devices", 0, Mesh::kMaxDevices, 0));
  if (const Json *shared = fields.find("shared_by_devices")) {
    if (!shared->is_boolean())
      fields.refuse("shared_by_devices", "true or false");
    machine.sharedByDevices = *shared;
  }
  if (const Json *sources = fields.find("sources"))
    for (const Json &source : *sources)
      machine.sources.push_back(source.is_string() ? source.get<std::string>() : source.dump());
  fields.refuseOthers();
  return machine;
}

} // namespace

Machine readMachine(const std::filesystem::path &path) {
  MappedFile file(path);
  return decodeMachine(parseJsonObject(file, file.contents()), path);
}

Machine findMachine(const std::string &nameOrPath) {
  std::vector<std::string> names{"host"};
  for (auto [file, text] : kShipped)
    if (names.emplace_back(std::filesystem::path(file).stem()) == lowercase(trim(nameOrPath)))
      return decodeMachine(Json::parse(text), file);
  if (!isPresent(nameOrPath))
    throw InputError("--machine: '" + nameOrPath + "' is neither a file nor a known machine" +
                     suggestion(lowercase(nameOrPath), names));
  return readMachine(nameOrPath);
}

std::string printMachine(const Machine &machine) {
  using Ordered = nlohmann::ordered_json;
  auto tidy = [](double value) { return std::round(value * 1e6) / 1e6; };
  auto encodeLink = [&](const Link &link) {
    return Ordered{{"gb_per_second", tidy(link.bytesPerSecond / 1e9)},
                   {"latency_microseconds", tidy(link.latency * 1e6)}};
  };
  Ordered rates, levels = Ordered::array();
  for (const auto &[devices, uplink] : machine.levels)
    levels.emplace_back(Ordered{{"devices", devices}}).update(encodeLink(uplink));
  for (auto [dtype, flops] : machine.flops)
    rates[std::string(toString(dtype))] = tidy(flops / 1e12);
  Ordered json{{"tflops", rates},
               {"matmul_efficiency", tidy(machine.matmulEfficiency)},
               {"attention_efficiency", tidy(machine.attentionEfficiency)},
               {"memory", machine.memoryBytes},
               {"memory_gb_per_second", tidy(machine.memoryBytesPerSecond / 1e9)},
               {"launch_microseconds", tidy(machine.launchSeconds * 1e6)},
               {"devices_per_host", machine.devicesPerHost},
               {"within_host", encodeLink(machine.withinHost)},
               {"between_hosts", encodeLink(machine.betweenHosts)},
               {"levels", levels},
               {"checked_devices", machine.checkedDevices},
               {"shared_by_devices", machine.sharedByDevices},
               {"sources", machine.sources}};
  return json.dump(2) + "\n";
}

} // namespace mw
