#include "passes/normalise/ExpandClauses.h"

#include "ir/TensorBuilder.h"
#include "passes/attention/Sinks.h"

namespace mw {
namespace {

/// Builds the normal op beside the one that was written.
class ClauseExpander {
public:
  explicit ClauseExpander(AttentionOp written) : written(written), b(written) {}

  void run() {
    auto [batch, heads, group, queries, keys] = written.getScoreShape();
    int64_t size = shapeOf(written.getKey()).back();
    Value query = b.reshape(written.getQuery(), {batch, queries, heads, group, size});

    for (auto [extra, letters] :
         llvm::zip(written.getExtras(), written.getExtraDims().getAsValueRange<StringAttr>()))
      extras.emplace_back(extra, letters);
    if (Value alibi = written.getAlibi())
      slope = addExtra(b.reshape(alibi, {heads, group}), "hg");
    if (Value padding = written.getPadding())
      isReal = addExtra(padding, "bk");
    if (Value lengths = written.getLengths())
      length = addExtra(lengths, "b");
    if (Value documents = written.getDocuments()) {
      queryDocument = addExtra(b.slice(documents, {0, keys - queries}, {batch, queries}), "bq");
      keyDocument = addExtra(documents, "bk");
    }

    auto normal = AttentionOp::create(b, query, written.getKey(), written.getValue(),
                                      !written.getStatistics().empty() || written.getSinks());
    normal.setScaleAttr(written.getScale() ? written.getScaleAttr()
                                           : b.getF64FloatAttr(1 / std::sqrt(size)));
    if (written.getSoftcap() || slope || !written.getScore().empty())
      normal.getScore().emplaceBlock().addArgument(written.getScoreType(), b.getLoc());
    if (written.getCausal() || written.getWindow() || isReal || length || keyDocument ||
        !written.getMask().empty())
      normal.getMask().emplaceBlock();
    if (!written.getDropout().empty())
      normal.getDropout().emplaceBlock();
    for (auto [extra, letters] : extras)
      normal.addExtra(extra, letters);

    SmallVector<Value> results = normal.getResults();
    if (Value sinks = written.getSinks())
      results[0] = applySinks(
          b, normal, b.broadcast(b.reshape(sinks, {heads, group}), shapeOf(results[1]), {2, 3}));
    for (auto [before, after] : llvm::zip(written.getResults(), results))
      before.replaceAllUsesWith(b.reshape(after, shapeOf(before)));
    for (Block &block : normal.getScore())
      buildScore(block);
    for (Block &block : normal.getMask())
      buildMask(block);
    for (Block &block : normal.getDropout()) {
      b.setInsertionPointToEnd(&block);
      YieldOp::create(b, inlineRegion(written.getDropout(), block.getArguments()));
    }
    written.erase();
  }

private:
  size_t addExtra(Value extra, StringRef letters) {
    extras.emplace_back(extra, letters);
    return extras.size() - 1;
  }

  /// How many places the key is before the one that the query is at.
  Value distance() {
    int64_t lead = written.getSize(ScoreDim::Key) - written.getSize(ScoreDim::Query);
    Value query = PositionOp::create(b, ScoreDim::Query);
    if (lead != 0)
      query = b.add(query, static_cast<double>(lead));
    return b.sub(query, PositionOp::create(b, ScoreDim::Key));
  }

  /// Copies the code of a written region, and gives what it yields.
  Value inlineRegion(Region &region, ValueRange arguments) {
    IRMapping mapping;
    mapping.map(region.getArguments(), arguments.take_front(region.getNumArguments()));
    for (Operation &op : region.front().without_terminator())
      b.clone(op, mapping);
    return mapping.lookup(region.front().getTerminator()->getOperand(0));
  }

  void buildScore(Block &block) {
    b.setInsertionPointToEnd(&block);
    SmallVector<Value> arguments(block.getArguments());
    Value &score = arguments.front();
    if (FloatAttr cap = written.getSoftcapAttr())
      score = b.mul(b.apply<math::TanhOp>(b.div(score, cap.getValueAsDouble())),
                    cap.getValueAsDouble());
    if (slope) {
      Value away = b.apply<math::AbsFOp>(b.convert(distance(), score.getType()));
      score = b.sub(score, b.mul(b.convert(arguments[1 + *slope], score.getType()), away));
    }
    if (!written.getScore().empty())
      score = inlineRegion(written.getScore(), arguments);
    YieldOp::create(b, score);
  }

  void buildMask(Block &block) {
    b.setInsertionPointToEnd(&block);
    Value sees;
    auto require = [&](Value condition) { sees = b.both(sees, condition); };
    if (written.getCausal() || written.getWindow()) {
      Value back = distance();
      if (written.getCausal())
        require(b.lessEqual(b.constantLike(back, 0), back));
      if (std::optional<uint64_t> window = written.getWindow()) {
        auto reach = static_cast<double>(std::min<uint64_t>(*window, uint64_t{1} << 52));
        require(b.less(back, reach));
        if (!written.getCausal())
          require(b.less(b.constantLike(back, -reach), back));
      }
    }
    if (isReal)
      require(block.getArgument(*isReal));
    if (length) {
      Value key = PositionOp::create(b, ScoreDim::Key);
      require(b.less(key, b.convert(block.getArgument(*length), key.getType())));
    }
    if (queryDocument && keyDocument)
      require(b.equal(block.getArgument(*queryDocument), block.getArgument(*keyDocument)));
    if (!written.getMask().empty())
      require(inlineRegion(written.getMask(), block.getArguments()));
    YieldOp::create(b, sees);
  }

  AttentionOp written;
  TensorBuilder b;
  SmallVector<std::pair<Value, StringRef>> extras;
  /// Which of the extras stands for each clause.
  std::optional<size_t> slope, isReal, length, queryDocument, keyDocument;
};

} // namespace

void expandClauses(AttentionOp op) { ClauseExpander(op).run(); }

} // namespace mw
