// What `check` prints.
#include "jobs/report/Text.h"
#include "support/Quantity.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace mw {
namespace {

constexpr int kColumn = 12;

/// The errors of one program.
struct Column {
  std::string title;
  const std::vector<Comparison> &results;
};

std::string scientific(double number) {
  std::ostringstream out;
  out << std::scientific << std::setprecision(1) << number;
  return out.str();
}

void writeComparison(std::ostream &out, const Comparison &comparison) {
  out << "error " << scientific(comparison.error) << ", allowed "
      << scientific(comparison.tolerance);
  if (comparison.notFinite > 0)
    out << "; the graph itself is not finite at " << comparison.notFinite << " of its elements";
  if (const auto &wrong = comparison.firstWrong)
    out << std::setprecision(7) << "; first at " << formatShape(wrong->index) << ": " << wrong->got
        << ", expected " << wrong->expected;
  out << "\n";
}

/// Of the results from `first` up to `end`, the one that comes nearest to failing in any column.
size_t worstOf(const std::vector<Column> &columns, size_t first, size_t end) {
  std::pair<double, size_t> worst{0, first};
  for (const Column &column : columns)
    for (size_t index = first; index < end; ++index)
      if (const Comparison &each = column.results[index]; each.error / each.tolerance > worst.first)
        worst = {each.error / each.tolerance, index};
  return worst.second;
}

void writeRow(std::ostream &out, const std::vector<Column> &columns, size_t index) {
  auto fails = [&](const Column &column) { return column.results[index].firstWrong.has_value(); };
  out << (std::ranges::any_of(columns, fails) ? "  FAIL" : "  ok  ");
  for (const Column &column : columns)
    out << std::setw(kColumn)
        << (fails(column) && columns.size() > 1 ? "*" : "") +
               scientific(column.results[index].error);
  const Comparison &any = columns.front().results[index];
  if (columns.front().results.back().baselineError)
    out << std::setw(kColumn) << (any.baselineError ? scientific(*any.baselineError) : "");
  out << std::setw(kColumn) << scientific(any.tolerance) << "  " << any.name;
}

/// The layers of a stacked result get one row.
void writeErrors(std::ostream &out, const std::vector<Column> &columns) {
  const std::vector<Comparison> &results = columns.front().results;
  out << "\nErrors against the unsharded graph, evaluated in f64\n      ";
  for (const Column &column : columns)
    out << std::setw(kColumn) << column.title;
  if (results.back().baselineError)
    out << std::setw(kColumn) << "baseline";
  out << std::setw(kColumn) << "allowed" << "\n";

  for (size_t first = 0, end = 0; first < results.size(); first = end) {
    while (end < results.size() && results[end].whole == results[first].whole)
      ++end;
    size_t worst = worstOf(columns, first, end);
    writeRow(out, columns, worst);
    if (end - first > 1)
      out << " (the worst of " << end - first << " layers)";
    if (results[worst].notFinite > 0)
      out << ": the graph itself is not finite at " << results[worst].notFinite << " elements";
    out << "\n";
  }
  if (results.back().baselineError)
    out << "The baseline is the same program on one device with standard attention.\n";
}

void writeFailure(std::ostream &out, const CheckResult &check) {
  const Comparison &first = *std::ranges::find_if(
      check.results, [](const Comparison &each) { return each.firstWrong.has_value(); });
  writeComparison(out << first.name << ": ", first);
  if (first.baselineError > first.tolerance)
    out << "The baseline fails there too, so the cause is not the mesh or the form of attention. "
           "If it is rounding, a wider --dtype passes.\n";

  const auto &culprit = check.culprit;
  if (!culprit) {
    out << "No op differs once the intermediate values are kept.\n";
    return;
  }
  out << "The first op that differs is "
      << (culprit->gradientOfOperand ? "the backward pass of " : "") << culprit->op << " at "
      << culprit->location;
  if (culprit->gradientOfOperand)
    out << ", for operand " << *culprit->gradientOfOperand;
  if (!culprit->iterations.empty())
    out << ", in iteration " << formatShape(culprit->iterations);
  writeComparison(out << "\n  ", culprit->comparison);
}

void writeOtherChoices(std::ostream &out, const CheckResult &check) {
  const auto &choices = check.otherChoices;
  if (!choices)
    return;
  out << "\nA top_k, such as a router's, chose otherwise than the reference in " << choices->rows
      << (choices->rows == 1 ? " row" : " rows") << ". The widest gap between the candidates is "
      << scientific(choices->gap) << " of their row's scale, at " << choices->location << " "
      << formatShape(choices->index) << ".\n"
      << (choices->areNearTies() ? "These are near ties, which rounding may break either way, so "
                                   "the reference made the same choices.\n"
                                 : "That is no near tie, but a fault.\n");
}

void writeShrunk(std::ostream &out, const std::vector<ModelCheck::Size> &sizes) {
  constexpr int kName = 14;
  out << "Checked at a small size, with random weights\n"
      << std::setw(2 + kName + kColumn) << "real" << std::setw(kColumn) << "checked" << "\n";
  for (const auto &[name, real, checked] : sizes)
    out << "  " << std::left << std::setw(kName) << name << std::right << std::setw(kColumn) << real
        << std::setw(kColumn) << checked << "\n";
  out << "\n";
}

void writeForms(std::ostream &out, const std::vector<ModelCheck::Form> &forms) {
  const Report &any = std::ranges::find(forms, "", &ModelCheck::Form::obstacle)->checked->report;
  out << "Ran on " << any.mesh.str() << ", " << any.target
      << (any.simulated ? " (simulated), " : ", ") << toString(any.dtype) << "\n\nEach device"
      << std::setw(kColumn + 1) << "peak" << std::setw(kColumn) << "sent"
      << "\n";
  std::vector<Column> columns;
  for (const auto &[name, obstacle, checked] : forms) {
    out << "  " << std::left << std::setw(kColumn - 2) << name << std::right;
    if (!checked) {
      out << "  not checked: " << obstacle << "\n";
      continue;
    }
    out << std::setw(kColumn) << formatBytes(checked->report.peakBytes) << std::setw(kColumn)
        << formatBytes(checked->report.sentBytes) << "\n";
    columns.push_back({name, checked->result.results});
  }
  out << describeNotes(any);
  writeErrors(out, columns);
  for (const auto &[name, obstacle, checked] : forms) {
    if (checked && checked->result.otherChoices)
      writeOtherChoices(out << "\nAs " << name << ":", checked->result);
    if (checked && !checked->result.passed())
      writeFailure(out << "\nAs " << name << ", ", checked->result);
  }
}

const char *verdict(bool passed) { return passed ? "\nPASS\n" : "\nFAIL\n"; }

} // namespace

std::string toText(const Report &report, const CheckResult &check) {
  std::ostringstream out;
  out << "Ran on " << describeProgram(report) << describeNotes(report);
  writeErrors(out, {{"error", check.results}});
  writeOtherChoices(out, check);
  if (!check.passed())
    writeFailure(out << "\n", check);
  return out.str() + verdict(check.passed());
}

std::string toText(const ModelCheck &check) {
  std::ostringstream out;
  if (!check.shrunk.empty())
    writeShrunk(out, check.shrunk);
  if (const Checked *only = check.only())
    return out.str() + toText(only->report, only->result);
  writeForms(out, check.forms);
  return out.str() + verdict(check.passed());
}

} // namespace mw
