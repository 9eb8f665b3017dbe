#include "server/datasets/fetching.h"

#include <algorithm>

#include "kernels/api/status.h"
#include "kernels/plan/invalid.h"
#include "server/datasets/uncached_slice.h"

namespace gpureduce::server {
namespace {

constexpr int64_t kFetchBytes = 3 << 20;

absl::Status CheckFirst(int64_t first, int64_t count) {
  if (first >= 0 && first <= count) return absl::OkStatus();
  return Invalid("first is ", first, ", but the slice has ", count, " values");
}

}  // namespace

absl::StatusOr<std::string> FetchValues(const Dataset& slice, int64_t first,
                                        const EngineMemory& memory) {
  const Placement& placement = slice.placement;
  GPUREDUCE_RETURN_IF_ERROR(CheckFirst(first, placement.count()));
  const int size = SizeOf(slice.dtype);
  const int64_t end = std::min(placement.count(), first + kFetchBytes / size);
  const Extents shape(placement.shape.begin(), placement.shape.end());
  std::string values((end - first) * size, '\0');
  stores::Buffer window;
  for (int64_t at = first; at < end;) {
    const Region region = RegionAt(shape, at, end);
    std::byte* to = reinterpret_cast<std::byte*>(values.data()) + (at - first) * size;
    at += region.Values();
    if (slice.chunks) {
      GPUREDUCE_RETURN_IF_ERROR(slice.chunks->Read(region, to));
      continue;
    }
    GPUREDUCE_RETURN_IF_ERROR(
        memory.Gather({slice.memory.get() + placement.offset * size,
                       {placement.strides.begin(), placement.strides.end()},
                       size},
                      stores::Selection::All(shape).Part(region.origin, region.shape),
                      {to, ContiguousStrides(region.shape), size}, window));
  }
  return values;
}

absl::StatusOr<std::vector<std::string>> FetchTexts(const NamedVariable& source, const Pick& pick,
                                                    int64_t first) {
  const stores::Selection& selection = pick.selection;
  GPUREDUCE_RETURN_IF_ERROR(CheckFirst(first, selection.count()));
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> all, source.variable.ReadTexts());
  const Extents from = ContiguousStrides(source.variable.facts().shape);
  const Extents steps = ContiguousStrides(selection.shape());
  std::vector<std::string> texts;
  int64_t bytes = 0;
  for (int64_t at = first; at < selection.count(); ++at) {
    int64_t index = 0;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      index += selection.axes[axis][at / steps[axis] % selection.axes[axis].count] * from[axis];
    }
    // With its tag and its length.
    bytes += std::ssize(all[index]) + 5;
    if (bytes > kFetchBytes && texts.empty())
      return Invalid("one of its strings has over ", kFetchBytes, " bytes");
    if (bytes > kFetchBytes) break;
    texts.push_back(all[index]);
  }
  return texts;
}

}  // namespace gpureduce::server
