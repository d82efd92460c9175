#include <QCheckBox>
#include <QDialog>
#include <QDir>
#include <QRadioButton>
#include <unordered_set>

#include "project/paths.h"
#include "ui/common/text.h"
#include "ui/dataset/caption_bar.h"
#include "ui/dataset/caption_program.h"

namespace halftune {
namespace {

constexpr const char* captioner_key = "caption-model";
constexpr const char* captioner_folder_key = "caption-folder";
constexpr const char* instruction_key = "caption-instruction";

class CaptionDialog final : public QDialog {
 public:
  CaptionDialog(Studio& studio, const ImageListModel& images, const std::vector<int>& selected,
                bool means_selection, CaptionBar& bar)
      : QDialog(bar.window()), studio_(studio), images_(images), bar_(bar) {
    for (const int row : selected) selected_.insert(images.image(row).path.native());
    setWindowTitle("Caption");
    setAttribute(Qt::WA_DeleteOnClose);
    command_->setMinimumWidth(520);
    const Preferences& preferences = studio.preferences;
    command_->setText(preferences.captioning_command());
    folder_->setText(preferences.remembered(captioner_folder_key).toString());
    const QString instruction = preferences.remembered(instruction_key).toString();
    instruction_->setPlainText(instruction.isEmpty() ? usual_caption_instruction : instruction);
    instruction_->setFixedHeight(62);
    instruction_->setPlaceholderText(usual_caption_instruction);
    folder_row_ =
        holder(row({{folder_, 1}, icon_button("Choose the captioner's folder", "folder2-open", [this] {
                      choose_folder(this, "The captioner's folder",
                                    [this](const fs::path& chosen) { folder_->setText(to_qt(chosen)); });
                    })}));
    by_model_->setChecked(true);
    start_->setDefault(true);
    start_->setAccessibleName("Start captioning");
    setLayout(padded(
        column(
            {label("Caption", "heading"), column({reach_, reach_note_, replaces_}, 6),
             column({by_model_, model_, folder_row_, model_note_, instruction_}, 6),
             column({by_words_, class_word_, example_}, 6),
             column({by_program_, command_,
                     paragraph("It runs once for each image, whose path replaces {}, and prints the caption.",
                               "small")},
                    6),
             free_space,
             row({{problem_, 1}, free_space, button("Cancel", {}, [this] { reject(); }), start_})},
            large_gap),
        20));
    layout()->setSizeConstraint(QLayout::SetMinimumSize);
    reach_->addItems({"All images", "The " + counted(std::ssize(selected), "selected image")});
    reach_->setCurrentIndex(means_selection ? 1 : 0);
    connect(class_word_, &QLineEdit::textEdited, by_words_, &QRadioButton::click);
    connect(command_, &QLineEdit::textEdited, by_program_, &QRadioButton::click);
    connect(model_, &QComboBox::activated, by_model_, &QRadioButton::click);
    connect(folder_, &QLineEdit::textChanged, this, &CaptionDialog::show_state);
    for (QComboBox* field : {reach_, model_})
      connect(field, &QComboBox::currentIndexChanged, this, &CaptionDialog::show_state);
    for (QAbstractButton* choice :
         std::initializer_list<QAbstractButton*>{by_model_, by_words_, by_program_, replaces_})
      connect(choice, &QAbstractButton::clicked, this, &CaptionDialog::show_state);
    connect(&images, &QAbstractItemModel::modelReset, this, &CaptionDialog::show_state);
    connect(&images, &QAbstractItemModel::dataChanged, this, &CaptionDialog::show_state);
    finder_.append([&engine = studio.engine, device = studio.document.settings().train.device,
                    family = studio.document.kind().family] { return engine.captioners(device, family); },
                   [this](std::vector<CaptionerChoice> choices) { offer(std::move(choices)); },
                   [this](const QString&) { offer({}); });
    model_->setEnabled(false);
    show_state();
  }

