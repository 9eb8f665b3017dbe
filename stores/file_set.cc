#include "stores/file_set.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "stores/common_form.h"
#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

template <typename T>
absl::StatusOr<T> InFile(const std::string& path, absl::StatusOr<T> result) {
  GPUREDUCE_RETURN_IF_ERROR(Within(result.status(), "the file ", Quoted(path)));
  return result;
}

std::string ShownForm(const Facts& facts) {
  return absl::StrCat(facts.text ? "text" : "numbers", " of shape [",
                      absl::StrJoin(facts.ShapeForUsers(), ", "), "]",
                      facts.dims.empty() ? "" : " along " + formats::QuotedList(facts.dims));
}

absl::Status CannotJoin(const std::string& file, const Facts& facts, const std::string& first_file,
                        const Facts& first) {
  return Unreadable("the file ", Quoted(file), " has ", ShownForm(facts),
                    ", which cannot be joined to ", ShownForm(first), " in ", Quoted(first_file));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FileSet::Variables(const std::string& group,
                                                            bool deep) const {
  std::vector<std::string> all;
  std::set<std::string> seen;
  for (const File& file : files_) {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                               InFile(file.path, file.container->Variables(group, deep)));
    for (const std::string& name : names) {
      if (seen.insert(name).second) all.push_back(name);
    }
  }
  return all;
}

absl::StatusOr<Attributes> FileSet::GroupAttributes(const std::string& group) {
  GPUREDUCE_ASSIGN_OR_RETURN(const size_t first, FirstFile(group));
  return InFile(files_[first].path, files_[first].container->GroupAttributes(group));
}

absl::StatusOr<std::string> FileSet::OnlyVariable() const {
  GPUREDUCE_ASSIGN_OR_RETURN(
      const std::vector<std::string> names,
      InFile(files_[0].path, files_[0].container->Variables("", /*deep=*/true)));
  if (names.size() == 1) return names[0];
  if (names.empty()) return Unreadable("the file ", Quoted(files_[0].path), " has no variables");
  std::vector<std::string> data;
  for (size_t i = 0; i < names.size() && data.size() < 2; ++i) {
    const absl::StatusOr<StoredPointer> stored = files_[0].container->Open(names[i]);
    const bool coordinate =
        stored.ok() && *stored && (*stored)->facts.dims == std::vector{LastPartOf(names[i])};
    if (!coordinate) data.push_back(names[i]);
  }
  if (data.size() == 1) return data[0];
  return Unreadable("the file ", Quoted(files_[0].path),
                    ": name one of its variables, as PATH:VARIABLE: ", formats::QuotedList(names));
}

absl::StatusOr<std::optional<Variable::Part>> FileSet::OpenPart(size_t file,
                                                                const std::string& name) const {
  const auto open = [&]() -> absl::StatusOr<std::optional<Variable::Part>> {
    GPUREDUCE_ASSIGN_OR_RETURN(StoredPointer stored, files_[file].container->Open(name));
    if (!stored) return std::nullopt;
    GPUREDUCE_ASSIGN_OR_RETURN(
        Attributes units, files_[file].units.Find(*files_[file].container, name, stored->facts));
    GPUREDUCE_ASSIGN_OR_RETURN(Recoding unpacking, UnpackingOf(*stored, units));
    return Variable::Part{
        std::move(stored), {std::move(unpacking)}, files_[file].path, std::move(units)};
  };
  auto part = open();
  GPUREDUCE_RETURN_IF_ERROR(Within(part.status(),
                                   name.empty() ? "" : "the variable " + Quoted(name) + " of ",
                                   "the file ", Quoted(files_[file].path)));
  return part;
}

absl::StatusOr<Variable::Part> FileSet::RequirePart(size_t file, const std::string& name) const {
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<Variable::Part> part, OpenPart(file, name));
  if (part) return *std::move(part);
  GPUREDUCE_ASSIGN_OR_RETURN(
      const auto names, InFile(files_[file].path, files_[file].container->Variables("", true)));
  return absl::NotFoundError(
      absl::StrCat("the file ", Quoted(files_[file].path), " has no variable ", Quoted(name),
                   names == std::vector<std::string>{""} ? ": it is a single array"
                   : names.empty() ? ""
                                   : "; it has " + formats::QuotedList(names)));
}

