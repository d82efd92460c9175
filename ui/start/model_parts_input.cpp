#include "ui/start/model_parts_input.h"

#include "base/hub_id.h"
#include "families/flow/files/survey.h"
#include "run/new_project.h"
#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {

ModelPartsInput::ModelPartsInput(std::function<void(const ModelSettings&)> changed)
    : changed_(std::move(changed)),
      variant_part_(holder(column({label("Base or distilled", "muted"), variant_}, 6))) {
  variant_->setPlaceholderText("Choose…");
  variant_->addItems({"Base", "Distilled (Turbo)"});  // in the order of Variant
  variant_->setToolTip(
      plain_tooltip("The file cannot tell, but the page that it came from does. A distilled model makes an "
                    "image in few steps, "
                    "with a CFG scale of 1."));
  connect(variant_, &QComboBox::activated, this, [this](int variant) {
    const auto chosen = static_cast<Variant>(variant);
    if (std::exchange(model_.variant, chosen) != chosen) model_.training_adapter.clear();
    changed_(model_);
  });
  make_field(text_encoder_, "Text encoder", &ModelSettings::text_encoder);
  make_field(vae_, "VAE", &ModelSettings::vae);
  make_field(training_adapter_, "Training adapter", &ModelSettings::training_adapter);
  setLayout(row({{variant_part_, 1}, {text_encoder_.whole, 1}, {vae_.whole, 1}, {training_adapter_.whole, 1}},
                large_gap));
  setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Maximum);
}

void ModelPartsInput::make_field(FileField& field, const QString& title, fs::path ModelSettings::* key) {
  const QString noun = title == "VAE" ? title : title.toLower();
  const PathChosen take = [this, &field](const fs::path& path) { choose(field, model_path(path)); };
  field.key = key;
  field.name = new ElidedLabel("", Qt::ElideMiddle);
  field.download =
      icon_button("Download the " + noun, "download", [this, &field] { choose(field, field.usual); });
  QPushButton* browse = icon_button("Choose the " + noun, "folder2-open", [this, noun, take] {
    choose_file(this, "Choose the " + noun, model_filter, take);
  });
  field.whole =
      holder(column({label(title, "muted"), row({browse, field.download, {field.name, 1}}, small_gap)}, 6));
  accept_drops(field.whole, take);
}

void ModelPartsInput::choose(const FileField& field, const fs::path& path) {
  model_.*field.key = path;
  changed_(model_);
}

void ModelPartsInput::drop_downloads() {
  for (const FileField* field : {&text_encoder_, &vae_}) {
    if (!field->download->isHidden() && model_.*field->key == field->usual) (model_.*field->key).clear();
  }
}

void ModelPartsInput::show_model(const ModelSettings& model, const ModelSummary& summary) {
  model_ = model;
  problems_.clear();
  setVisible(!summary.parts.empty());
  if (summary.parts.empty()) return;
  show_variant(summary);
  show_companion(text_encoder_, summary, "text_encoder");
  show_companion(vae_, summary, "vae");
  show_training_adapter(summary);
}

void ModelPartsInput::show_variant(const ModelSummary& summary) {
  variant_part_->setVisible(model_.variant || !summary.variant);
  variant_->setCurrentIndex(model_.variant ? static_cast<int>(*model_.variant) : -1);
  if (summary.variant) return;
  const std::optional<Variant> hint = variant_hint(model_.path);
  problems_ << to_qt(
      concat("Choose whether this is the base model or the distilled one, since the file cannot tell.",
             hint ? concat(" Its name suggests ", name_of(*hint), ".") : ""));
}

void ModelPartsInput::show_companion(FileField& field, const ModelSummary& summary, const std::string& name) {
  const ModelPart& part = *std::ranges::find(summary.parts, name, &ModelPart::name);
  const flow::Companion& usual = flow::usual_companion(family_named(summary.family), name);
  const bool found = part.problem.empty();
  field.usual = usual.hub_id;
  field.download->setVisible(!found);
  field.name->set_text(!found                      ? "Missing"
                       : part.path.has_extension() ? to_qt(part.path.stem())
                                                   : "In its folder");
  set_look(field.name, found ? "" : "error");
  if (found) return;
  // A refusal that blames the transformer's own file says only that the companion was not found.
  const bool is_absent = part.problem.starts_with(summary.parts.front().path.string());
  problems_ << to_qt(!is_absent ? part.problem
                                : concat("It needs ", usual.title, ". Choose your ",
                                         field.usual.filename().string(), ", or download it from ",
                                         parse_hub_id(usual.hub_id).value().repository, "."));
}

void ModelPartsInput::show_training_adapter(const ModelSummary& summary) {
  const FamilySpec& family = family_named(summary.family);
  const bool wanted = summary.variant && wants_training_adapter(family, *summary.variant);
  const fs::path& named = model_.training_adapter;
  training_adapter_.whole->setVisible(wanted || !named.empty());
  training_adapter_.download->hide();
  const bool lacking = named.empty() && family.training_adapter.empty();
  training_adapter_.name->set_text(lacking         ? "None is known"
                                   : named.empty() ? "Will be downloaded"
                                                   : to_qt(named.stem()));
  if (!wanted || !lacking) return;
  problems_ << to_qt(concat("Training harms a distilled ", summary.title, ". Choose the base model",
                            family.base_model.empty() ? "" : ", " + family.base_model,
                            ", whose LoRAs work on this one too."));
}

}  // namespace halftune
