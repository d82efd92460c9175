#pragma once

#include <QString>
#include <cstdint>
#include <string>

#include "base/files.h"

namespace halftune {

inline QString to_qt(const std::string& text) { return QString::fromStdString(text); }
inline QString to_qt(const fs::path& path) { return to_qt(path.string()); }
inline fs::path to_path(const QString& text) { return text.toStdString(); }

// With ~ for the home folder.
QString readable_path(const fs::path& path);

// Its folder's name, unless the file has one of its own.
QString project_title(const fs::path& file);

// "2 h 5 min"
QString readable_duration(double seconds);

// Three digits, or a dash for a number that is not finite.
QString readable_number(double number);

// "1,200", and "1,200 images"
QString readable_count(std::int64_t count);
QString counted(std::int64_t count, const QString& noun);

QString capitalised(QString text);

// Stands for a line break where a real one cannot be, or could not be seen.
inline constexpr QChar break_sign = u'↵';
inline QString on_one_line(QString text) { return text.replace('\n', break_sign); }
inline QString with_line_breaks(QString text) { return text.replace(break_sign, '\n'); }

// Wraps, and shows a caption such as "<lora:x>" as it is.
QString plain_tooltip(const QString& text);

// Words in captions and prompts. They match only as whole words, in any letter case.

// Returns the text exactly as it was if it lacks the phrase. With no replacement, the gap is closed.
std::string with_phrase_replaced(const std::string& text, const std::string& phrase,
                                 const std::string& replacement);

// "ohwx dog" from "ohwx" and "dog", and from "ohwx dog" and "dog" too.
std::string trigger_with_class(const std::string& trigger, const std::string& class_words);

}  // namespace halftune