absl::StatusOr<Coordinate> FileSet::ReadCoordinate(size_t file, std::string group,
                                                   const std::string& dim, bool auxiliary) const {
  std::optional<Variable::Part> part;
  // A dimension may belong to an enclosing group.
  for (bool last = false; !part && !last; group = FolderOf(group)) {
    GPUREDUCE_ASSIGN_OR_RETURN(part, OpenPart(file, JoinPath(group, dim)));
    last = group.empty();
  }
  if (!part || (!auxiliary && part->stored->facts.dims != std::vector{dim}))
    return Coordinate{.file = files_[file].path};
  return Coordinate::Read(tree_, *part, dim, *threads_);
}

absl::StatusOr<const Coordinates*> FileSet::CoordinatesOf(const std::string& group,
                                                          const std::string& dim, bool auxiliary) {
  const std::pair key(JoinPath(group, dim), auxiliary);
  if (!coordinates_.contains(key)) {
    Coordinates all(files_.size());
    GPUREDUCE_RETURN_IF_ERROR(threads_->Run(
        {std::ssize(files_), [&](int64_t file) -> absl::Status {
           GPUREDUCE_ASSIGN_OR_RETURN(all[file], ReadCoordinate(file, group, dim, auxiliary));
           return absl::OkStatus();
         }}));
    coordinates_[key] = std::move(all);
  }
  return &coordinates_[key];
}

absl::StatusOr<const FileSet::Dimensions*> FileSet::DimensionsOf(const std::string& group) {
  if (dimensions_.contains(group)) return &dimensions_[group];
  GPUREDUCE_ASSIGN_OR_RETURN(const NamedVariables variables,
                             InFile(files_[0].path, OpenVariables(*files_[0].container, group)));
  std::vector<std::vector<std::string>> all;
  Dimensions dimensions;
  for (const auto& [name, stored] : variables) {
    const Facts& facts = stored->facts;
    if (facts.dims.empty()) continue;
    all.push_back(facts.dims);
    dimensions.variables[facts.dims[0]].push_back(name);
    dimensions.unlimited.insert(facts.unlimited.begin(), facts.unlimited.end());
  }
  std::ranges::stable_sort(all, std::greater(), &std::vector<std::string>::size);
  std::vector<std::string> candidates;
  std::set<std::string> followers;
  for (const std::vector<std::string>& dims : all) {
    candidates.push_back(dims[0]);
    followers.insert(dims.begin() + 1, dims.end());
  }
  candidates.insert(candidates.end(), followers.begin(), followers.end());
  if (!candidates.empty()) dimensions.main = candidates[0];
  // The best evidence decides, and then the highest rank.
  enum Evidence { kSameCoordinate, kNone, kUnlimited, kOtherCoordinates };
  Evidence best = kSameCoordinate;
  for (size_t i = 0; i < candidates.size() && best != kOtherCoordinates; ++i) {
    const std::string& dim = candidates[i];
    GPUREDUCE_ASSIGN_OR_RETURN(const Coordinates* coordinates, CoordinatesOf(group, dim));
    Evidence evidence = dimensions.unlimited.contains(dim) ? kUnlimited : kNone;
    // Files seldom follow each other along a later dimension, so that takes a sign in every file.
    if (evidence == kNone && followers.contains(dim) &&
        !std::ranges::all_of(*coordinates, &Coordinate::exists)) {
      continue;
    }
    if (!AreSame(*coordinates)) {
      evidence = kOtherCoordinates;
    } else if (coordinates->front().exists) {
      evidence = kSameCoordinate;
    }
    if (evidence > best) dimensions.main = dim;
    best = std::max(best, evidence);
  }
  dimensions.guessed = best != kOtherCoordinates;
  for (const std::vector<std::string>& dims : all) {
    if (std::ranges::count(dims, dimensions.main) > 0)
      dimensions.beside.insert(dims.begin(), dims.end());
  }
  return &(dimensions_[group] = std::move(dimensions));
}

