#include "stores/hdf5_file.h"

#include <H5FDdevelop.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_split.h"
#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

// The library reads its structures a few bytes at a time, and each read of a bucket is a request.
constexpr int64_t kPageBytes = 64 << 10;
constexpr size_t kPagesKept = 32;
constexpr size_t kFilesKept = 24;

struct OpenFile {
  absl::Status Read(int64_t offset, std::span<std::byte> to) {
    // As it reads past the end when it guesses at a size, the library expects zeros there.
    std::ranges::fill(to, std::byte{0});
    to = to.first(std::clamp<int64_t>(file->object.bytes - offset, 0, std::ssize(to)));
    if (std::ssize(to) >= kPageBytes) return ReadRange(*file->tree, file->object, offset, to);
    while (!to.empty()) {
      const int64_t start = offset / kPageBytes * kPageBytes;
      if (!pages.contains(start)) {
        std::vector<std::byte> page(std::min(kPageBytes, file->object.bytes - start));
        GPUREDUCE_RETURN_IF_ERROR(ReadRange(*file->tree, file->object, start, page));
        if (pages.size() == kPagesKept) pages.clear();
        pages[start] = std::move(page);
      }
      const auto rest = std::span(pages[start]).subspan(offset - start);
      const size_t taken = std::min(rest.size(), to.size());
      std::ranges::copy(rest.first(taken), to.begin());
      to = to.subspan(taken);
      offset += taken;
    }
    return absl::OkStatus();
  }

  // A global heap, which holds strings and NetCDF's lists of dimensions, has no checksum. The
  // library steps through one by its objects' sizes, and at a step of 0 it would hold its lock
  // forever.
  absl::Status CheckHeap(int64_t start) {
    // Of the heap, and of each object: an object starts with its number, and both end with a size.
    constexpr uint64_t kHeaderBytes = 16;
    uint16_t number = 0;
    uint64_t size = 0;
    const auto read_header = [&](uint64_t at) {
      std::array<std::byte, kHeaderBytes> header{};
      absl::Status status = Read(start + static_cast<int64_t>(at), header);
      std::memcpy(&number, header.data(), sizeof number);
      std::memcpy(&size, &header[8], std::min(size_bytes, sizeof size));
      return status;
    };
    GPUREDUCE_RETURN_IF_ERROR(read_header(0));
    const uint64_t end = std::min<uint64_t>(size, file->object.bytes - start);
    for (uint64_t at = kHeaderBytes; at + kHeaderBytes <= end;) {
      GPUREDUCE_RETURN_IF_ERROR(read_header(at));
      if (size > end - at || (number == 0 && size == 0))
        return Unreadable("its HDF5 heap at byte ", start, " is damaged");
      // Object 0 is the free space, whose size includes its header.
      at += number == 0 ? size : kHeaderBytes + (size + 7) / 8 * 8;
    }
    return absl::OkStatus();
  }

  const Hdf5File* file;
  // The bytes of each field in which the file stores a size.
  size_t size_bytes = sizeof(uint64_t);
  std::map<int64_t, std::vector<std::byte>> pages = {};
  absl::Status read_error = {};
  // Last, since closing it may use the others.
  Hid id = Hid();
};

// The state of the virtual file driver, which the library knows by its first member.
struct DriverFile {
  H5FD_t base;
  OpenFile* open;
  haddr_t end_of_addresses;
};

const DriverFile& Ours(const H5FD_t* file) { return *reinterpret_cast<const DriverFile*>(file); }

const H5FD_class_t kDriver = {
    .version = H5FD_CLASS_VERSION,
    // Numbers from 256 to 511 are for drivers that are not published.
    .value = 471,
    .name = "gpureduce",
    .maxaddr = haddr_t{1} << 62,
    .fc_degree = H5F_CLOSE_WEAK,
    .fapl_size = sizeof(void*),
    .open =
        [](const char* /*name*/, unsigned, hid_t access, haddr_t) {
          return &(new DriverFile{.open =
                                      *static_cast<OpenFile* const*>(H5Pget_driver_info(access))})
                      ->base;
        },
    .close =
        [](H5FD_t* file) {
          delete &Ours(file);
          return 0;
        },
    .get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return Ours(file).end_of_addresses; },
    .set_eoa =
        [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
          reinterpret_cast<DriverFile*>(file)->end_of_addresses = end;
          return 0;
        },
    .get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
      return Ours(file).open->file->object.bytes;
    },
    .read =
        [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, size_t size, void* to) {
          if (offset > INT64_MAX) return -1;
          OpenFile& open = *Ours(file).open;
          open.read_error.Update(
              open.Read(static_cast<int64_t>(offset), {static_cast<std::byte*>(to), size}));
          if (open.read_error.ok() &&
              std::string_view(static_cast<char*>(to), size).starts_with("GCOL\1")) {
            open.read_error = open.CheckHeap(static_cast<int64_t>(offset));
          }
          return open.read_error.ok() ? 0 : -1;
        },
    .write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; },
};

