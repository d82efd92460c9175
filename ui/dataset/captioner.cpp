#include "ui/dataset/captioner.h"

#include <QDir>
#include <QProcess>
#include <QStringList>

#include "base/error.h"
#include "data/captions.h"
#include "ui/common/text.h"

namespace halftune {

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

}  // namespace halftune
