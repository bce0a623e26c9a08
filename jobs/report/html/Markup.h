// HTML that is safe by construction: a string becomes markup only by being escaped.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

namespace mw::html {

class Markup {
public:
  using Attributes = std::vector<std::pair<const char *, Markup>>;

  Markup() = default;
  // NOLINTBEGIN(google-explicit-constructor): text and numbers are content wherever they appear.
  Markup(const std::string &text);
  Markup(const char *text) : Markup(std::string(text)) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Markup(Number number) : html(spell(static_cast<double>(number))) {}
  // NOLINTEND(google-explicit-constructor)

  /// An element around `content`.
  static Markup tag(const char *name, const Attributes &attributes, const Markup &content = {});

  Markup &operator+=(const Markup &more) {
    html += more.html;
    return *this;
  }
  friend Markup operator+(Markup first, const Markup &second) { return first += second; }

  const std::string &str() const { return html; }

private:
  static std::string spell(double number);

  std::string html;
};

inline Markup element(const char *name, const Markup &content, const char *style = nullptr) {
  return Markup::tag(name, style ? Markup::Attributes{{"class", style}} : Markup::Attributes(),
                     content);
}

/// The first row is the heading.
Markup table(const std::vector<std::vector<Markup>> &rows);

} // namespace mw::html
