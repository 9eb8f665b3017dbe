# ./run wheel DIR: the wheels of the Python client and of its in-process engine.

[[ $# -eq 1 ]] || die "usage: ./run wheel DIR"
# As for a bundle, whose build this shares.
build_dir=$root/build-bundle
GPUREDUCE_CUDA_ARCHS=${GPUREDUCE_CUDA_ARCHS:-$portable_archs} build gpureduce-engine
"$root/scripts/pack-wheels.sh" "$build_dir" "$1"
