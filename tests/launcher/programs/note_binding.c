// Preloaded into Open MPI 4, so that it can bind ranks to the CPUs of a made-up machine. Instead of binding a
// process, this writes its CPUs to a file in $BINDINGS that is named after its pid.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int sched_setaffinity(pid_t pid, size_t size, const unsigned long* mask) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", getenv("BINDINGS"), pid != 0 ? pid : getpid());
    FILE* file = fopen(path, "w");
    if (file == NULL || size < sizeof *mask) return -1;
    fprintf(file, "%lu\n", *mask);
    return fclose(file);
}
