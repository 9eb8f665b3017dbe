// The frame reader, against Protobuf's own parser.

#include "server/rpc/decode.h"

#include <random>
#include <string>

#include "gtest/gtest.h"
#include "kernels/api/status.h"

namespace gpureduce::server {
namespace {

// In pieces just long enough that a cord does not copy them together.
absl::Cord Fragmented(std::string_view bytes, std::mt19937& random) {
  absl::Cord cord;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, 512 + random() % 64);
    cord.Append(absl::MakeCordFromExternal(piece, [] {}));
    bytes.remove_prefix(piece.size());
  }
  return cord;
}

// Makes a frame of any kind, so that one which is new to the protocol is covered.
void Fill(v1::Frame& frame, int kind, const std::string& bytes) {
  if (kind == v1::Frame::kHeader) {
    frame.mutable_header()->mutable_request()->mutable_array()->set_data(bytes);
  } else if (kind == v1::Frame::kEnd) {
    frame.mutable_end();
  } else {
    v1::Frame::GetReflection()->SetString(&frame, v1::Frame::descriptor()->FindFieldByNumber(kind),
                                          bytes);
  }
}

// Rebuilds the message from what the reader finds.
absl::StatusOr<std::string> Reread(absl::Cord message) {
  v1::ReduceStreamRequest request;
  for (FrameReader reader(std::move(message)); reader.remaining() > 0;) {
    GPUREDUCE_ASSIGN_OR_RETURN(const v1::Frame::KindCase kind, reader.Next());
    GPUREDUCE_RETURN_IF_ERROR(reader.all_known());
    std::string payload(reader.payload().size(), '\0');
    reader.payload().Read(payload.data(), payload.size());
    v1::Frame& frame = *request.add_frames();
    Fill(frame, kind, payload);
    if (kind == v1::Frame::kHeader) *frame.mutable_header() = reader.header();
  }
  return request.SerializeAsString();
}

std::string RandomMessage(std::mt19937& random) {
  v1::ReduceStreamRequest request;
  for (int i = 0; i < 60; ++i) {
    std::string bytes(random() % (1 << random() % 11), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    v1::Frame& frame = *request.add_frames();
    Fill(frame, 1 + random() % v1::Frame::descriptor()->oneof_decl(0)->field_count(), bytes);
  }
  return request.SerializeAsString();
}

TEST(FrameReaderTest, ReadsEveryFrameWhereverTheFragmentsEnd) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const std::string message = RandomMessage(random);
    const absl::Cord cord = Fragmented(message, random);
    ASSERT_TRUE(message.size() < 2048 || !cord.TryFlat());
    ASSERT_TRUE(Reread(cord).value_or("") == message) << "round " << round;
  }
}

TEST(FrameReaderTest, ReadsADamagedMessageAsProtobufDoesOrRefusesIt) {
  std::mt19937 random(2);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string message = RandomMessage(random);
    for (int i = 0; i < 8; ++i) message[random() % message.size()] = static_cast<char>(random());
    if (round % 4 == 0) message.resize(random() % message.size());
    const absl::StatusOr<std::string> reread = Reread(Fragmented(message, random));
    if (!reread.ok()) {
      ASSERT_TRUE(absl::IsInvalidArgument(reread.status()));
      ++refused;
      continue;
    }
    v1::ReduceStreamRequest parsed;
    ASSERT_TRUE(parsed.ParseFromString(message)) << "round " << round;
    ASSERT_TRUE(*reread == parsed.SerializeAsString()) << "round " << round;
  }
  EXPECT_GT(refused, 300);
  EXPECT_LT(refused, 2700);
}

TEST(FrameReaderTest, TheLastOfTwoKindsInAFrameWins) {
  using std::string_literals::operator""s;
  const std::string two_chunks = "\x0A\x06\x12\x01x\x12\x01y"s;
  EXPECT_EQ(*Reread(absl::Cord(two_chunks)), "\x0A\x03\x12\x01y"s);
}

}  // namespace
}  // namespace gpureduce::server
