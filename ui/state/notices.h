#pragma once

#include <QObject>
#include <algorithm>

#include "ui/common/dialogs.h"

namespace halftune {

enum class Mood { good, warning, error };

struct Notice {
  QString topic;  // a later notice on the same topic replaces this one
  Mood mood = Mood::error;
  QString text;
  std::vector<Choice> ways_forward;
  bool holds_an_edit = false;  // which is lost with it
  bool outlives_the_project = false;
};

// Messages for the top of the window, where they block nothing.
class Notices final : public QObject {
  Q_OBJECT

 public:
  void post(Notice notice) {
    std::erase_if(notices_,
                  [&](const Notice& old) { return old.topic == notice.topic || old.mood == Mood::good; });
    notices_.push_back(std::move(notice));
    Q_EMIT changed();
  }

  void withdraw(const QString& topic) {
    if (std::erase_if(notices_, [topic](const Notice& old) { return old.topic == topic; }) > 0)
      Q_EMIT changed();
  }

  // Whatever they say, and offer to do, is about a project that is no longer open.
  void withdraw_those_of_the_project() {
    if (std::erase_if(notices_,
                      [](const Notice& old) { return !old.holds_an_edit && !old.outlives_the_project; }) > 0)
      Q_EMIT changed();
  }

  bool hold_an_edit() const { return std::ranges::any_of(notices_, &Notice::holds_an_edit); }

  // Null when there is none.
  const Notice* newest() const { return notices_.empty() ? nullptr : &notices_.back(); }

 Q_SIGNALS:
  void changed();

 private:
  std::vector<Notice> notices_;
};

}  // namespace halftune
