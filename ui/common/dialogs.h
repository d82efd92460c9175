#pragma once

#include <QString>
#include <QWidget>
#include <functional>

#include "base/files.h"

// Each returns at once, so that no code runs inside a nested event loop. Cancelling calls nothing.
namespace halftune {

struct Choice {
  QString text;
  std::function<void()> act;  // may be empty
};

// The first choice is the default, and Escape takes the one that does nothing.
void ask(QWidget* parent, const QString& question, const QString& detail, const std::vector<Choice>& choices);

using PathChosen = std::function<void(const fs::path&)>;

void choose_file(QWidget* parent, const QString& title, const QString& filter, const PathChosen& chosen);
void choose_folder(QWidget* parent, const QString& title, const PathChosen& chosen);
// No dialog takes both, so a menu on the button asks first.
void choose_file_or_folder(QWidget* button, const QString& title, const QString& filter,
                           const PathChosen& chosen);

// The answer ends in the extension. With none, it names a new folder.
void choose_new_file(QWidget* parent, const QString& title, const fs::path& suggestion,
                     const std::string& extension, const PathChosen& chosen);

// In the desktop's file manager or editor.
void open_outside(const fs::path& path);

inline constexpr const char* project_filter = "Halftune projects (*.toml)";
inline constexpr const char* model_filter =
    "Models (*.safetensors *.gguf *.sft *.ckpt *.bin *.pt *.pth *model_index.json);;All files (*)";
inline constexpr const char* image_filter =
    "Images (*.png *.jpg *.jpeg *.webp *.bmp *.tif *.tiff *.avif *.heic *.jxl);;All files (*)";
inline constexpr const char* text_filter =
    "Text and records (*.txt *.text *.md *.markdown *.rst *.jsonl *.ndjson *.json *.csv *.tsv);;All files "
    "(*)";

// A diffusers, transformers or PEFT folder may be chosen by its index or configuration.
fs::path model_path(const fs::path& chosen);

// Lets files and folders be dropped on the widget. Its "dropping" property is true while some hover over it.
void accept_drops(QWidget* widget, std::function<void(const fs::path&)> take);

}  // namespace halftune