struct Library {
  static Library& Get() {
    static absl::NoDestructor<Library> library;
    return *library;
  }

  std::mutex mutex;
  hid_t driver = H5I_INVALID_HID;
  // The last used first.
  std::list<OpenFile> files;
};

// Other code in the process may share the library, so its settings go back as they were.
class Session {
 public:
  Session() : lock_(Library::Get().mutex) {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    H5PLget_loading_state(&plugins_);
    H5PLset_loading_state(0);
  }
  ~Session() {
    H5PLset_loading_state(plugins_);
    H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
  }

 private:
  const std::lock_guard<std::mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  unsigned plugins_ = 0;
};

absl::Status OpenInLibrary(Library& library, OpenFile& open) {
  if (library.driver < 0) library.driver = H5FDregister(&kDriver);
  const Hid access(H5Pcreate(H5P_FILE_ACCESS));
  const OpenFile* address = &open;
  if (H5Pset_driver(*access, library.driver, static_cast<const void*>(&address)) < 0)
    return Hdf5Error("it");
  // The driver ignores the name. No file has this one, should the library try another driver.
  open.id = Hid(H5Fopen("/dev/null/hdf5", H5F_ACC_RDONLY, *access));
  if (!open.id.valid()) return Hdf5Error("it");
  H5Pget_sizes(*Hid(H5Fget_create_plist(*open.id)), nullptr, &open.size_bytes);
  return absl::OkStatus();
}

}  // namespace

Hdf5File::~Hdf5File() {
  const Session session;
  Library::Get().files.remove_if([&](const OpenFile& open) { return open.file == this; });
}

absl::Status Hdf5File::Use(absl::FunctionRef<absl::Status(hid_t)> use) const {
  const Session session;
  Library& library = Library::Get();
  std::list<OpenFile>& files = library.files;
  absl::Status status;
  if (const auto known = std::ranges::find(files, this, &OpenFile::file); known != files.end()) {
    files.splice(files.begin(), files, known);
  } else {
    if (files.size() == kFilesKept) files.pop_back();
    status = OpenInLibrary(library, files.emplace_front(OpenFile{this}));
  }
  OpenFile& open = files.front();
  if (status.ok()) status = use(*open.id);
  if (!open.read_error.ok()) status = open.read_error;
  if (!open.read_error.ok() || !open.id.valid()) files.pop_front();
  return status;
}

absl::StatusOr<Hid> OpenHdf5Object(hid_t file, const std::string& path) {
  bool leads_outside = false;
  const Hid links(H5Pcreate(H5P_LINK_ACCESS));
  const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void* flag) {
    *static_cast<bool*>(flag) = true;
    return -1;
  };
  if (H5Pset_elink_cb(*links, refuse, &leads_outside) < 0) return Hdf5Error("it");
  Hid at(H5Oopen(file, "/", *links));
  for (const std::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (!at.valid()) break;
    const std::string name(part);
    if (H5Iget_type(*at) != H5I_GROUP || name.find('\0') != std::string::npos) return Hid();
    const htri_t exists = H5Lexists(*at, name.c_str(), *links);
    if (exists == 0) return Hid();
    Hid next(exists > 0 ? H5Oopen(*at, name.c_str(), *links) : H5I_INVALID_HID);
    if (leads_outside)
      return Unreadable(Quoted(name), " is a link to another file, and those are not followed");
    if (!next.valid()) return Hdf5Error(Quoted(name));
    at = std::move(next);
  }
  if (!at.valid()) return Hdf5Error("its root group");
  return at;
}

absl::Status Hdf5Error(std::string_view what) {
  std::string cause = "it is damaged";
  const auto take_innermost = [](unsigned, const H5E_error2_t* error, void* to) {
    if (error->desc != nullptr) *static_cast<std::string*>(to) = error->desc;
    return 1;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_innermost, &cause);
  return Unreadable("HDF5 cannot read ", what, ": ", formats::Quoted(cause));
}

}  // namespace gpureduce::stores
