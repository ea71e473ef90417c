# shellcheck shell=bash disable=SC2034
# The Debian packages that the project needs, and the steps that scripts/demo, scripts/test and CI share.
# Sourced from the top of the source tree.

BUILD_PACKAGES=(g++ cmake ninja-build pkgconf libpmix-dev libucx-dev libhwloc-dev libevent-dev nettle-dev
    libre2-dev libdw-dev libcli11-dev libfmt-dev nlohmann-json3-dev)
TEST_PACKAGES=(git catch2 python3-pytest python3-dev pybind11-dev python3-torch
    openmpi-bin libopenmpi-dev mpich libmpich-dev
    slurmd slurmctld slurm-client libpmi2-0-dev munge openssh-server openssh-client
    iproute2 nftables procps hwloc-nox gdb man-db dpkg-dev file patchelf netpipe-openmpi linux-perf strace
    valgrind time)
LINT_PACKAGES=(clang clang-format clang-tidy libclang-rt-dev shellcheck mypy)

say() {
    echo "${0##*/}: $*" >&2
}

# install_packages NAME...: installs those that are missing. Without root it lists them and exits.
install_packages() {
    local package
    local -a missing=()

    if ! command -v apt-get >/dev/null; then
        say "this system has no apt; assuming that it has the equivalents of: $*"
        return
    fi
    for package; do
        dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        say "packages are missing. Run this as root, or see docs/install.md for ways that need no root:"
        echo "    apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
        exit 1
    fi

    say "installing ${missing[*]}"
    apt-get update -qq || say "some package lists could not be updated; trying with the others"
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# The tests' Python packages are Debian's, which another python3 on PATH would not see.
WITH_TESTS=(-DBUILD_TESTING=ON -DRANKRUN_WITH_PYTHON=ON)
! command -v apt-get >/dev/null || WITH_TESTS+=(-DPython_EXECUTABLE=/usr/bin/python3)

# build [CMAKE_OPTION...]: an optimised build in ./build.
build() {
    CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake --preset release --log-level=WARNING "$@"
    cmake --build --preset release --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# run_tests quick|usual|all CTEST_OPTION...: the test files share Slurm clusters, which are stopped at the end.
run_tests() (
    export RANKRUN_TEST_TIER=$1
    shift
    RANKRUN_TEST_CLUSTERS=$(mktemp -d /tmp/rr-clusters-XXXXXX)
    export RANKRUN_TEST_CLUSTERS
    chmod 755 "$RANKRUN_TEST_CLUSTERS"
    trap 'stop_clusters "$RANKRUN_TEST_CLUSTERS"' EXIT
    ctest "$@"
)

stop_clusters() {
    local up
    for up in "$1"/*/ns; do
        [[ ! -d $up ]] || tests/tools/slurm-cluster down "${up%/ns}"
    done
    rm -rf "$1"
}
