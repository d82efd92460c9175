#pragma once

#include "ui/common/dialogs.h"

namespace halftune {

enum class Mood { good, warning, error };

struct Notice {
  QString topic;  // a later notice on the same topic replaces this one
  Mood mood = Mood::error;
  QString text;
  std::vector<Choice> ways_forward;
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

  // Null when there is none.
  const Notice* newest() const { return notices_.empty() ? nullptr : &notices_.back(); }

 Q_SIGNALS:
  void changed();

 private:
  std::vector<Notice> notices_;
};

}  // namespace halftune
