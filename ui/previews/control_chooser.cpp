#include "ui/previews/control_chooser.h"

#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {

ControlChooser::ControlChooser() {
  edges_->setToolTip("For a photo. Leave it off for an image that is a control already.");
  setLayout(row({label("Control", "muted"),
                 {name_, 1},
                 edges_,
                 forget_,
                 icon_button("Choose a control image", "folder2-open", [this] { ask_for_image(); })}));
  accept_drops(this, [this](const fs::path& image) { choose(image); });
  choose({});
}

void ControlChooser::start_over(bool edges) {
  edges_->setChecked(edges);
  preview_.clear();
  choose({});
}

void ControlChooser::suggest(const fs::path& preview) {
  preview_ = preview;
  choose(chosen_);
}

void ControlChooser::ask_for_image() {
  choose_file(this, "Choose a control image", image_filter, [this](const fs::path& image) { choose(image); });
}

void ControlChooser::choose(const fs::path& image) {
  chosen_ = image;
  name_->set_text(!chosen_.empty()   ? to_qt(chosen_.filename())
                  : preview_.empty() ? "none yet"
                                     : "that of the preview");
  edges_->setVisible(!chosen_.empty());
  forget_->setVisible(!chosen_.empty());
}

TrialControl ControlChooser::control() const {
  if (chosen_.empty()) return {preview_};
  return {chosen_, edges_->isChecked() ? TrialControl::Kind::edges : TrialControl::Kind::as_it_is};
}

}  // namespace halftune
