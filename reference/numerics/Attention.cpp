// Attention by its definition, one head and a few whole rows of scores at a time.
#include "reference/numerics/Attention.h"

#include "reference/numerics/Einsum.h"
#include "reference/numerics/Reductions.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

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

HostTensor ScoreRow::elementsOf(const Lettered &extra) const {
  Shape strides = extra.layoutOver(kScoreLetters).strides;
  Shape corner = {batch, head, group, query, firstKey};
  int64_t offset = std::inner_product(corner.begin(), corner.end(), strides.begin(), int64_t{0});
  return pick(extra.tensor, {strides.back() == 0 ? 1 : endKey - firstKey},
              {{strides.back()}, offset});
}

namespace {

/// The keys and values of one head.
struct Head {
  HostTensor keys, values;
  /// An unseen key has weight 0, but 0 times NaN is NaN. So the values that are not finite are
  /// listed here and are 0 in `values`, to be added for just the queries that see them.
  struct Special {
    int64_t key, column;
    double value;
  };
  std::vector<Special> specials;
};

class Attention {
public:
  Attention(const HostTensor &query, const HostTensor &key, const HostTensor &value,
            const AttentionClauses &clauses);
  AttentionResults run();

private:
  Head loadHead(int64_t batch, int64_t head) const;
  void attend(ScoreRow first, int64_t count, const Head &head);
  void findSeen(const ScoreRow &row, std::span<char> seen) const;
  void adjustScores(const ScoreRow &row, std::span<double> scores) const;
  void toWeights(const ScoreRow &row, std::span<const char> seen, std::span<double> scores);

  /// The key that a query is at.
  int64_t placeOf(const ScoreRow &row) const { return row.query + keys - queries; }
  /// The row's index in the statistics, and among the rows of the queries and the output.
  int64_t indexOf(const ScoreRow &row) const {
    return ((row.batch * queries + row.query) * heads + row.head) * groups + row.group;
  }

  const HostTensor &query, &key, &value;
  const AttentionClauses &clauses;
  int64_t batches, queries, keys, heads, groups, d, e;
  AttentionResults results;
};

} // namespace

Attention::Attention(const HostTensor &query, const HostTensor &key, const HostTensor &value,
                     const AttentionClauses &clauses)
    : query(query), key(key), value(value), clauses(clauses), batches(key.shape[0]),
      queries(query.shape[1]), keys(key.shape[1]), heads(key.shape[2]),
      groups(query.size() / (batches * queries * heads * key.shape[3])), d(key.shape[3]),
      e(value.shape[3]) {
  Shape shape(query.shape.begin(), query.shape.end() - 1);
  results.max = filled(shape, -std::numeric_limits<double>::infinity());
  results.sum = filled(shape, 0.0);
  shape.push_back(e);
  results.output = filled(shape, 0.0);
}

AttentionResults Attention::run() {
  for (int64_t b = 0; b < batches; ++b)
    for (int64_t h = 0; h < heads; ++h) {
      Head head = loadHead(b, h);
      for (int64_t g = 0; g < groups; ++g)
        for (int64_t q = 0; q < queries; q += kAttentionRows)
          attend({b, h, g, q, 0, keys}, std::min(kAttentionRows, queries - q), head);
    }
  return results;
}

Head Attention::loadHead(int64_t batch, int64_t head) const {
  Shape corner = {batch, 0, head, 0};
  Head loaded{slice(key, {1, keys, 1, d}, corner), slice(value, {1, keys, 1, e}, corner)};
  std::span<double> values = floats(loaded.values);
  for (int64_t i = 0; i < keys * e; ++i)
    if (!std::isfinite(values[i]))
      loaded.specials.push_back({i / e, i % e, std::exchange(values[i], 0.0)});
  return loaded;
}

