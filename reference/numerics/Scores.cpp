// Each clause of attention, on one row of scores, forwards and backwards.
#include "reference/numerics/Scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace mw::reference {

constexpr std::string_view kScoreLetters = "bhgqk";

HostTensor ScoreRow::positions(char letter) const {
  if (letter != 'k')
    return filled({}, Shape{batch, head, group, query}[kScoreLetters.find(letter)]);
  HostTensor result = HostTensor::allocate(DType::I64, {endKey - firstKey});
  std::span<int64_t> keys = integers(result);
  std::iota(keys.begin(), keys.end(), firstKey);
  return result;
}

Strided ScoreRow::layoutIn(const Lettered &extra) const {
  Shape strides = extra.layoutOver(kScoreLetters).strides;
  Shape corner = {batch, head, group, query, firstKey};
  return {{strides.back()},
          std::inner_product(corner.begin(), corner.end(), strides.begin(), int64_t{0})};
}

HostTensor ScoreRow::elementsOf(const Lettered &extra) const {
  Strided layout = layoutIn(extra);
  return pick(extra.tensor, {layout.strides.front() == 0 ? 1 : endKey - firstKey}, layout);
}

static HostTensor toTensor(Scores::Row row) {
  HostTensor tensor = HostTensor::allocate(DType::F64, {std::ssize(row)});
  std::ranges::copy(row, floats(tensor).begin());
  return tensor;
}

double Scores::scale() const {
  return clauses.scale.value_or(1 / std::sqrt(static_cast<double>(sizes.d)));
}

double Scores::distance(const ScoreRow &row, size_t column) const {
  return static_cast<double>(std::abs(row.firstKey + static_cast<int64_t>(column) - placeOf(row)));
}

void Scores::findSeen(const ScoreRow &row, std::span<char> seen) const {
  auto keepIf = [&](auto sees) {
    for (size_t k = 0; k < seen.size(); ++k)
      seen[k] = seen[k] && sees(static_cast<int64_t>(k));
  };
  auto ofBatch = [&](const HostTensor &x) {
    return integers(x).subspan(row.batch * sizes.keys, sizes.keys);
  };
  int64_t at = placeOf(row);

  std::ranges::fill(seen, 1);
  if (clauses.causal)
    keepIf([=](int64_t k) { return k <= at; });
  if (clauses.window)
    keepIf([=, window = *clauses.window](int64_t k) { return std::abs(k - at) < window; });
  if (clauses.padding)
    keepIf([real = ofBatch(*clauses.padding)](int64_t k) { return real[k] != 0; });
  if (clauses.lengths)
    keepIf([length = integers(*clauses.lengths)[row.batch]](int64_t k) { return k < length; });
  if (clauses.documents)
    keepIf([=, id = ofBatch(*clauses.documents)](int64_t k) { return at >= 0 && id[k] == id[at]; });
  if (clauses.mask) {
    HostTensor mask = clauses.mask->apply(row, {});
    keepIf([sees = ElementReader<int64_t>(mask)](int64_t k) { return sees[k] != 0; });
  }
}

void Scores::scaleAndCap(Row products) const {
  for (double factor = scale(); double &score : products)
    score *= factor;
  if (std::optional<double> cap = clauses.softcap)
    for (double &score : products)
      score = *cap * std::tanh(score / *cap);
}

void Scores::subtractDistances(const ScoreRow &row, Row scores) const {
  if (!clauses.alibi)
    return;
  double slope = floats(*clauses.alibi)[slopeIndex(row)];
  for (size_t k = 0; k < scores.size(); ++k)
    scores[k] -= slope * distance(row, k);
}

void Scores::adjust(const ScoreRow &row, Row products) const {
  scaleAndCap(products);
  subtractDistances(row, products);
  if (!clauses.score)
    return;
  HostTensor yielded = clauses.score->apply(row, toTensor(products));
  ElementReader<double> scores(yielded);
  for (size_t k = 0; k < products.size(); ++k)
    products[k] = scores[k];
}

void Scores::dropOut(const ScoreRow &row, Seen seen, Row weights) const {
  if (!clauses.dropout)
    return;
  HostTensor yielded = clauses.dropout->apply(row, {});
  ElementReader<double> factors(yielded);
  for (size_t k = 0; k < weights.size(); ++k)
    weights[k] = seen[k] ? weights[k] * factors[k] : 0;
}

/// A region may compute anything, NaN included, for a key that is not seen.
void Scores::addToExtras(const ScoreRow &row, Seen seen, const RowFunction::Gradients &along,
                         ClauseGradients &totals) const {
  for (size_t extra = 0; extra < along.extras.size(); ++extra) {
    if (!along.extras[extra].data)
      continue;
    std::span<double> from = floats(along.extras[extra]), to = floats(totals.extras[extra]);
    Shape keys{std::ssize(seen)};
    forEachPoint(keys, row.layoutIn(clauses.extras[extra]), Strided::dense(keys),
                 [&](int64_t place, int64_t k) { to[place] += seen[k] ? from[k] : 0; });
  }
}

void Scores::pullBackAdjust(const ScoreRow &row, Seen seen, Row products, Row gradient,
                            ClauseGradients &totals) const {
  HostTensor capped = toTensor(products);
  scaleAndCap(floats(capped));
  if (clauses.score) {
    HostTensor scores = toTensor(floats(capped));
    subtractDistances(row, floats(scores));
    RowFunction::Gradients along = clauses.score->pullBack(row, scores, toTensor(gradient));
    addToExtras(row, seen, along, totals);
    if (along.scores.data)
      std::ranges::copy(floats(along.scores), gradient.begin());
    else
      std::ranges::fill(gradient, 0);
  }
  for (size_t k = 0; k < gradient.size(); ++k)
    gradient[k] = seen[k] ? gradient[k] : 0;
  if (clauses.alibi) {
    double &slope = floats(totals.alibi)[slopeIndex(row)];
    for (size_t k = 0; k < gradient.size(); ++k)
      slope -= gradient[k] * distance(row, k);
  }
  if (std::optional<double> cap = clauses.softcap)
    for (size_t k = 0; double score : floats(capped)) {
      gradient[k] *= seen[k] ? 1 - std::pow(score / *cap, 2) : 0;
      ++k;
    }
  for (double factor = scale(); double &element : gradient)
    element *= factor;
}

void Scores::pullBackDropOut(const ScoreRow &row, Seen seen, Row weights, Row gradient,
                             ClauseGradients &totals) const {
  if (!clauses.dropout)
    return;
  HostTensor ofFactors = toTensor(gradient);
  std::ranges::transform(weights, gradient, floats(ofFactors).begin(), std::multiplies());
  addToExtras(row, seen, clauses.dropout->pullBack(row, {}, ofFactors), totals);
  dropOut(row, seen, gradient);
}

} // namespace mw::reference
