// Adds a mutation to libFuzzer's own: one whole number becomes an extreme one, and the rest of the
// input stays well formed. Changing bytes at random seldom does that.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/unknown_field_set.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

namespace mw {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

class NumberMutator {
public:
  explicit NumberMutator(unsigned seed) : random(seed) {}

  size_t below(size_t count) { return random() % count; }

  void inText(std::string &text) {
    std::vector<size_t> starts;
    auto isWordAt = [&](size_t at) { return std::isalnum(static_cast<uint8_t>(text[at])) != 0; };
    for (size_t at = text.find_first_of(kDigits); at != std::string::npos;
         at = text.find_first_of(kDigits, text.find_first_not_of(kDigits, at)))
      // The sizes of a tensor type follow an x.
      if (at == 0 || text[at - 1] == 'x' || !isWordAt(at - 1))
        starts.push_back(at);
    if (starts.empty())
      return;
    size_t start = starts[below(starts.size())];
    text.replace(start, text.find_first_not_of(kDigits, start) - start, std::to_string(extreme()));
  }

  /// Without a schema, a field of bytes is taken for a message if it parses as one, and otherwise
  /// for packed numbers.
  void inProtobuf(std::string &bytes) {
    UnknownFieldSet fields;
    if (!fields.ParseFromString(bytes) || fields.empty())
      return inPackedNumbers(bytes);
    UnknownField &field = *fields.mutable_field(static_cast<int>(below(fields.field_count())));
    if (field.type() == UnknownField::TYPE_VARINT)
      field.set_varint(extreme());
    else if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED)
      inProtobuf(*field.mutable_length_delimited());
    fields.SerializeToString(&bytes);
  }

  /// In the section that begins at `start`, and whose length is in the 8 bytes at `lengthAt`.
  void inSection(std::string &file, size_t lengthAt, size_t start,
                 void (NumberMutator::*mutate)(std::string &)) {
    uint64_t length = 0;
    if (file.size() < start)
      return;
    std::memcpy(&length, &file[lengthAt], sizeof(length));
    std::string section = file.substr(start, length);
    (this->*mutate)(section);
    file.replace(start, length, section);
    length = section.size();
    std::memcpy(&file[lengthAt], &length, sizeof(length));
  }

private:
  static constexpr const char *kDigits = "0123456789";

  /// A power of two or one less, perhaps negated.
  int64_t extreme() {
    constexpr std::array kExponents{0, 1, 4, 20, 31, 32, 47, 62, 63};
    uint64_t magnitude = (uint64_t{1} << kExponents[below(kExponents.size())]) - below(2);
    return static_cast<int64_t>(below(4) == 0 ? -magnitude : magnitude);
  }

  void inPackedNumbers(std::string &bytes) {
    using google::protobuf::io::CodedOutputStream;
    auto continuesAt = [&](size_t at) { return static_cast<uint8_t>(bytes[at]) >= 0x80; };
    size_t start = below(bytes.size() + 1), end = start;
    while (start > 0 && continuesAt(start - 1))
      --start;
    while (end < bytes.size() && continuesAt(end))
      ++end;
    std::array<uint8_t, 10> number{};
    uint8_t *last = CodedOutputStream::WriteVarint64ToArray(extreme(), number.data());
    bytes.replace(start, end + 1 - start, std::string(number.data(), last));
  }

  std::minstd_rand random;
};

} // namespace
} // namespace mw

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity,
                                          unsigned seed) {
  using mw::NumberMutator;
  static const std::string target = std::getenv("MESHWRIGHT_FUZZ");
  NumberMutator mutator(seed);
  if (mutator.below(2) == 0)
    return LLVMFuzzerMutate(data, size, capacity);

  std::string input(data, data + size);
  if (target == "onnx")
    mutator.inProtobuf(input);
  else if (target == "executable" && !input.starts_with('{'))
    mutator.inSection(input, 16, 32, &NumberMutator::inProtobuf);
  else if (target == "tensors" && input.find('{') == 8)
    mutator.inSection(input, 0, 8, &NumberMutator::inText);
  else
    mutator.inText(input);
  return input.size() > capacity ? size : input.copy(reinterpret_cast<char *>(data), capacity);
}
