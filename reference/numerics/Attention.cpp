// Attention by its definition, one head and a few whole rows of scores at a time.
#include "reference/numerics/Attention.h"

#include "reference/numerics/Einsum.h"
#include "reference/numerics/Reductions.h"

#include <algorithm>

namespace mw::reference {
namespace {

/// A matrix that owns its elements, which start as zeros.
class Scratch : public Matrix {
public:
  Scratch(int64_t rows, int64_t columns)
      : Matrix{nullptr, rows, columns}, owner(HostTensor::allocate(DType::F64, {rows, columns})) {
    data = floats(owner).data();
  }
  Scratch copy() const {
    Scratch result(rows, columns);
    std::copy_n(data, rows * columns, result.data);
    return result;
  }

private:
  HostTensor owner;
};

/// Rows of a tensor's last dimension that are `step` rows apart: those of one head.
struct Rows {
  int64_t first, step, count;

  int64_t operator[](int64_t row) const { return first + row * step; }

  Scratch load(const HostTensor &tensor) const {
    Scratch matrix(count, tensor.shape.back());
    for (int64_t row = 0; row < count; ++row)
      std::copy_n(&floats(tensor)[(*this)[row] * matrix.columns], matrix.columns,
                  matrix.row(row).begin());
    return matrix;
  }
  void store(Matrix matrix, const HostTensor &tensor) const {
    for (int64_t row = 0; row < count; ++row)
      std::ranges::copy(matrix.row(row), &floats(tensor)[(*this)[row] * matrix.columns]);
  }
};

/// A few queries of one head, and the range of keys outside which they see none.
struct Block {
  Rows queries;
  std::vector<ScoreRow> rows;
  /// For each query, over all keys.
  std::vector<std::vector<char>> seen;
  int64_t firstKey, endKey;

  Matrix keysOf(Matrix all) const { return all.rowRange(firstKey, endKey - firstKey); }
  std::span<char> seenBy(int64_t row) {
    return std::span(seen[row]).subspan(firstKey, endKey - firstKey);
  }

  /// Each query's row of `lhs` times each key's row of `rhs`.
  Scratch pairUp(Matrix lhs, Matrix rhs) const {
    Scratch products(queries.count, endKey - firstKey);
    addProduct(lhs, false, keysOf(rhs), true, products);
    return products;
  }

  /// Adds `weights`, or their transpose, times `rhs` to `sum`. An unseen key has weight 0, but 0
  /// times NaN is NaN, so a matrix product serves only if all is finite.
  void addWeighted(Matrix weights, bool transposed, Matrix rhs, Matrix sum) const {
    if (std::all_of(rhs.data, rhs.data + rhs.rows * rhs.columns,
                    [](double each) { return std::isfinite(each); }))
      return addProduct(weights, transposed, rhs, false, sum);
    for (int64_t q = 0; q < weights.rows; ++q)
      for (int64_t k = 0; k < weights.columns; ++k)
        for (int64_t column = 0; seen[q][firstKey + k] && column < rhs.columns; ++column)
          sum.row(transposed ? k : q)[column] +=
              weights.row(q)[k] * rhs.row(transposed ? q : k)[column];
  }
};

struct Statistics {
  double max = -kInfinity, sum = 0;
  /// The sum with the sink's term.
  double divisor = 0;
};

/// Takes scores to their softmax over the seen keys, and to 0 elsewhere.
Statistics toWeights(std::span<double> scores, std::span<char> seen, double sink) {
  Statistics row;
  for (size_t k = 0; k < scores.size(); ++k)
    if (seen[k])
      row.max = maximum(row.max, scores[k]);
  if (row.max == -kInfinity)
    std::ranges::fill(seen, 0);
  for (size_t k = 0; k < scores.size(); ++k)
    row.sum += scores[k] = seen[k] ? std::exp(scores[k] - row.max) : 0;
  row.divisor = row.sum + (row.sum > 0 ? std::exp(sink - row.max) : 0);
  for (size_t k = 0; k < scores.size(); ++k)
    scores[k] /= seen[k] ? row.divisor : 1;
  return row;
}

/// Takes `gradient` from that of `weights` to that of their scores, and gives its weighted mean.
double pullBackSoftmax(std::span<const double> weights, Scores::Seen seen,
                       std::span<double> gradient) {
  double mean = 0;
  for (size_t k = 0; k < weights.size(); ++k)
    mean += seen[k] ? weights[k] * gradient[k] : 0;
  for (size_t k = 0; k < weights.size(); ++k)
    gradient[k] = seen[k] ? weights[k] * (gradient[k] - mean) : 0;
  return mean;
}

class Attention {
public:
  explicit Attention(const AttentionOperands &in)
      : in(in), sizes(sizesOf(in.query, in.key)), scores(in.clauses, sizes) {}

