/* Rank 1 crashes as its argument says: segv, abort, thread, overflow or call. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int* volatile nowhere;

static void* store(void* unused) {
    *nowhere = 1;
    return unused;
}

static int recurse(int depth) {
    return nowhere != NULL ? 0 : recurse(depth + 1) + 1;
}

int main(int argc, char** argv) {
    pthread_t thread;
    if (argc < 2 || strcmp(getenv("RANK"), "1") != 0) pause();
    if (strcmp(argv[1], "abort") == 0) abort();
    if (strcmp(argv[1], "overflow") == 0) recurse(0);
    if (strcmp(argv[1], "thread") == 0 && pthread_create(&thread, NULL, store, NULL) == 0) pause();
    if (strcmp(argv[1], "call") == 0) ((void (*)(void))nowhere)();
    store(NULL);
}
