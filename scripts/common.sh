# The environment and the build, for ./run and the scripts that it sources.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
env_dir=$(realpath -m "$root/.env")
build_dir=$root/build

# For programs that go to other machines: machine code for Turing, Ampere and Ada, and Hopper. Any
# later GPU has its driver compile the PTX of "75" when a program starts.
portable_archs="75;80-real;90-real"

die() {
  echo "run: $*" >&2
  exit 1
}

# shellcheck source=scripts/environments.sh
source "$root/scripts/environments.sh"

# A bundle has built programs in place of the sources, and uses the host's Python.
in_bundle() { [[ ! -f $root/environment.yml ]]; }

activate() {
  export PYTHONPATH=$root/client/python:$build_dir/python${PYTHONPATH:+:$PYTHONPATH}
  if in_bundle; then
    export PATH=$root/bin:$PATH
    # It is made here from the programs' libraries, so that a bundle carries those only once.
    local library=$root/bin/gpureduce-engine.so package=$build_dir/python/gpureduce_engine
    # The lock keeps a second command from using the package while the first makes it.
    {
      flock 9
      if [[ $library -nt $package/__init__.py || $library -ot $package/__init__.py ]]; then
        python3 "$root/local/package.py" "$library" "$package"
        touch -r "$library" "$package/__init__.py"
      fi
    } 9<"$root/run"
    return
  fi
  export CONDA_PREFIX=$env_dir
  export PATH=$build_dir/bin:$env_dir/bin:$PATH
  export CMAKE_PREFIX_PATH=$env_dir
  export CC=$env_dir/bin/x86_64-conda-linux-gnu-gcc CXX=$env_dir/bin/x86_64-conda-linux-gnu-g++
  export CUDACXX=$env_dir/bin/nvcc CUDAHOSTCXX=$CXX
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
}

set_up() {
  if in_bundle; then die "this is a bundle, which has only \`exec\` and \`test-gpu\`"; fi
  create_env "$root/environment.yml" "$env_dir"
  activate
}

# Sets $users_python to a Python with the libraries that users have. A bundle has only the host's.
set_up_users() {
  users_python=python3
  in_bundle && return
  create_env "$root/tests/environment.yml" "$root/.env-users"
  users_python=$root/.env-users/bin/python
}

# Prints the architectures of this machine's GPUs. CMake's `native` would fail on a card that the
# toolkit does not know. With no card to serve it prints any one, since each costs minutes.
local_archs() {
  local capability arch known oldest archs=()
  known=$("$CUDACXX" --list-gpu-arch | sed 's/^compute_//' | sort -n)
  oldest=${known%%$'\n'*}
  while read -r capability; do
    arch=${capability/./}
    if grep -qx "$arch" <<<"$known"; then
      archs+=("$arch-real")
    elif ((arch > oldest)); then
      archs+=("$oldest-virtual")
    else
      echo "run: a GPU here has compute capability $capability, and this CUDA needs" \
        "${oldest%?}.${oldest: -1}. The programs will use the CPU in its place." >&2
    fi
  done < <(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    grep -E '^[0-9]+\.[0-9]$')
  printf '%s\n' "${archs[@]:-90-real}" | sort -u | paste -s -d ';'
}

# configure DIR [CMAKE_ARGUMENT...]
configure() {
  local dir=$1
  shift
  [[ -f $dir/build.ninja && -z ${GPUREDUCE_CUDA_ARCHS:-} ]] && return
  cmake -S "$root" -B "$dir" -G Ninja --log-level=WARNING \
    -DCMAKE_CUDA_ARCHITECTURES="${GPUREDUCE_CUDA_ARCHS:-$(local_archs)}" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache "$@" >&2
}

# build [TARGET...]
build() {
  configure "$build_dir"
  ninja -C "$build_dir" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@" >&2
}

# run_pytest PYTHON [ARGUMENT...] fails if a test skips for any reason but the lack of a GPU.
run_pytest() {
  PYTHONPATH=$root/tests/support:$PYTHONPATH "$1" -m pytest -p skips "${@:2}"
}
