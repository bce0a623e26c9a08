// The files that a training run keeps beside its weights.
#pragma once

#include "jobs/model/ModelFiles.h"
#include "jobs/train/TrainingStep.h"

namespace mw {

/// Those of the model. For an adapter, PEFT's config takes the place of the model's own.
std::vector<CompanionFile> companionsOfCheckpoint(const TrainingStep &step);

} // namespace mw