absl::StatusOr<bool> FileSet::IsJoined(const std::string& group, const Facts& facts) {
  if (facts.scalar || facts.dims.empty()) return !facts.scalar;
  GPUREDUCE_ASSIGN_OR_RETURN(const Dimensions* dimensions, DimensionsOf(group));
  const std::string& dim = facts.dims[0];
  if (dim == dimensions->main) return true;
  if (std::ranges::count(facts.dims, dimensions->main) > 0) {
    return Unreadable("the files follow each other along ", Quoted(dimensions->main),
                      ", and only a variable whose first dimension is that can be joined");
  }
  if (dimensions->beside.contains(dim)) return false;
  GPUREDUCE_ASSIGN_OR_RETURN(const Coordinates* coordinates, CoordinatesOf(group, dim));
  if (coordinates->front().exists) return !AreSame(*coordinates);
  if (dimensions->unlimited.contains(dim) || !dimensions->variables.contains(dim)) return true;
  // Some variables of a ragged array may be alike by chance, but not all of them.
  for (const std::string& name : dimensions->variables.at(dim)) {
    GPUREDUCE_ASSIGN_OR_RETURN(const bool repeated, IsRepeated(name));
    if (!repeated) return true;
  }
  return false;
}

absl::StatusOr<bool> FileSet::IsRepeated(const std::string& name) {
  if (repeated_.contains(name)) return repeated_[name];
  const auto compare = [&]() -> absl::StatusOr<bool> {
    GPUREDUCE_ASSIGN_OR_RETURN(const Variable::Part first, RequirePart(0, name));
    const Shape& shape = first.stored->facts.shape;
    if (Product(shape) > kMaxCoordinateValues) return false;
    std::optional<Coordinate> values;
    for (size_t file = 1; file < files_.size(); ++file) {
      GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<Variable::Part> part, OpenPart(file, name));
      if (!part) continue;
      if (part->stored->facts.shape != shape) return false;
      if (!values) {
        GPUREDUCE_ASSIGN_OR_RETURN(values, Coordinate::Read(tree_, first, name, *threads_));
      }
      GPUREDUCE_ASSIGN_OR_RETURN(const Coordinate own,
                                 Coordinate::Read(tree_, *part, name, *threads_));
      if (own != values) return false;
    }
    return true;
  };
  GPUREDUCE_ASSIGN_OR_RETURN(const bool repeated, compare());
  return repeated_[name] = repeated;
}

absl::StatusOr<std::vector<size_t>> FileSet::OrderAlong(const std::string& group,
                                                        const std::string& dim) {
  if (dim.empty()) return AsGiven(files_.size());
  GPUREDUCE_ASSIGN_OR_RETURN(const Coordinates* coordinates, CoordinatesOf(group, dim));
  return OrderOf(*coordinates, dim);
}

absl::Status FileSet::CheckRepeated(const std::string& group, const std::string& name,
                                    const Facts& first) {
  const auto check_shape = [&](int64_t file) -> absl::Status {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<Variable::Part> part, OpenPart(file, name));
    if (!part || part->stored->facts.shape == first.shape) return absl::OkStatus();
    return CannotJoin(part->file, part->stored->facts, files_[0].path, first);
  };
  GPUREDUCE_RETURN_IF_ERROR(threads_->Run({std::ssize(files_), check_shape}));
  GPUREDUCE_ASSIGN_OR_RETURN(const Dimensions* dimensions, DimensionsOf(group));
  if (!dimensions->guessed) return absl::OkStatus();
  GPUREDUCE_ASSIGN_OR_RETURN(const bool repeated, IsRepeated(name));
  if (repeated) return absl::OkStatus();
  return Unreadable("the files may differ in ", Quoted(name),
                    ", but no coordinate shows how to join it");
}

absl::StatusOr<size_t> FileSet::FirstFile(const std::string& group) {
  if (files_.size() == 1) return 0;
  GPUREDUCE_ASSIGN_OR_RETURN(const Dimensions* dimensions, DimensionsOf(group));
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<size_t> order, OrderAlong(group, dimensions->main));
  return order[0];
}

absl::Status FileSet::CheckAgreement(const std::string& group, std::span<const std::string> dims,
                                     bool auxiliary) {
  for (const std::string& dim : dims) {
    GPUREDUCE_ASSIGN_OR_RETURN(const Coordinates* all, CoordinatesOf(group, dim, auxiliary));
    GPUREDUCE_RETURN_IF_ERROR(CheckSame(*all, dim));
  }
  return absl::OkStatus();
}

