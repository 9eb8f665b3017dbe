# ./run test: the C++ tests, then the Python ones, which drive the real programs.

set_up_users
build
cd "$root"
ctest --test-dir "$build_dir" --verbose --no-tests=error | sed -E 's/^[0-9]+: //' |
  grep -vE '^(Test command|Working Directory|Test timeout|test [0-9]|Running main|UpdateCTest|$)'
run_pytest python --ignore tests/python --ignore tests/chaos
run_pytest "$users_python" tests/python tests/chaos
