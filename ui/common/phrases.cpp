#include <QRegularExpression>
#include <QStringList>
#include <algorithm>

#include "text/unicode.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

QStringList words_in(const std::string& phrase) {
  return to_qt(phrase).simplified().split(' ', Qt::SkipEmptyParts);
}

QRegularExpression phrase_pattern(const std::string& phrase) {
  // Some scripts put no spaces between their words.
  const QString letter = R"((?![\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])[\w\p{M}])";
  const QString edge = "(?!(?<=" + letter + ')' + letter + ')';
  QStringList words = words_in(phrase);
  for (QString& word : words) word = QRegularExpression::escape(word);
  return QRegularExpression(
      edge + words.join(R"(\s+)") + edge,
      QRegularExpression::CaseInsensitiveOption | QRegularExpression::UseUnicodePropertiesOption);
}

// Joins what stood on either side of the words that have gone.
QString closed_up(const QString& head, const QString& tail) {
  QString left = head.trimmed();
  const QString right = tail.trimmed();
  if (left.isEmpty()) return right.startsWith(',') ? right.mid(1).trimmed() : right;
  const bool ends_part = right.isEmpty() || QStringView(u",.;:!?").contains(right.front());
  if (ends_part && left.endsWith(',')) left.chop(1);
  const bool spaced = head.back().isSpace() || (!tail.isEmpty() && tail.front().isSpace());
  return left + (spaced && !ends_part ? " " : "") + right;
}

}  // namespace

std::string with_phrase_replaced(const std::string& text, const std::string& phrase,
                                 const std::string& replacement) {
  if (words_in(phrase).isEmpty()) return text;
  const QStringList parts = to_qt(text).split(phrase_pattern(phrase));
  if (parts.size() == 1) return text;
  if (!replacement.empty()) return parts.join(to_qt(replacement)).toStdString();
  QString rest = parts.front();
  for (const QString& part : parts.mid(1)) {
    // The next gap needs to know of a space before it.
    const bool spaced = !part.isEmpty() && part.back().isSpace();
    rest = closed_up(rest, part) + (spaced ? " " : "");
  }
  return rest.trimmed().toStdString();
}

std::string trigger_with_class(const std::string& trigger, const std::string& class_words) {
  const QStringList first = words_in(trigger);
  const QStringList second = words_in(class_words);
  if (contains_words(trigger, class_words)) return first.join(' ').toStdString();
  for (qsizetype shared = std::min(first.size(), second.size()); shared > 0; --shared) {
    if (first.last(shared).join(' ').compare(second.first(shared).join(' '), Qt::CaseInsensitive) == 0)
      return (first + second.mid(shared)).join(' ').toStdString();
  }
  if (contains_words(class_words, trigger)) return second.join(' ').toStdString();
  // "ohwx dog" and "a brown dog" are two phrases.
  const bool named = contains_words(trigger, second.last().toStdString());
  return (first.join(' ') + (named ? ", " : " ") + second.join(' ')).toStdString();
}

}  // namespace halftune
