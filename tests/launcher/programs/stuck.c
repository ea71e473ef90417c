/* Rank 1 hangs as its argument says: read, spin, receive, event or handler. The others wait in a fence. */
#include <pmix.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile sig_atomic_t forever = 1;

static void load_shard(void) {
    int ends[2];
    char byte = 0;
    if (pipe(ends) != 0 || read(ends[0], &byte, 1) != 1) abort();
}

static void converge(void) {
    while (forever) continue;
}

/* rankrun does not pause a thread in this call or the next, and so does not get its registers. */
static void receive_batch(void) {
    int ends[2];
    char byte = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || recv(ends[0], &byte, 1, 0) != 1) abort();
}

/* syscall() has no frame of its own, so on aarch64 only a register says who called it. */
static void await_event(void) {
    struct epoll_event event;
    if (syscall(SYS_epoll_pwait, epoll_create1(0), &event, 1, -1, NULL, 0) != 1) abort();
}

static void on_alarm(int signal) {
    (void)signal;
    load_shard();
}

static void step(const char* how) {
    if (strcmp(how, "read") == 0) load_shard();
    if (strcmp(how, "receive") == 0) receive_batch();
    if (strcmp(how, "event") == 0) await_event();
    if (strcmp(how, "handler") == 0) {
        signal(SIGALRM, on_alarm);
        ualarm(100000, 0);
    }
    converge();
}

int main(int argc, char** argv) {
    pmix_proc_t self;
    if (argc < 2 || PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS) return 1;
    puts("up");
    fflush(stdout);
    if (self.rank == 1) step(argv[1]);
    return PMIx_Fence(NULL, 0, NULL, 0);
}
