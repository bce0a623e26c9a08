// Reports as one page, which loads nothing and runs no script.
#pragma once

#include "jobs/report/Ranking.h"

namespace mw {

std::string toHtml(const Report &report, const std::string &title);

/// The candidates, and then the report of the first.
std::string toHtml(const Ranking &ranking, const std::string &title);

} // namespace mw
