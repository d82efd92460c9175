#include "run/run_folder.h"

namespace halftune {

RunFolder::RunFolder(OutputFolder output, FolderLock* lock, Channel& channel)
    : files_(std::move(output)), lock_(lock), channel_(channel) {
  if (lock_ != nullptr) files_.folder = lock_->anchor();
}

fs::path RunFolder::shown(const fs::path& file) {
  follow();
  return in_plain_paths(file.string());
}

fs::path RunFolder::write(const fs::path& file, const std::function<void(const fs::path&)>& writer) {
  follow();
  while (problem_.empty()) {
    try {
      writer(file);
      return shown(file);
    } catch (const DiskFull& error) {
      if (!follow()) throw DiskFull(in_plain_paths(error.what()));
    } catch (const RunError& error) {
      if (!follow()) throw RunError(in_plain_paths(error.what()));
    } catch (const InputError& error) {
      if (!follow()) throw InputError(in_plain_paths(error.what()));
    }
  }
  throw RunError(problem_);
}

bool RunFolder::was_deleted() {
  follow();
  return deleted_;
}

bool RunFolder::follow() {
  if (lock_ == nullptr) return false;
  problem_.clear();
  try {
    const FolderLock::Change change = lock_->follow();
    if (change == FolderLock::Change::none) return false;
    if (change == FolderLock::Change::moved) {
      channel_.warn(concat("The output folder has been moved to ", lock_->place().string(),
                           ". The run goes on writing there."));
      return true;
    }
    channel_.warn(concat(lock_->place().string(), ": has been deleted, with all that the run had saved. ",
                         "It is made again, and the run goes on."));
  } catch (const InputError& error) {
    problem_ = error.what();
  }
  deleted_ = true;
  return true;
}

std::string RunFolder::in_plain_paths(const std::string& text) const {
  if (lock_ == nullptr) return text;
  return replace_all(text, (files_.folder / "").string(), (lock_->place() / "").string());
}

}  // namespace halftune
