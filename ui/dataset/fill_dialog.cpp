#include <QDialog>
#include <QDir>
#include <QProcess>
#include <QProgressBar>
#include <QRadioButton>
#include <QString>
#include <QStringList>
#include <deque>
#include <stop_token>

#include "base/error.h"
#include "data/images/captions.h"
#include "data/images/image_facts.h"
#include "data/images/image_list.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/dataset/image_list_model.h"

namespace halftune {
namespace {

// Runs the user's program, with the image's path in place of {} or else as its last argument. No shell is
// involved. The caption is what it prints, or the caption file that it writes. Throws InputError,
// Interrupted.
std::string caption_by_program(const QString& command, const ListedImage& image,
                               const std::stop_token& stop) {
  QStringList arguments = QProcess::splitCommand(command.contains("{}") ? command : command + " {}");
  for (QString& word : arguments) {
    if (word.startsWith("~/")) word.replace(0, 1, QDir::homePath());
  }
  const QString program = arguments.takeFirst();
  QProcess process;
  process.setStandardInputFile(QProcess::nullDevice());
  process.start(program, arguments.replaceInStrings("{}", to_qt(image.path)));
  if (!process.waitForStarted(-1)) {
    throw InputError(program.toStdString(),
                     " cannot be started. Give its full path, and see that it is executable.");
  }
  while (process.state() != QProcess::NotRunning) {
    if (stop.stop_requested()) process.kill();
    process.waitForFinished(100);
  }
  if (stop.stop_requested()) throw Interrupted();
  if (process.exitStatus() != QProcess::NormalExit || process.exitCode() != 0) {
    const QString last_line = QString::fromUtf8(process.readAllStandardError()).trimmed().section('\n', -1);
    throw InputError(program.toStdString(), " failed on ", image.name, ". ",
                     last_line.left(300).toStdString());
  }
  // A program that writes the file prints only chatter.
  std::string caption;
  for (const char* extension : {".txt", ".caption"}) {
    const fs::path written = fs::path(image.path).replace_extension(extension);
    if (caption.empty() && fs::exists(written)) caption = read_caption(written);
  }
  if (caption.empty()) caption = caption_from(process.readAllStandardOutput().toStdString());
  if (caption.empty()) throw InputError(program.toStdString(), " printed no caption for ", image.name, ".");
  return caption;
}

// The page may not have read this one to its end yet.
bool is_whole_image(const fs::path& path) try {
  image_facts(path);
  return true;
} catch (const InputError&) {
  return false;
}

class FillDialog final : public QDialog {
 public:
  FillDialog(Studio& studio, const ImageListModel& images, QWidget* parent)
      : QDialog(parent), studio_(studio) {
    std::set<fs::path> files;
    for (const LibraryImage& image : studio.library.images()) {
      if (images.needs_caption(image) && files.insert(image.caption_file).second) missing_.push_back(image);
    }
    setWindowTitle("Fill missing captions");
    setAttribute(Qt::WA_DeleteOnClose);
    setMinimumWidth(520);
    command_->setText(studio.preferences.captioning_command());
    by_words_->setChecked(true);
    fill_->setDefault(true);
    progress_->setRange(0, static_cast<int>(missing_.size()));
    progress_->setTextVisible(false);
    setLayout(padded(
        column(
            {label("Caption " + counted(std::ssize(missing_), "image"), "heading"),
             column({by_words_, class_word_, example_}, 6),
             column({by_program_, command_,
                     paragraph("It runs once for each image, whose path replaces {}, and prints the caption.",
                               "small")},
                    6),
             progress_, problem_, free_space,
             row({free_space, button("Cancel", {}, [this] { reject(); }), fill_})},
            page_margin),
        20));
    progress_->hide();
    problem_->hide();
    class_word_->setFocus();
    connect(class_word_, &QLineEdit::textEdited, by_words_, &QRadioButton::click);
    connect(command_, &QLineEdit::textEdited, by_program_, &QRadioButton::click);
    for (QRadioButton* way : {by_words_, by_program_})
      connect(way, &QRadioButton::clicked, this, &FillDialog::show_state);
    show_state();
  }

 private:
  std::string plain_caption(const LibraryImage& image) const {
    return trigger_with_class(studio_.document.settings().datasets.at(image.dataset).trigger,
                              class_word_->text().toStdString());
  }

  void show_state() {
    const QString example = missing_.empty() ? "" : to_qt(plain_caption(missing_.front()));
    example_->setText(example.isEmpty() ? "Say what kind of thing the subject is." : "Each gets: " + example);
    const QString needed = by_words_->isChecked() ? example : command_->text().trimmed();
    fill_->setEnabled(!needed.isEmpty() && !runner_.busy());
  }

  void fill() {
    if (by_program_->isChecked()) {
      studio_.preferences.set_captioning_command(command_->text());
      problem_->hide();
      progress_->show();
      return run_program();
    }
    Captions captions;
    for (const LibraryImage& image : missing_) captions[image.caption_file] = plain_caption(image);
    studio_.library.set_captions("filling captions", std::move(captions));
    accept();
  }

  // Each caption is saved as it arrives, so that cancelling or a failure keeps the work so far.
  void run_program() {
    progress_->setValue(progress_->maximum() - static_cast<int>(missing_.size()));
    if (missing_.empty()) return accept();
    runner_.append(
        [command = command_->text(), image = missing_.front()](const std::stop_token& stop) {
          return is_whole_image(image.path) ? caption_by_program(command, image, stop) : std::string();
        },
        [this](const std::string& caption) {
          studio_.library.set_captions("caption", {{missing_.front().caption_file, caption}});
          missing_.pop_front();
          run_program();
        },
        [this](const QString& problem) {
          show_unless_empty(problem_, problem);
          show_state();
        });
    show_state();
  }

  Studio& studio_;
  std::deque<LibraryImage> missing_;
  QRadioButton* by_words_ = new QRadioButton("From the trigger and a class word");
  QLineEdit* class_word_ = text_field("Class word", "dog, woman, painting…");
  QLabel* example_ = paragraph({}, "small");
  QRadioButton* by_program_ = new QRadioButton("With a captioning program");
  QLineEdit* command_ = text_field("Captioning command", "python3 ~/captioner/describe.py {}");
  QProgressBar* progress_ = new QProgressBar;
  QLabel* problem_ = paragraph({}, "error");
  QPushButton* fill_ = primary_button("Fill", {}, [this] { fill(); });
  Background runner_;
};

}  // namespace

void open_fill_dialog(Studio& studio, const ImageListModel& images, QWidget* parent) {
  Q_EMIT studio.about_to_save();
  (new FillDialog(studio, images, parent))->open();
}

}  // namespace halftune
