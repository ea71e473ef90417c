// refuse-syscall set_mempolicy|sched_setaffinity PROGRAM [ARGS...]

#include "refuse_syscall.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstring>

int main(int argc, char** argv) {
    if (argc < 3) return 2;
    const bool memory = std::strcmp(argv[1], "set_mempolicy") == 0;
    if (refuse_syscall(memory ? SYS_set_mempolicy : SYS_sched_setaffinity)) execvp(argv[2], argv + 2);
    std::perror("refuse-syscall");
    return 2;
}
