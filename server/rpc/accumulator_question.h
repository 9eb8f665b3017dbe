// An accumulator's question is stored as a ReduceRequest without its arrays. So a new option is
// stored and compared with no change here, and a new Operand is known to be a part's own.

#ifndef SERVER_RPC_ACCUMULATOR_QUESTION_H_
#define SERVER_RPC_ACCUMULATOR_QUESTION_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "gpureduce/v1/reduce.pb.h"

namespace gpureduce::server {

// Checks a question, and gives the one form of all the ways to write it.
absl::StatusOr<v1::ReduceRequest> CanonicalQuestion(v1::ReduceRequest question);

// It keeps any field that a newer server has stored.
absl::StatusOr<v1::ReduceRequest> ParseStoredQuestion(std::string_view stored);

// AlreadyExists unless two canonical questions are the same.
absl::Status CheckSameQuestion(std::string_view name, const v1::ReduceRequest& stored,
                               const v1::ReduceRequest& asked);

// Refuses a state that InspectState shows to be of another question. Merging then compares it in
// full with the `earlier` parts, or with itself if it is the first.
absl::Status CheckAnswersQuestion(std::string_view stored, std::string_view state,
                                  std::string_view earlier);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_ACCUMULATOR_QUESTION_H_
