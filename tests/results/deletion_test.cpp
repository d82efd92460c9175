#include "results/deletion.h"

#include <set>

#include "base/folder_lock.h"
#include "formats/safetensors.h"
#include "history/queue.h"
#include "tests/history/history_fixture.h"

namespace halftune {
namespace {

class Deletion : public HistoryFixture {
 protected:
  static void write_labelled(const fs::path& path, const Metadata& metadata) {
    write_safetensors(path, {.metadata = metadata});
  }

  // Saves steps 2 and 4, and returns the run's id.
  std::int64_t train(const std::string& name, bool completes = true,
                     const std::string& run_id = "one") const {
    const TrainRequest request = fresh({"output.name=" + name});
    const OutputFolder output = output_folder(request.project.settings, medium);
    StartedEvent started = started_after(0);
    started.run_id = run_id;
    std::vector<Event> events{started};
    for (const std::int64_t step : {2, 4}) {
      const Metadata label{{"modelspec.title", name}, {"halftune.step", concat(step)}};
      const auto place = [&](const fs::path& path) {
        return medium == Medium::text ? path / "adapter_model.safetensors" : path;
      };
      const fs::path exported = output.step_export(step);
      write_labelled(place(exported), label);
      if (medium == Medium::text) write_atomically(exported / "adapter_config.json", "{}");
      if (completes && step == 4 && medium == Medium::images) write_labelled(output.final_export(), label);
      write_labelled(output.checkpoint(step),
                     {{"halftune.checkpoint", R"({"run":{"id":")" + run_id + "\"}}"}});
      write_atomically(output.preview(step, 0), "a preview");
      events.insert(events.end(), {step_of(step), CheckpointEvent{step, output.checkpoint(step), exported}});
    }
    events.emplace_back(completes ? completed_at(4) : stopped_at(4));
    record(request, events);
    return History(file).runs().front().id;
  }

  std::set<std::string> files_left() const {
    std::set<std::string> names;
    for (const auto& entry : fs::recursive_directory_iterator(folder / "output")) {
      if (!entry.is_directory()) names.insert(entry.path().lexically_relative(folder / "output"));
    }
    return names;
  }

  void delete_whole(std::int64_t id) const { delete_runs({id}, Deleting::with_files, file); }
};

TEST_F(Deletion, TakesARunsOwnFilesAndNoOthers) {
  // Its result has the name that a step of the other would have.
  train("dog-2", true, "other");
  folder.write("output/notes.txt", "mine");
  folder.write("output/previews/dog-favourite.png", "mine");
  std::set<std::string> others = files_left();
  const std::int64_t id = train("dog");
  for (const char* copy : {"dog-best.safetensors", "dog-3.safetensors"}) {
    fs::copy_file(folder / "output/dog.safetensors", folder / "output" / copy);
    others.insert(copy);
  }
  EXPECT_EQ(run_files(History(file), History(file).run(id)).all().files.size(), 7);
  delete_whole(id);
  EXPECT_EQ(files_left(), others);
  EXPECT_EQ(History(file).runs().size(), 1);
}

TEST_F(Deletion, LeavesWhatWasPutIntoAnExportsFolder) {
  medium = Medium::text;
  const std::int64_t id = train("dog", false);
  folder.write("output/dog-2/README.md", "mine");
  delete_whole(id);
  EXPECT_THAT(files_left(), testing::ElementsAre("dog-2/README.md"));
  EXPECT_FALSE(fs::exists(folder / "output/dog-4"));
}

TEST_F(Deletion, AnEarlierRunOfTheSameNameOwnsNothing) {
  const std::int64_t earlier = train("dog");
  fs::remove_all(folder / "output");
  const std::int64_t later = train("dog", true, "two");
  const std::set<std::string> all = files_left();
  const auto owned = [&] { return run_files(History(file), History(file).run(earlier)).all().files.size(); };
  EXPECT_EQ(owned(), 0);
  delete_runs({later}, Deleting::record_only, file);
  EXPECT_EQ(owned(), 0);
  delete_whole(earlier);
  EXPECT_EQ(files_left(), all);
}

TEST_F(Deletion, NothingGoesThatALiveRunOrAWaitingJobNeeds) {
  const std::int64_t id = train("dog", false);
  const std::set<std::string> all = files_left();
  {
    const FolderLock resuming(folder / "output");
    EXPECT_THAT([&] { delete_whole(id); }, refuses_with("a run is using this folder"));
  }
  const QueuedJob job =
      Queue(file)
          .add(project, {"adapter.init_from=" + (folder / "output/dog-2.safetensors").string()})
          .front();
  EXPECT_THAT([&] { delete_whole(id); }, refuses_with("is an input of dog-v2"));
  EXPECT_THAT([&] { delete_steps(id, {2}, file); }, refuses_with("is an input of dog-v2"));
  Queue(file).remove(job.id);
  EXPECT_THAT([&] { delete_steps(id, {2, 4}, file); }, refuses_with("from which dog resumes"));

  const FolderLock training(folder / "output");
  Recorder live(fresh({"output.name=cat"}), medium, file);
  live.record(started_after(0));
  ASSERT_TRUE(eventually([&] { return History(file).runs().size() == 2; }));
  const std::int64_t live_id = History(file).runs().front().id;
  EXPECT_THAT([&] { delete_runs({id, live_id}, Deleting::with_files, file); },
              refuses_with("cat is training"));
  EXPECT_EQ(files_left(), all);

  delete_steps(id, {2}, file);
  EXPECT_THAT(files_left(),
              testing::UnorderedElementsAre("checkpoints/dog-000004.checkpoint", "dog-4.safetensors",
                                            "previews/dog-000002-1.png", "previews/dog-000004-1.png"));
  EXPECT_TRUE(History(file).resume_request(id).resume);
}

}  // namespace
}  // namespace halftune
