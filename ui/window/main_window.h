#pragma once

#include <QCloseEvent>
#include <QEvent>
#include <QMainWindow>
#include <QStackedWidget>

#include "ui/state/run_controls.h"
#include "ui/window/desktop.h"
#include "ui/window/navigation.h"

namespace halftune {

// The studio must outlive it.
class MainWindow final : public QMainWindow {
 public:
  explicit MainWindow(Studio& studio);
  ~MainWindow() override;

  // Stops and saves the run, saves the edits, and closes. Asks only if something cannot be saved.
  void save_and_close();

 private:
  void closeEvent(QCloseEvent* event) override;
  void changeEvent(QEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;
  void fit_on_screen();
  void show_page(Page page);
  void show_title();
  void close_once_edits_are_saved();

  Studio& studio_;
  RunControls controls_;
  Navigation navigation_;
  Desktop desktop_;
  QStackedWidget* pages_ = new QStackedWidget;
  bool close_after_run_ = false;
  bool may_close_ = false;
};

}  // namespace halftune
