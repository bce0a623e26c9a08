// Turns documents into rows to train on.
#pragma once

#include "jobs/model/Model.h"

namespace mw {

/// Tokenizes the documents of `path`, puts an end token after each, and lays them end to end in
/// rows of `model.length`. Positions start again with each document and each row, so attention and
/// the loss do not cross document boundaries. Throws an InputError.
TensorFile packDocuments(const std::filesystem::path &path, const ModelOptions &model);

} // namespace mw