  AttentionResults forward() const;
  AttentionGradients backward(const HostTensor &gradient, const HostTensor &ofSums) const;

private:
  /// The keys and values of one head, or their gradients.
  struct Head {
    Scratch keys, values;
  };

  static Scores::Sizes sizesOf(const HostTensor &query, const HostTensor &key) {
    int64_t batches = key.shape[0], queries = query.shape[1], heads = key.shape[2];
    int64_t d = key.shape[3], groups = query.size() / (batches * queries * heads * d);
    return {batches, queries, key.shape[1], heads, groups, d};
  }
  Rows keyRows(int64_t batch, int64_t head) const {
    return {batch * sizes.keys * sizes.heads + head, sizes.heads, sizes.keys};
  }
  Head loadHead(int64_t batch, int64_t head) const {
    return {keyRows(batch, head).load(in.key), keyRows(batch, head).load(in.value)};
  }

  int64_t sinkIndex(const ScoreRow &row) const { return row.head * sizes.groups + row.group; }
  double sinkOf(const ScoreRow &row) const {
    return in.clauses.sinks ? floats(*in.clauses.sinks)[sinkIndex(row)] : -kInfinity;
  }

  Block findBlock(ScoreRow first) const;
  /// Skips those that see no key.
  template <typename Visit>
  void forEachBlock(int64_t batch, int64_t head, Visit visit) const {
    for (int64_t group = 0; group < sizes.groups; ++group)
      for (int64_t query = 0; query < sizes.queries; query += kAttentionRows)
        if (Block block = findBlock({batch, head, group, query, 0, sizes.keys});
            block.firstKey < block.endKey)
          visit(block);
  }

  void attend(Block &block, const Head &head, AttentionResults &results) const;
  void pullBack(Block &block, const Head &head, Matrix ofOutput, const HostTensor &ofSums,
                Head &ofHead, AttentionGradients &gradients) const;

