# ./run sanitize          what `threads` runs; then the C++ tests, the fuzz run, and the tests of the
#                         server and the CLI, under AddressSanitizer and UBSan
# ./run sanitize short    the same, but only the server's tests, the readers' and the fuzz run
# ./run sanitize threads  the ring, the pool, the batcher and the CPU's threads under ThreadSanitizer
# With `build` as its last word, a form only builds what it would run.

[[ $* =~ ^(short|threads)?\ ?(build)?$ ]] || die "usage: ./run sanitize [short|threads] [build]"
form=${BASH_REMATCH[1]}
only_build=${BASH_REMATCH[2]}
cd "$root"

build_dir=$root/build-tsan
configure "$build_dir" -DGPUREDUCE_SANITIZE=thread
build ring_test server_batching_test thread_pool_test
if [[ -z $only_build ]]; then
  TSAN_OPTIONS=halt_on_error=1 ctest --test-dir "$build_dir" --output-on-failure --no-tests=error \
    --tests-regex '^(ring|server_batching|thread_pool)$'
fi
[[ $form != threads ]] || exit 0

build_dir=$root/build-asan
configure "$build_dir" -DGPUREDUCE_SANITIZE=address,undefined
selection=(--exclude-regex '^device$')
if [[ $form == short ]]; then selection=(--tests-regex '^(server_.*|readers|fuzz)$'); fi
mapfile -t tests < <(ctest --test-dir "$build_dir" --show-only "${selection[@]}" 2>/dev/null |
  sed -nE 's/^ *Test +#[0-9]+: (.*)/\1_test/p')
build "${tests[@]}" gpureduce gpureduce-server gpureduce-faulty-server
[[ -z $only_build ]] || exit 0

# Reports go to files, since a test may expect its program to fail, and leaks show only at exit.
reports=$build_dir/reports
rm -rf "$reports"
mkdir "$reports"
export ASAN_OPTIONS=abort_on_error=1:log_path=$reports/asan
export UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
# The CUDA driver needs the addresses that AddressSanitizer keeps for itself.
export CUDA_VISIBLE_DEVICES=
export PATH=$build_dir/bin:$PATH
failed=0
# A few random cases reach the same code as many, and the largest arrays would take minutes each.
GPUREDUCE_TEST_SCALE=${GPUREDUCE_TEST_SCALE:-0.25} GTEST_FILTER=${GTEST_FILTER:-'-*Large*Conformance*'} \
  ctest --test-dir "$build_dir" --output-on-failure --no-tests=error "${selection[@]}" \
  --parallel "$(nproc)" || failed=1
# `./run test` makes the checks that a sanitizer would spoil.
# Each of these two keeps about one core busy.
{
  [[ $form != short ]] || exit 0
  set_up_users
  run_pytest python tests/client --ignore tests/client/test_package.py || failed=1
  run_pytest "$users_python" tests/chaos || failed=1
  exit "$failed"
} &>"$build_dir/clients.log" &
clients=$!
run_pytest python tests/server || failed=1
wait "$clients" || failed=1
cat "$build_dir/clients.log"
if compgen -G "$reports/*" >/dev/null; then
  cat "$reports"/* >&2
  die "the sanitizers' reports are in $reports"
fi
exit "$failed"
