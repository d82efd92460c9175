#pragma once

#include <QString>
#include <QValidator>
#include <QWidget>
#include <functional>

namespace halftune {

// Takes only what Windows and Linux both allow as a file's name.
QValidator* file_name_validator(QObject* parent);

// Asks for such a name. It returns at once, and cancelling calls nothing.
void ask_for_name(QWidget* parent, const QString& title, const QString& explanation,
                  const QString& suggestion, const std::function<void(const QString&)>& chosen);

}  // namespace halftune
