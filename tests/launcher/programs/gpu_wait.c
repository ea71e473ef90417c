/* Stands in for a rank of a job that hangs in NCCL. Rank 0 waits as one does that reads a result, and the
 * others as they do when the GPU's queue is full. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void cuStreamSynchronize(void) {
    for (;;) usleep(20000);
}

static void cuLaunchKernel(void) {
    for (;;) usleep(20000);
}

int main(void) {
    puts("up");
    fflush(stdout);
    if (strcmp(getenv("RANK"), "0") == 0) cuStreamSynchronize();
    cuLaunchKernel();
}