std::vector<std::string> FileSet::FixedCoordinates(const std::string& group, size_t file,
                                                   const Facts& facts,
                                                   std::set<std::string>& seen) const {
  std::vector<std::string> names =
      absl::StrSplit(facts.attributes.Text("coordinates"), ' ', absl::SkipEmpty());
  std::erase_if(names, [&](const std::string& name) {
    if (!seen.insert(name).second) return true;
    const absl::StatusOr<StoredPointer> stored =
        files_[file].container->Open(JoinPath(group, name));
    // One that fails only for now is kept, so that reading it reports the failure.
    if (!stored.ok()) return absl::IsInvalidArgument(stored.status());
    if (!*stored) seen.erase(name);
    return !*stored || std::ranges::count((*stored)->facts.dims, facts.dims[0]) > 0;
  });
  return names;
}

absl::StatusOr<Variable> FileSet::Join(const std::string& name, const Facts& first) {
  const std::string group = FolderOf(name);
  const std::string dim = first.dims.empty() ? "" : first.dims[0];
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<size_t> order, OrderAlong(group, dim));
  std::vector<Variable::Part> parts(order.size());
  GPUREDUCE_RETURN_IF_ERROR(threads_->Run({std::ssize(order), [&](int64_t i) -> absl::Status {
                                             GPUREDUCE_ASSIGN_OR_RETURN(
                                                 parts[i], RequirePart(order[i], name));
                                             return absl::OkStatus();
                                           }}));
  Facts facts = parts[0].stored->facts;
  facts.shape[0] = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Facts& own = parts[i].stored->facts;
    if (own.scalar || own.text != first.text || own.dims != first.dims ||
        !std::equal(own.shape.begin() + 1, own.shape.end(), first.shape.begin() + 1,
                    first.shape.end())) {
      return CannotJoin(parts[i].file, own, files_[0].path, first);
    }
    if (facts.IsBoolean() && !own.IsBoolean()) facts.attributes.Erase("dtype");
    parts[i].first = facts.shape[0];
    facts.shape[0] += own.shape[0];
    GPUREDUCE_RETURN_IF_ERROR(formats::ByteSize(DType::kFloat64, facts.shape).status());
  }
  if (!dim.empty()) {
    GPUREDUCE_RETURN_IF_ERROR(CheckAgreement(group, std::span(first.dims).subspan(1)));
    std::set<std::string> seen;
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto fixed = FixedCoordinates(group, order[i], parts[i].stored->facts, seen);
      GPUREDUCE_RETURN_IF_ERROR(CheckAgreement(group, fixed, /*auxiliary=*/true));
    }
  }
  if (!facts.text) GPUREDUCE_RETURN_IF_ERROR(GiveCommonForm(parts, facts.attributes));
  return Variable(tree_, std::move(facts), std::move(parts));
}

std::optional<uint64_t> FileSet::HashOfCoordinate(const std::string& variable,
                                                  const std::string& dim) {
  const std::string name = variable.empty() ? OnlyVariable().value_or("") : variable;
  const Coordinates* all = CoordinatesOf(FolderOf(name), dim).value_or(nullptr);
  if (all == nullptr || !all->front().exists || !AreSame(*all)) {
    return std::nullopt;
  }
  return all->front().hash;
}

absl::StatusOr<Variable> FileSet::Open(const std::string& given) {
  std::string name = given;
  if (name.empty()) {
    GPUREDUCE_ASSIGN_OR_RETURN(name, OnlyVariable());
  }
  GPUREDUCE_ASSIGN_OR_RETURN(Variable::Part part, RequirePart(0, name));
  if (files_.size() > 1) {
    const Facts facts = part.stored->facts;
    // A tensor's name may have slashes, though its file has no groups.
    const std::string group = facts.dims.empty() ? "" : FolderOf(name);
    GPUREDUCE_ASSIGN_OR_RETURN(const bool joined, IsJoined(group, facts));
    if (joined) return Join(name, facts);
    GPUREDUCE_RETURN_IF_ERROR(CheckAgreement(group, facts.dims));
    GPUREDUCE_RETURN_IF_ERROR(CheckRepeated(group, name, facts));
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t first, FirstFile(group));
    GPUREDUCE_ASSIGN_OR_RETURN(part, RequirePart(first, name));
  }
  return Variable(tree_, part.stored->facts, {part});
}

}  // namespace gpureduce::stores
