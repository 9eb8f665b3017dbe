# ./run test-gpu [SECTION...]: the tests that need a GPU, from a checkout or from a bundle.
# Sections run side by side, at most $GPUREDUCE_TEST_JOBS at once, and one that fails stops no other.

plain=(conformance device server cases local chaos)
sanitized=(memcheck racecheck-sums racecheck-merges racecheck-groups racecheck-first
  racecheck-terms)
# These measure the whole card's free memory, so nothing runs beside them.
alone=(device local chaos)

# Launches must block, or memcheck takes a resident kernel's use of later memory for a bad access.
# The limit on launches bounds the tool's own memory.
sanitize() {
  GPUREDUCE_TEST_SCALE=0.02 CUDA_LAUNCH_BLOCKING=1 \
    compute-sanitizer --tool "$1" --force-synchronization-limit 1 --error-exitcode 1 \
    conformance_test --gtest_brief=1 --gtest_filter="$2"
}

# on_gpu PYTHON ARGUMENT...: a bundle's host may lack tools that some tests use. CI runs those.
on_gpu() {
  run_pytest "$1" -p no:cacheprovider --allow-skips '(?!there is no GPU)' \
    -k 'not grpcurl and not protocol_examples' "${@:2}"
}

run_section() {
  case $1 in
    conformance) conformance_test --gtest_brief=1 --gtest_filter='-*/cpu_*:*/scalar' ;;
    # A death test starts its program again, by the path that it was given.
    device) "$(command -v device_test)" --gtest_brief=1 ;;
    server) on_gpu python3 tests/server ;;
    chaos) on_gpu "$users_python" --capture=no tests/chaos ;;
    cases) on_gpu python3 tests/client/test_cases.py ;;
    local) on_gpu python3 tests/python/test_local.py tests/python/test_local_cuda.py ;;
    memcheck) sanitize memcheck '*/cuda_launch:-*Large*:*LosesNoBatch*:*AroundEachBoundary*' ;;
    # racecheck takes seconds for each small test, so it gets selections.
    racecheck-sums)
      sanitize racecheck \
        'Conformance.*AnyOrder/cuda_p*:*FailsOnly*/cuda_p*:*AnyWidth/cuda_p*:*OneHuge*/cuda_p*'
      ;;
    racecheck-merges) sanitize racecheck 'Extended*MergesAnySplit*/cuda_p*' ;;
    racecheck-groups)
      sanitize racecheck \
        'ExtendedC*Known*/cuda_l*:*GroupsAlongAnyAxis/cuda_l*:*WeightsExactly/cuda_l*'
      ;;
    racecheck-first)
      sanitize racecheck '*CarriesSumsByKey/cuda_l*:*NeedsNoExactPass*/cuda_l*:*TakesOffsetsThat*/cuda_l*'
      ;;
    racecheck-terms)
      local tests=(ReducesTermsInAnyWay AddsLongRunsOfTerms MultipliesTheWidestTotals
        CountsBinsAlongAnyAxes SelectsQuantilesAlongAnyAxes TellsApartDifferences)
      sanitize racecheck "$(printf 'Extended*.%s*/cuda_l*:' "${tests[@]}")*OrdinaryTerms/cuda_l*"
      ;;
  esac
}

# Prints the end of the section's output, or all of it after a failure, as soon as it has ended.
report_section() {
  local start=$SECONDS verdict=passed lines=5
  # Its tally is the result.
  [[ $1 != chaos ]] || lines=+1
  run_section "$1" &>"$logs/$1.log" || verdict=FAILED lines=+1
  echo "test-gpu: $1 $verdict in $((SECONDS - start)) s" >"$logs/$1"
  # The lock keeps the reports of two sections apart.
  { flock 9 && echo "==> $1" && tail -n "$lines" "$logs/$1.log" && cat "$logs/$1"; } 9>"$logs/lock"
}

declare -A chosen
for word in "${@:-plain}"; do
  case $word in
    plain) named=("${plain[@]}") ;;
    sanitizer) named=("${sanitized[@]}") ;;
    *) named=("$word") ;;
  esac
  for section in "${named[@]}"; do
    [[ " ${plain[*]} ${sanitized[*]} " == *" $section "* ]] ||
      die "there is no section \"$section\". plain is: ${plain[*]}. sanitizer is: ${sanitized[*]}."
    chosen[$section]=1
  done
done
most=${GPUREDUCE_TEST_JOBS:-$(nproc)}
[[ $most =~ ^[1-9][0-9]*$ ]] || die "GPUREDUCE_TEST_JOBS is \"$most\", but must be 1 or more"

nvidia-smi -L >&2 || die "test-gpu needs a GPU, and nvidia-smi finds none"
if in_bundle; then
  activate
else
  set_up
  build conformance_test device_test gpureduce gpureduce-server gpureduce-faulty-server \
    gpureduce-engine
fi
[[ ! -v chosen[chaos] ]] || set_up_users
cd "$root"
export GPUREDUCE_REQUIRE_GPU=1
# The tests' servers would quietly use the CPU in place of a card that they cannot drive.
PYTHONPATH=tests/support python3 -c 'import servers; servers.Server("--backend", "cuda").stop()' ||
  die "the programs cannot use this GPU"

logs=$(mktemp -d)
# A script's background jobs ignore Ctrl-C, so each gets a process group that can be ended whole.
set -m
trap 'for job in $(jobs -p); do kill -- "-$job" 2>/dev/null || true; done; rm -rf "$logs"' EXIT
for section in "${!chosen[@]}"; do
  [[ " ${alone[*]} " != *" $section "* ]] || continue
  while (($(jobs -pr | wc -l) >= most)); do wait -n || true; done
  report_section "$section" </dev/null &
done
wait
for section in "${alone[@]}"; do
  [[ -v chosen[$section] ]] || continue
  report_section "$section" </dev/null &
  wait
done

echo "==> all"
cd "$logs"
sort "${!chosen[@]}"
if grep -q FAILED "${!chosen[@]}"; then exit 1; fi
