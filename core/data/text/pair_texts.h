#pragma once

#include "data/text/pair_records.h"

// From a preference pair's record to its two texts, and which of their tokens are scored.
namespace halftune {

// Whether the replies of a pair of texts go on with its prompt, where they might answer it in a chat.
bool continues_prompt(const PairRecord& pair, const std::optional<ChatFormat>& format);

// The prompt and the reply as they are, and the end-of-text token. Throws InputError if the record has more.
ChatPassage plain_passage(const TextRecord& side, const Tokenizer& tokenizer);

// Leaves only the replies to train from where the two part. Returns false if they never do. Throws InputError
// unless they part at a reply.
bool keep_differing_replies(Conversation& chosen, Conversation& rejected);

// As TRL scores a pair: both from the same token on, and each to the end of its text.
void align_scored_tokens(TextExample& chosen, TextExample& rejected);

}  // namespace halftune
