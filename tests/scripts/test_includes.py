"""Which folder of the C++ source may include from which. The linker does not care, so this does."""

import re
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).parents[2]

# Besides its own files, a folder may include from these. Each names only folders above it.
MAY_INCLUDE = {
    "kernels/api": "",
    "kernels/exact": "kernels/api",
    "kernels/state": "kernels/api kernels/exact",
    "kernels/plan": "kernels/api kernels/exact",
    "kernels/lane": "kernels/api kernels/exact kernels/plan",
    "kernels/cpu": "kernels/api kernels/exact kernels/plan kernels/lane",
    "kernels/cuda": "kernels/api kernels/exact kernels/plan kernels/lane",
    "kernels/core": "kernels/api kernels/exact kernels/plan kernels/state",
    "kernels/library": "kernels/api kernels/plan kernels/cpu kernels/cuda kernels/core",
    "formats": "kernels/api",
    "stores": "kernels/api formats",
    "server/logging": "",
    "server/metrics": "",
    "server/buckets": "kernels/api formats stores",
    "server/batching": "kernels/api kernels/plan kernels/core",
    "server/accumulators": "kernels/api kernels/state kernels/core server/batching",
    "server/datasets": "kernels/api kernels/plan kernels/core formats stores server/batching",
    "server/rpc": "kernels/api kernels/exact kernels/state kernels/plan kernels/cpu kernels/core "
    "formats stores server/logging server/metrics server/batching server/accumulators "
    "server/datasets",
    "server": "kernels/api kernels/core kernels/library server/logging "
    "server/accumulators server/buckets server/rpc",
    "local": "kernels/api kernels/plan kernels/cuda kernels/core kernels/library server/logging "
    "server/datasets server/rpc",
    "client/cpp": "kernels/api kernels/exact kernels/state formats",
    "client/cli/readers": "kernels/api kernels/exact kernels/state formats stores",
    "client/cli": "kernels/api kernels/exact kernels/state formats client/cpp client/cli/readers",
}

# The names of the statistics are in their table, with all else about them.
EXCEPTIONS = {("kernels/api/types.cc", "kernels/exact/statistics.h")}

# A library's headers, and the only files that may include them.
CONFINED = {
    "Protobuf and gRPC": (
        r"(google/protobuf|grpc|grpcpp)/.*|.*\.pb\.h",
        r"server/rpc/.*|client/cpp/(connections|grpc_\w+|wire)\.\w+",
    ),
    "SQLite": (r"sqlite3\.h", r"server/accumulators/sqlite(\.cc|_journal\.h)"),
    "libpq": (r"libpq-fe\.h", r"server/accumulators/postgres\.cc"),
    "The AWS libraries": (r"aws/.*", r"server/buckets/(aws_text\.h|s3_\w+\.cc)"),
    "CUDA": (
        r"(cuda|cooperative_groups|cub/|thrust/|nvml).*",
        r"kernels/cuda/.*|kernels/lane/formats\.h",
    ),
}

# As in cmake/install.cmake.
INSTALLED = r"kernels/api/(?!outputs_that_fit)\w+\.h|client/cpp/(accumulator|client|dataset)\.h"

TOPS = {folder.partition("/")[0] for folder in MAY_INCLUDE}


def folder_of(path):
    return str(PurePosixPath(path).parent)


def faults(path, text):
    """Why each #include of a file is not allowed."""
    folder = folder_of(path)
    if folder not in MAY_INCLUDE:
        yield f"{path}: its folder is not in the table"
        return
    for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
        fault = f"{path} includes {header}"
        if ".." in header:
            yield f"{fault}, which is not written from the root"
        for library, (headers, files) in CONFINED.items():
            if re.fullmatch(headers, header) and not re.fullmatch(files, path):
                yield f"{fault}, but may not use {library}"
        if header.partition("/")[0] not in TOPS | {"bench", "examples", "tests"}:
            continue
        allowed = [folder, *MAY_INCLUDE[folder].split()]
        if folder_of(header) not in allowed and (path, header) not in EXCEPTIONS:
            yield f"{fault}, but {folder} may not include from {folder_of(header)}"
        if re.fullmatch(INSTALLED, path) and not re.fullmatch(INSTALLED, header):
            yield f"{fault}, which is not installed"


def test_the_source_keeps_to_the_table():
    sources = {
        str(path.relative_to(ROOT)): path.read_text()
        for top in TOPS
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".h", ".cc", ".cuh", ".cu")
    }
    assert [fault for path, text in sources.items() for fault in faults(path, text)] == []
    assert set(map(folder_of, sources)) == set(MAY_INCLUDE)


def test_the_table_has_no_cycle():
    above = set()
    for folder, allowed in MAY_INCLUDE.items():
        assert set(allowed.split()) <= above, folder
        above.add(folder)


def test_the_installed_headers_are_those_that_cmake_installs():
    script = (ROOT / "cmake/install.cmake").read_text()
    named = re.findall(r"install\((?:DIRECTORY|FILES) ([^()]*?) DESTINATION \$\{headers\}", script)
    paths = [ROOT / name for name in " ".join(named).split()]
    installed = {h for path in paths for h in (path.rglob("*.h") if path.is_dir() else [path])}
    excluded = re.findall(r"PATTERN (\S+) EXCLUDE", script)
    installed = {header for header in installed if header.name not in excluded}
    headers = [header for top in TOPS for header in (ROOT / top).rglob("*.h")]
    assert installed == {h for h in headers if re.fullmatch(INSTALLED, str(h.relative_to(ROOT)))}


@pytest.mark.parametrize(
    ("path", "line", "fault"),
    [
        ("kernels/plan/a.cc", '#include "kernels/core/job.h"', "may not include from kernels/core"),
        ("formats/a.h", "  #  include <server/options.h>", "may not include from server"),
        ("server/a.cc", '#include "tests/a.h"', "may not include from tests"),
        ("kernels/cpu/a.cc", '#include "../cuda/ring.h"', "not written from the root"),
        ("server/datasets/a.cc", '#include "gpureduce/v1/dataset.pb.h"', "may not use Protobuf"),
        ("client/cpp/parts.cc", "#include <grpcpp/grpcpp.h>", "may not use Protobuf and gRPC"),
        ("kernels/core/a.cc", "#include <cuda_runtime_api.h>", "may not use CUDA"),
        ("client/cpp/client.h", '#include "client/cpp/parts.h"', "is not installed"),
        ("kernels/new/a.cc", "", "not in the table"),
    ],
)
def test_a_wrong_include_is_found(path, line, fault):
    (found,) = faults(path, f"#include <string>\n{line}\n")
    assert fault in found