  const AttentionOperands &in;
  Scores::Sizes sizes;
  Scores scores;
};

} // namespace

Block Attention::findBlock(ScoreRow first) const {
  int64_t count = std::min(kAttentionRows, sizes.queries - first.query);
  int64_t step = sizes.heads * sizes.groups;
  int64_t token = first.batch * sizes.queries + first.query;
  Block block{{token * step + first.head * sizes.groups + first.group, step, count},
              std::vector(count, first),
              std::vector(count, std::vector<char>(sizes.keys)),
              sizes.keys,
              0};
  for (int64_t r = 0; r < count; ++r) {
    std::vector<char> &seen = block.seen[r];
    block.rows[r].query += r;
    scores.findSeen(block.rows[r], seen);
    block.firstKey = std::min(block.firstKey, std::ranges::find(seen, 1) - seen.begin());
    block.endKey = std::max(block.endKey, seen.rend() - std::find(seen.rbegin(), seen.rend(), 1));
  }
  for (ScoreRow &row : block.rows) {
    row.firstKey = block.firstKey;
    row.endKey = block.endKey;
  }
  return block;
}

void Attention::attend(Block &block, const Head &head, AttentionResults &results) const {
  Scratch weights = block.pairUp(block.queries.load(in.query), head.keys);
  for (int64_t r = 0; r < weights.rows; ++r) {
    scores.adjust(block.rows[r], weights.row(r));
    Statistics statistics = toWeights(weights.row(r), block.seenBy(r), sinkOf(block.rows[r]));
    floats(results.max)[block.queries[r]] = statistics.max;
    floats(results.sum)[block.queries[r]] = statistics.sum;
    scores.dropOut(block.rows[r], block.seenBy(r), weights.row(r));
  }
  Scratch output(weights.rows, head.values.columns);
  block.addWeighted(weights, false, block.keysOf(head.values), output);
  block.queries.store(output, results.output);
}

AttentionResults Attention::forward() const {
  Shape rows(in.query.shape.begin(), in.query.shape.end() - 1), shape = rows;
  shape.push_back(in.value.shape.back());
  AttentionResults results{filled(shape, 0.0), filled(rows, -kInfinity), filled(rows, 0.0)};
  for (int64_t b = 0; b < sizes.batches; ++b)
    for (int64_t h = 0; h < sizes.heads; ++h) {
      Head head = loadHead(b, h);
      forEachBlock(b, h, [&](Block &block) { attend(block, head, results); });
    }
  return results;
}

void Attention::pullBack(Block &block, const Head &head, Matrix ofOutput, const HostTensor &ofSums,
                         Head &ofHead, AttentionGradients &gradients) const {
  Scratch queries = block.queries.load(in.query);
  Scratch products = block.pairUp(queries, head.keys), weights = products.copy();
  // It starts as the gradient of the weights, and ends as that of the products.
  Scratch gradient = block.pairUp(ofOutput, head.values);
  for (int64_t r = 0; r < weights.rows; ++r) {
    const ScoreRow &row = block.rows[r];
    std::span<char> seen = block.seenBy(r);
    scores.adjust(row, weights.row(r));
    Statistics statistics = toWeights(weights.row(r), seen, sinkOf(row));
    scores.pullBackDropOut(row, seen, weights.row(r), gradient.row(r), gradients.clauses);
    double mean = pullBackSoftmax(weights.row(r), seen, gradient.row(r));
    if (in.clauses.sinks && statistics.sum > 0)
      floats(gradients.clauses.sinks)[sinkIndex(row)] -=
          mean * (1 - statistics.sum / statistics.divisor);
    for (size_t k = 0; ofSums.data && k < seen.size(); ++k)
      if (seen[k])
        gradient.row(r)[k] +=
            floats(ofSums)[block.queries[r]] * weights.row(r)[k] * statistics.divisor;
    scores.pullBackAdjust(row, seen, products.row(r), gradient.row(r), gradients.clauses);
    scores.dropOut(row, seen, weights.row(r));
  }
  Scratch ofQueries(queries.rows, queries.columns);
  block.addWeighted(gradient, false, block.keysOf(head.keys), ofQueries);
  block.queries.store(ofQueries, gradients.query);
  block.addWeighted(gradient, true, queries, block.keysOf(ofHead.keys));
  block.addWeighted(weights, true, ofOutput, block.keysOf(ofHead.values));
}

AttentionGradients Attention::backward(const HostTensor &gradient, const HostTensor &ofSums) const {
  auto zerosLike = [](const HostTensor &operand) {
    return isFloat(operand.dtype) ? HostTensor::allocate(DType::F64, operand.shape) : HostTensor();
  };
  AttentionGradients gradients{zerosLike(in.query), zerosLike(in.key), zerosLike(in.value), {}};
  if (in.clauses.alibi)
    gradients.clauses.alibi = zerosLike(*in.clauses.alibi);
  if (in.clauses.sinks)
    gradients.clauses.sinks = zerosLike(*in.clauses.sinks);
  for (const Lettered &extra : in.clauses.extras)
    gradients.clauses.extras.push_back(zerosLike(extra.tensor));

  for (int64_t b = 0; b < sizes.batches; ++b)
    for (int64_t h = 0; h < sizes.heads; ++h) {
      Head head = loadHead(b, h);
      Head ofHead{{sizes.keys, head.keys.columns}, {sizes.keys, head.values.columns}};
      forEachBlock(b, h, [&](Block &block) {
        pullBack(block, head, block.queries.load(gradient), ofSums, ofHead, gradients);
      });
      keyRows(b, h).store(ofHead.keys, gradients.key);
      keyRows(b, h).store(ofHead.values, gradients.value);
    }
  return gradients;
}

AttentionResults attention(const AttentionOperands &operands) {
  return Attention(operands).forward();
}

AttentionGradients attentionGradients(const AttentionOperands &operands, const HostTensor &gradient,
                                      const HostTensor &ofSums) {
  return Attention(operands).backward(gradient, ofSums);
}

} // namespace mw::reference
