// refuse-syscall set_mempolicy|sched_setaffinity|ptrace PROGRAM [ARGS...]

#include "refuse_syscall.hpp"

#include <unistd.h>

#include <cstdio>
#include <map>
#include <string>

int main(int argc, char** argv) {
    if (argc < 3) return 2;
    const std::map<std::string, unsigned> calls{{"set_mempolicy", SYS_set_mempolicy},
                                                {"sched_setaffinity", SYS_sched_setaffinity},
                                                {"ptrace", SYS_ptrace}};
    if (refuse_syscall(calls.at(argv[1]))) execvp(argv[2], argv + 2);
    std::perror("refuse-syscall");
    return 2;
}