 private:
  void offer(std::vector<CaptionerChoice> choices) {
    choices_ = std::move(choices);
    for (const CaptionerChoice& choice : choices_) {
      const QString size = choice.download_bytes > 0
                               ? to_qt(readable_bytes(choice.download_bytes)) + " to download"
                               : "downloaded";
      model_->addItem(to_qt(choice.title) + " (" + size + ')', to_qt(choice.id));
    }
    model_->addItem("A model in a folder", "folder");
    model_->setCurrentIndex(std::max(0, model_->findData(studio_.preferences.remembered(captioner_key))));
    model_->setEnabled(true);
    show_state();
  }

  // Null for a folder.
  const CaptionerChoice* choice() const {
    const auto index = static_cast<std::size_t>(model_->currentIndex());
    return index < choices_.size() ? &choices_[index] : nullptr;
  }

  // Damaged ones too. Of images that share a caption file, the first.
  std::vector<const LibraryImage*> in_reach(bool captioned_too) const {
    std::vector<const LibraryImage*> found;
    std::unordered_set<std::string_view> files;
    const bool only_selected = reach_->currentIndex() == 1;
    for (const LibraryImage& image : studio_.library.images()) {
      if (only_selected ? !selected_.contains(image.path.native()) : images_.is_excluded(image)) continue;
      const bool lacks_one = image.written_caption().empty() &&
                             (only_selected || !image.damage.empty() || images_.needs_caption(image));
      if (!lacks_one && (!captioned_too || image.written_caption().empty())) continue;
      if (image.problem.empty() &&
          (!image.damage.empty() || files.insert(image.caption_file.native()).second))
        found.push_back(&image);
    }
    return found;
  }

  static std::int64_t count_whole(const std::vector<const LibraryImage*>& images) {
    return std::ranges::count_if(images, [](const LibraryImage* image) { return image->damage.empty(); });
  }

  std::string plain_caption(const LibraryImage& image) const {
    return trigger_with_class(images_.dataset_of(image).trigger, class_word_->text().toStdString());
  }

  void show_model() {
    const CaptionerChoice* chosen = choice();
    folder_row_->setVisible(chosen == nullptr && model_->isEnabled());
    instruction_->setVisible(chosen == nullptr || !chosen->writes_tags);
    const std::string& trigger = studio_.document.settings().datasets.front().trigger;
    model_note_->setText(((chosen != nullptr ? to_qt(chosen->note) : QString()) +
                          (trigger.empty() ? "" : " The trigger, “" + to_qt(trigger) + "”, is put in."))
                             .trimmed());
  }

  void show_state() {
    show_model();
    const std::int64_t missing = count_whole(in_reach(false));
    const std::vector<const LibraryImage*> all = in_reach(true);
    const std::int64_t captioned = count_whole(all) - missing;
    const std::int64_t count = missing + (replaces_->isChecked() ? captioned : 0);
    replaces_->setText("Replace " + counted(captioned, "existing caption"));
    replaces_->setVisible(captioned > 0);
    reach_note_->setText(missing == 0
                             ? "None is without a caption."
                             : readable_count(missing) + (missing == 1 ? " has" : " have") + " no caption.");
    const QString example = all.empty() ? "" : to_qt(plain_caption(*all.front()));
    example_->setText(example.isEmpty() ? "Say what kind of thing the subject is." : "Each gets: " + example);
    const bool has_model =
        model_->isEnabled() && (choice() != nullptr || !folder_->text().trimmed().isEmpty());
    const bool is_complete = by_model_->isChecked()   ? has_model
                             : by_words_->isChecked() ? !example.isEmpty()
                                                      : !command_->text().trimmed().isEmpty();
    const bool downloads = by_model_->isChecked() && choice() != nullptr && choice()->download_bytes > 0;
    const bool must_wait = !by_words_->isChecked() && (bar_.is_busy() || studio_.run.active());
    show_unless_empty(problem_, !must_wait       ? ""
                                : bar_.is_busy() ? "Captioning is under way."
                                                 : "Wait until the run has ended.");
    start_->setText((downloads
                         ? "Download " + to_qt(readable_bytes(choice()->download_bytes)) + " and caption "
                         : "Caption ") +
                    counted(count, "image"));
    start_->setEnabled(count > 0 && is_complete && !must_wait);
  }