/// Computes `count` rows, from `first` on.
void Attention::attend(ScoreRow first, int64_t count, const Head &head) {
  // No row sees a key outside [begin, end).
  std::vector<ScoreRow> rows(count, first);
  std::vector<std::vector<char>> seen(count, std::vector<char>(keys));
  int64_t begin = keys, end = 0;
  for (int64_t r = 0; r < count; ++r) {
    rows[r].query += r;
    findSeen(rows[r], seen[r]);
    begin = std::min(begin, std::find(seen[r].begin(), seen[r].end(), 1) - seen[r].begin());
    end = std::max(end, seen[r].rend() - std::find(seen[r].rbegin(), seen[r].rend(), 1));
  }
  if (begin >= end)
    return;

  HostTensor q = pick(query, {count, d}, {{heads * groups * d, 1}, indexOf(first) * d});
  std::vector<double> scoreElements(count * (end - begin)), sumElements(count * e);
  Matrix scores{scoreElements.data(), count, end - begin}, sums{sumElements.data(), count, e};
  Matrix k{floats(head.keys).data(), keys, d}, v{floats(head.values).data(), keys, e};

  multiply({floats(q).data(), count, d}, k.rowRange(begin, end - begin), true, scores);
  for (int64_t r = 0; r < count; ++r) {
    rows[r].firstKey = begin;
    rows[r].endKey = end;
    adjustScores(rows[r], scores.row(r));
    toWeights(rows[r], std::span(seen[r]).subspan(begin), scores.row(r));
  }
  multiply(scores, v.rowRange(begin, end - begin), false, sums);

  for (int64_t r = 0; r < count; ++r) {
    for (const Head::Special &special : head.specials)
      if (seen[r][special.key])
        sums.row(r)[special.column] += scores.row(r)[special.key - begin] * special.value;
    double total = floats(results.sum)[indexOf(rows[r])];
    std::span<double> output = floats(results.output).subspan(indexOf(rows[r]) * e, e);
    for (int64_t column = 0; column < e; ++column)
      output[column] = total == 0 ? 0 : sums.row(r)[column] / total;
  }
}

/// Marks the keys that a query sees. `row` spans all keys.
void Attention::findSeen(const ScoreRow &row, std::span<char> seen) const {
  auto keepIf = [&](auto sees) {
    for (size_t k = 0; k < seen.size(); ++k)
      seen[k] = seen[k] && sees(static_cast<int64_t>(k));
  };
  auto ofBatch = [&](const HostTensor &x) { return integers(x).subspan(row.batch * keys, keys); };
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
    HostTensor mask = clauses.mask(row);
    keepIf([sees = integers(mask)](int64_t k) { return sees[sees.size() == 1 ? 0 : k] != 0; });
  }
}

/// Takes products of a query with the keys to scores.
void Attention::adjustScores(const ScoreRow &row, std::span<double> scores) const {
  double scale = clauses.scale.value_or(1 / std::sqrt(static_cast<double>(d)));
  for (double &score : scores)
    score *= scale;
  if (std::optional<double> cap = clauses.softcap)
    for (double &score : scores)
      score = *cap * std::tanh(score / *cap);
  if (clauses.alibi) {
    double slope = floats(*clauses.alibi)[row.head * groups + row.group];
    for (int64_t k = row.firstKey; k < row.endKey; ++k)
      scores[k - row.firstKey] -= slope * static_cast<double>(std::abs(k - placeOf(row)));
  }
  if (clauses.score) {
    HostTensor before = HostTensor::allocate(DType::F64, {row.endKey - row.firstKey});
    std::ranges::copy(scores, floats(before).begin());
    HostTensor after = clauses.score(row, before);
    std::span<const double> changed = floats(after);
    for (size_t k = 0; k < scores.size(); ++k)
      scores[k] = changed[changed.size() == 1 ? 0 : k];
  }
}

/// Takes scores to exp(score - max), or to 0 where unseen, and records the row's statistics.
void Attention::toWeights(const ScoreRow &row, std::span<const char> seen,
                          std::span<double> scores) {
  double max = -std::numeric_limits<double>::infinity(), sum = 0;
  for (size_t k = 0; k < scores.size(); ++k)
    if (seen[k])
      max = maximum(max, scores[k]);
  bool empty = max == -std::numeric_limits<double>::infinity();
  for (size_t k = 0; k < scores.size(); ++k)
    sum += scores[k] = seen[k] && !empty ? std::exp(scores[k] - max) : 0;
  floats(results.max)[indexOf(row)] = max;
  floats(results.sum)[indexOf(row)] = sum;
}

AttentionResults attention(const HostTensor &query, const HostTensor &key, const HostTensor &value,
                           const AttentionClauses &clauses) {
  return Attention(query, key, value, clauses).run();
}

} // namespace mw::reference
