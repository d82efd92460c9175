#include "ui/dataset/caption_program.h"

#include <QDir>
#include <QProcess>
#include <QStringList>

#include "data/images/captions.h"
#include "data/images/image_facts.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

fs::file_time_type written_at(const fs::path& file) {
  std::error_code absent;
  return fs::last_write_time(file, absent);
}

std::string run_captioning_program(const QString& command, const fs::path& image,
                                   const std::stop_token& stop) {
  QStringList arguments = QProcess::splitCommand(command.contains("{}") ? command : command + " {}");
  for (QString& word : arguments) {
    if (word.startsWith("~/")) word.replace(0, 1, QDir::homePath());
  }
  const std::array files = {fs::path(image).replace_extension(".txt"),
                            fs::path(image).replace_extension(".caption")};
  const std::array before = {written_at(files[0]), written_at(files[1])};
  const QString program = arguments.takeFirst();
  QProcess process;
  process.setStandardInputFile(QProcess::nullDevice());
  process.start(program, arguments.replaceInStrings("{}", to_qt(image)));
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
    throw InputError(program.toStdString(), " failed on ", image.filename().string(), ". ",
                     last_line.left(300).toStdString());
  }
  // A program that writes the file prints only chatter.
  std::string caption;
  for (std::size_t index = 0; index < files.size() && caption.empty(); ++index) {
    if (written_at(files.at(index)) != before.at(index) && fs::exists(files.at(index)))
      caption = read_caption(files.at(index));
  }
  if (caption.empty()) caption = caption_from(process.readAllStandardOutput().toStdString());
  if (caption.empty())
    throw InputError(program.toStdString(), " printed no caption for ", image.filename().string(), ".");
  return caption;
}

}  // namespace

void caption_by_program(const QString& command, const std::vector<ImageToCaption>& images, Channel& channel,
                        const TakeCaption& take) {
  for (std::size_t index = 0; index < images.size(); ++index) {
    channel.report(ProgressEvent{"captioning", static_cast<std::int64_t>(index), std::ssize(images)});
    try {
      image_facts(images[index].path);
    } catch (const InputError& damage) {
      take({.index = index, .problem = damage.what()});
      continue;
    }
    take({.index = index,
          .caption = run_captioning_program(command, images[index].path, channel.stop_token())});
  }
}

}  // namespace halftune