  Captioner model_captioner() {
    const QString instruction = instruction_->toPlainText().trimmed();
    Preferences& preferences = studio_.preferences;
    preferences.remember(captioner_key, model_->currentData());
    preferences.remember(captioner_folder_key, folder_->text());
    preferences.remember(instruction_key, instruction == usual_caption_instruction ? QString() : instruction);
    // A folder is never taken for a hub id, whose size has not been shown.
    CaptionRequest request{.model = choice() != nullptr
                                        ? fs::path(choice()->id)
                                        : resolve_path(folder_->text().trimmed().toStdString(),
                                                       to_path(QDir::homePath()), Backslashes::literal)};
    if (choice() == nullptr || !choice()->writes_tags) request.instruction = instruction.toStdString();
    request.device = studio_.document.settings().train.device;
    return [&engine = studio_.engine, request](const std::vector<ImageToCaption>& images, Channel& channel,
                                               const TakeCaption& take) {
      CaptionRequest own = request;
      own.images = images;
      engine.caption(own, channel, take);
    };
  }

  void start() {
    const std::vector<const LibraryImage*> images = in_reach(replaces_->isChecked());
    if (by_model_->isChecked()) {
      bar_.start(images, model_captioner());
    } else if (by_program_->isChecked()) {
      studio_.preferences.set_captioning_command(command_->text());
      bar_.start(images, std::bind_front(caption_by_program, command_->text()));
    } else {
      Captions captions;
      for (const LibraryImage* image : images) {
        if (image->damage.empty()) captions[image->caption_file] = plain_caption(*image);
      }
      const std::int64_t changed = studio_.library.set_captions("captioning", std::move(captions));
      studio_.notices.post({"captioning", Mood::good, "Captioned " + counted(changed, "image") + '.'});
    }
    accept();
  }

  Studio& studio_;
  const ImageListModel& images_;
  CaptionBar& bar_;
  std::unordered_set<std::string> selected_;
  std::vector<CaptionerChoice> choices_;
  QComboBox* reach_ = choice_field("Images to caption");
  QCheckBox* replaces_ = new QCheckBox;
  QLabel* reach_note_ = paragraph({}, "small");
  QRadioButton* by_model_ = new QRadioButton("With a model that looks at each image");
  QComboBox* model_ = choice_field("Captioner");
  QLineEdit* folder_ =
      text_field("Captioner's folder", "The folder of a SmolVLM, Qwen3-VL or WD tagger model");
  QWidget* folder_row_ = nullptr;
  QLabel* model_note_ = paragraph({}, "small");
  QPlainTextEdit* instruction_ = lines_field("Instruction");
  QRadioButton* by_words_ = new QRadioButton("From the trigger and a class word");
  QLineEdit* class_word_ = text_field("Class word", "dog, woman, painting…");
  QLabel* example_ = paragraph({}, "small");
  QRadioButton* by_program_ = new QRadioButton("With a captioning program");
  QLineEdit* command_ = text_field("Captioning command", "python3 ~/captioner/describe.py {}");
  QLabel* problem_ = paragraph({}, "warning");
  QPushButton* start_ = primary_button({}, {}, [this] { start(); });
  Background finder_;
};

}  // namespace

void open_caption_dialog(Studio& studio, const ImageListModel& images, const std::vector<int>& selected,
                         bool means_selection, CaptionBar& bar) {
  Q_EMIT studio.about_to_save();
  (new CaptionDialog(studio, images, selected, means_selection, bar))->open();
}

}  // namespace halftune
