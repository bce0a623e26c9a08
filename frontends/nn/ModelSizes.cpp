#include "frontends/nn/ModelSizes.h"

#include <map>

namespace mw {

static std::pair<int64_t, const char *> sizeAndAxis(const ModelSizes &sizes, char letter) {
  const std::map<char, std::pair<int64_t, const char *>> dimensions{
      {'e', {sizes.width, "embed"}},
      {'m', {sizes.mlpWidth, "mlp"}},
      {'v', {sizes.vocabulary, "vocab"}},
      {'p', {sizes.maxLength, ""}},
      {'d', {sizes.headSize, "kv"}},
      {'k', {sizes.kvHeads, "kv_heads"}},
      {'h', {sizes.kvHeads, "heads"}},
      {'g', {sizes.heads / sizes.kvHeads, "heads"}},
      {'t', {3, ""}},
      {'w', {2, ""}},
      {'x', {sizes.experts, "expert"}},
      {'r', {sizes.experts, ""}},
      {'c', {sizes.chosenExperts, ""}},
      {'f', {sizes.expertWidth, "mlp"}},
      {'s', {sizes.sharedWidth, "mlp"}},
      {'q', {sizes.queryRank, ""}},
      {'u', {sizes.latentRank, ""}},
      {'a', {sizes.latentRank + sizes.ropeSize, ""}},
      {'n', {sizes.headSize - sizes.ropeSize, "kv"}},
      {'o', {sizes.ropeSize, "kv"}},
      {'z', {sizes.valueSize, "kv"}},
      {'y', {sizes.headSize - sizes.ropeSize + sizes.valueSize, "kv"}},
      {'H', {sizes.recurrentHeads, "heads"}},
      {'G', {sizes.recurrentGroup, "heads"}},
      {'D', {sizes.recurrentKeySize, "kv"}},
      {'E', {sizes.recurrentValueSize, "kv"}},
      {'K', {sizes.taps, ""}},
      {'I', {1, ""}},
  };
  return dimensions.at(letter);
}

Shape ModelSizes::shapeOf(std::string_view letters) const {
  Shape shape;
  for (char letter : letters)
    shape.push_back(sizeAndAxis(*this, letter).first);
  return shape;
}

std::vector<std::string> ModelSizes::axesOf(std::string_view letters) const {
  std::vector<std::string> axes;
  for (char letter : letters)
    axes.emplace_back(sizeAndAxis(*this, letter).second);
  return axes;
}

} // namespace mw
