# shellcheck shell=bash
# Checks the parts of rankrun that depend on the processor: the stacks of ranks that hang or crash.
# scripts/check-install runs this in its aarch64 guest, where "stuck" and "crash" of tests/launcher/programs are on PATH.

failures=0

# expect FILE PATTERN: the file must have a line that matches, once its source locations are left out.
expect() {
    sed -E 's/ \([a-z_]+\.c(:[0-9]+)?\)//g' "$1" | grep -Eq "$2" && return
    echo "FAILED: no line matches: $2"
    failures=$((failures + 1))
}

# start_hang HOW: starts a job whose rank 1 hangs, and sets `job` to its pid.
start_hang() {
    : >output
    rankrun -n 2 --timeout 5m stuck "$1" >output 2>errors &
    job=$!
    until [[ $(grep -c up output) == 2 ]]; do
        kill -0 "$job" || { cat errors && return 1; }
        sleep 1
    done
    sleep 1
}

end_hang() {
    kill "$job"
    wait "$job" || true
}

# check_stacks HOW FRAMES
check_stacks() {
    start_hang "$1"
    rankrun-info stacks 2>&1 | tee shown
    expect shown "^rank 1 .*not moving +$2 <- step <- main$"
    expect shown '^rank 0 .*not moving +PMIx_Fence <- main$'
    end_hang
}

check_why() {
    local code=0
    start_hang read
    rankrun-info why 2>&1 | tee shown || code=$?
    echo "exit code $code" >>shown
    expect shown '^rank 1 .*hangs in load_shard.* in PMIx_Fence'
    expect shown '^exit code 1$'
    end_hang
}

# check_backtrace HOW FRAMES
check_backtrace() {
    rankrun -n 2 --timeout 5m --backtrace crash "$1" 2>shown || true
    grep -m 1 'crashed in' shown || cat shown
    expect shown "crashed in $2$"
}

# From glibc 2.41 on, read() and recv() jump to a shared function. That has no name without debug symbols, and neither
# have the functions that start a thread.
check_stacks read '(read|libc.so.6) <- load_shard'
check_stacks spin 'converge'
check_stacks receive '(recv|libc.so.6) <- receive_batch'
check_stacks event 'syscall <- await_event'
check_stacks handler '(read|libc.so.6) <- load_shard <- on_alarm <- converge'
check_why
check_backtrace segv 'store <- main'
check_backtrace thread 'store( <- libc[^ ]*)*'
check_backtrace call 'main'
check_backtrace overflow '.*recurse, repeatedly'
check_backtrace abort '.*abort <- main'
((failures == 0))
