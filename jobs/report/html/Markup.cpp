#include "jobs/report/html/Markup.h"

#include <array>
#include <cstdio>

namespace mw::html {

Markup::Markup(const std::string &text) {
  for (char letter : text)
    html += std::string_view("<>&\"'").find(letter) == std::string_view::npos
                ? std::string(1, letter)
                : "&#" + std::to_string(letter) + ";";
}

std::string Markup::spell(double number) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(),
                number == static_cast<double>(static_cast<long>(number)) ? "%.0f" : "%.2f", number);
  return text.data();
}

Markup Markup::tag(const char *name, const Attributes &attributes, const Markup &content) {
  Markup made;
  made.html = std::string("<") + name;
  for (const auto &[key, value] : attributes)
    made.html += std::string(" ") + key + "=\"" + value.html + "\"";
  made.html += ">" + content.html + "</" + name + ">";
  return made;
}

Markup table(const std::vector<std::vector<Markup>> &rows) {
  Markup body;
  for (const std::vector<Markup> &row : rows) {
    Markup cells;
    for (const Markup &cell : row)
      cells += element(&row == &rows.front() ? "th" : "td", cell);
    body += element("tr", cells) + "\n";
  }
  return element("table", body);
}

} // namespace mw::html
