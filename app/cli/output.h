#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The bytes of stdout and stderr. Writing never throws, and a failure decides the exit status.
namespace halftune {

enum class Stream : std::uint8_t { out, errors };

void write_to(Stream stream, std::string bytes);

// From here on, threads of their own do the writing, so that a reader who does not read holds up nothing.
void write_in_background();

// What is printed from here on only accompanies the work, so a reader who leaves is no failure.
void let_reader_leave();

bool stdout_has_failed();

// The process was told to end, and no longer waits for a reader who has stalled. Safe in a signal handler.
void stop_waiting_for_readers();

// Waits for what is left, and returns the status to exit with: a failure if stdout was lost.
int finish_output(int status);

// Ends the process, after a moment for its last words.
[[noreturn]] void quit_now(int status);

using Table = std::vector<std::vector<std::string>>;

// One line for each row, with the columns aligned.
void print_table(const Table& table, const std::string& indent = "");

// "120/2000", or "-" while the total is not known.
std::string steps_text(std::int64_t step, std::int64_t steps);

}  // namespace halftune
