#pragma once

#include "tests/support/test_files.h"
#include "ui/window/main_window.h"

// For GoogleTest's messages.
inline std::ostream& operator<<(std::ostream& out, const QString& text) { return out << text.toStdString(); }

namespace halftune {

// Turns the event loop until the condition holds. Throws if it never does.
void wait_until(const std::string& what, const std::function<bool()>& condition);

// A user at the real window and the real engine, with a home folder of their own. Widgets are found by what
// they say or by their accessible name, as they come into view. Whatever is never found throws.
class Desk {
 public:
  Desk();
  ~Desk();

  void open_window();
  void close_window() const;
  // A short run of the demo's model on the demo's images, with these lines under [train].
  fs::path write_project(const std::string& train = "steps = 4") const;
  // The same for a tiny language model and twenty chats.
  fs::path write_text_project(const std::string& train = "steps = 4") const;
  void open(const fs::path& project) const;

  template <typename Widget>
  Widget* find(const QString& name) {
    return static_cast<Widget*>(
        find_widget(name, [](QWidget* one) { return dynamic_cast<Widget*>(one) != nullptr; }));
  }
  bool shows(const QString& words) const;
  void wait_for(const QString& words) const;

  void click(const QString& name);
  // Replaces the text, and leaves the keyboard there.
  void type(const QString& name, const QString& text);
  void enter(const QString& name, const QString& text);
  void press(Qt::Key key, Qt::KeyboardModifiers modifiers = {}) const;
  void pick(const QString& name, const QString& choice);
  void click_row(const QString& view, int row, Qt::KeyboardModifiers modifiers = {});
  void wait_for_rows(const QString& view, int rows);
  void drop(const QString& name, const fs::path& path);
  void choose_in_menu(const QString& entry);
  // Of the widget, or of a view's current row.
  void choose_in_context_menu(const QString& name, const QString& entry);
  // With `keyboard_only`, by Tab and the arrow keys, and throws if those never lead there.
  void focus(QWidget* widget) const;
  void answer_file_dialog(const fs::path& path);

  // On the Settings page, by searching for its key.
  void show_setting(const QString& key);
  void show_section(const QString& title);

  void wait_until_saved() const;
  void train_to_the_end() const;

  // Saves the window as NAME.png and NAME-light.png, if HALFTUNE_SCREENSHOTS names a folder.
  void screenshot(const QString& name) const;

  bool keyboard_only = false;  // click, type, pick and click_row then use no mouse
  ScratchFolder home;
  Studio::Download download;         // the real one, but offline, until a test replaces it
  Studio::FindMachine find_machine;  // likewise, from the next open_window on
  std::unique_ptr<Studio> studio;
  std::unique_ptr<MainWindow> window;

 private:
  QWidget* find_widget(const QString& name, const std::function<bool(QWidget*)>& is_of_kind) const;
};

// Runs halftune, which must succeed, and returns what it printed.
std::string run_headless(const QStringList& arguments);

// First call it before any thread starts and before the QApplication.
const Engine& shared_engine();

}  // namespace halftune
