# ./run bundle FILE: the programs and their libraries, for a host that has only a GPU driver.

[[ $# -eq 1 ]] || die "usage: ./run bundle FILE.tar.xz"
# Apart from the ordinary build, which keeps its own architectures. ccache spares the C++ files.
build_dir=$root/build-bundle
GPUREDUCE_CUDA_ARCHS=${GPUREDUCE_CUDA_ARCHS:-$portable_archs} build

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/gpureduce" "$(dirname "$1")"
"$root/scripts/collect-programs.sh" "$stage/gpureduce" "$build_dir"/bin/*
# The tests read their fixtures, and the Python tests and benchmarks their sources, from here.
(cd "$root" && tar -c --exclude=__pycache__ --exclude='*.cc' --exclude='*.cu' --exclude='*.h' \
  --exclude=CMakeLists.txt client local tests bench examples proto docs README.md pyproject.toml run scripts) |
  tar -x -C "$stage/gpureduce"
# The dictionary spans several programs, so the kernels that they all hold are stored once.
tar -C "$stage" -c gpureduce | xz -T0 --lzma2=preset=2,dict=64MiB >"$1"
echo "$1: $(du -h "$1" | cut -f 1)"
