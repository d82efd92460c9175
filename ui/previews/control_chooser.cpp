#include "ui/previews/control_chooser.h"

#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {

ControlChooser::ControlChooser() {
  edges_->setToolTip("For a photo. Leave it off for an image that is a control already.");
  setLayout(row({title_, {name_, 1}, edges_, forget_, browse_}));
  accept_drops(this, [this](const fs::path& image) { choose(image); });
  choose({});
}

void ControlChooser::start_over(bool of_references, bool edges) {
  of_references_ = of_references;
  const QString noun = of_references ? "reference" : "control";
  title_->setText(of_references ? "Reference" : "Control");
  for (const auto& [button, name] : {std::pair<QPushButton*, QString>{browse_, "Choose a " + noun + " image"},
                                     {forget_, "Use the preview's " + noun}}) {
    button->setAccessibleName(name);
    button->setToolTip(name);
  }
  edges_->setChecked(edges && !of_references);
  preview_.clear();
  choose({});
}

void ControlChooser::suggest(const fs::path& preview) {
  preview_ = preview;
  choose(chosen_);
}

void ControlChooser::ask_for_image() {
  choose_file(this, browse_->accessibleName(), image_filter,
              [this](const fs::path& image) { choose(image); });
}

void ControlChooser::choose(const fs::path& image) {
  chosen_ = image;
  name_->set_text(!chosen_.empty()   ? to_qt(chosen_.filename())
                  : preview_.empty() ? "none yet"
                                     : "that of the preview");
  edges_->setVisible(!chosen_.empty() && !of_references_);
  forget_->setVisible(!chosen_.empty());
}

TrialControl ControlChooser::control() const {
  if (chosen_.empty()) return {preview_};
  return {chosen_, edges_->isChecked() ? TrialControl::Kind::edges : TrialControl::Kind::as_it_is};
}

}  // namespace halftune
