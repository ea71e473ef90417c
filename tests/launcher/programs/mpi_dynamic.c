/* What an MPI asks of its launcher beyond starting. Rank 0 prints the result.
 *
 *   mpi_dynamic spawn N [HOST]   spawns N, which run in the folder "sub" if there is one, and spawn one more
 *   mpi_dynamic spawn-idle N     spawns N; all say "up" and wait
 *   mpi_dynamic spawn-missing    tries to spawn a program that does not exist
 *   mpi_dynamic connect          the even ranks publish a port and accept, and the odd ones connect
 *   mpi_dynamic session          makes a communicator from a session, and one from a part of its group
 *   mpi_dynamic apps             everyone's MPI_APPNUM
 *   mpi_dynamic locality         how many ranks share its NUMA node and its socket
 *   mpi_dynamic ulfm [wait]      the last rank kills itself, or waits to be killed; the others shrink and go
 * on
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static int rank_in(MPI_Comm comm) {
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static void report(const char* what, MPI_Comm comm) {
    int size = 0;
    int sum = rank_in(comm) + 1;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    if (rank_in(comm) == 0) printf("%s size %d sum %d\n", what, size, sum);
    fflush(stdout);
}

static void merge_and_leave(const char* what, MPI_Comm other_side, int high) {
    MPI_Comm all;
    MPI_Intercomm_merge(other_side, high, &all);
    report(what, all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other_side);
}

static MPI_Comm spawn(const char* program, char* mode, int count, const char* host) {
    char* arguments[] = {mode, "two words", NULL};
    MPI_Comm children;
    MPI_Info info;
    MPI_Info_create(&info);
    if (host != NULL) MPI_Info_set(info, "host", host);
    if (access("sub", X_OK) == 0) MPI_Info_set(info, "wdir", "sub");
    MPI_Comm_spawn(program, arguments, count, info, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return children;
}

static void idle(void) {
    puts("up");
    fflush(stdout);
    for (;;) pause();
}

static void be_child(char** argv, MPI_Comm parent) {
    char folder[4096] = "";
    if (strcmp(argv[1], "idle") == 0) idle();
    if (strcmp(argv[2], "two words") != 0 || getcwd(folder, sizeof folder) == NULL) exit(3);
    if (strcmp(argv[1], "child") == 0) {
        if (rank_in(MPI_COMM_WORLD) == 0) printf("in %s\n", strrchr(folder, '/') + 1);
        merge_and_leave("grandchildren", spawn(argv[0], "grandchild", 1, NULL), 0);
    }
    merge_and_leave("", parent, 1);
}

static void connect_halves(void) {
    const int odd = rank_in(MPI_COMM_WORLD) % 2;
    const int first = rank_in(MPI_COMM_WORLD) == 0;
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm half;
    MPI_Comm other;
    MPI_Comm_split(MPI_COMM_WORLD, odd, 0, &half);
    if (first) MPI_Open_port(MPI_INFO_NULL, port);
    if (first) MPI_Publish_name("service", MPI_INFO_NULL, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (odd) MPI_Lookup_name("service", MPI_INFO_NULL, port);
    (odd ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &other);
    merge_and_leave("connected", other, odd);
    if (first) MPI_Unpublish_name("service", MPI_INFO_NULL, port);
}

static int use_session(void) {
#ifdef MPI_SESSION_NULL
    const int last_two[] = {1, 2};
    MPI_Session session;
    MPI_Group groups[2];
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &groups[0]);
    MPI_Group_incl(groups[0], 2, last_two, &groups[1]);
    for (int i = 0; i < 2; ++i) {
        const char* const name = i == 0 ? "all" : "part";
        int rank = 0;
        MPI_Comm comm;
        MPI_Group_rank(groups[i], &rank);
        if (rank == MPI_UNDEFINED) continue;
        MPI_Comm_create_from_group(groups[i], name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        report(name, comm);
        MPI_Comm_free(&comm);
    }
    for (int i = 0; i < 2; ++i) MPI_Group_free(&groups[i]);
    return MPI_Session_finalize(&session);
#else
    return 4;
#endif
}

static void list_apps(int size) {
    int* own = NULL;
    int found = 0;
    int* const all = calloc((size_t)size, sizeof *all);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &own, &found);
    MPI_Gather(own, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < size && rank_in(MPI_COMM_WORLD) == 0; ++i)
        printf("%d%c", all[i], i + 1 < size ? ' ' : '\n');
    free(all);
}

static void split_by_locality(void) {
#ifdef OPEN_MPI
    MPI_Comm near;
    MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_NUMA, 0, MPI_INFO_NULL, &near);
    report("numa", near);
    MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_SOCKET, 0, MPI_INFO_NULL, &near);
    report("socket", near);
#endif
}

static void outlive_a_rank(int size, int waits) {
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
    MPI_Comm survivors;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    report("before", MPI_COMM_WORLD);
    if (rank_in(MPI_COMM_WORLD) == size - 1) waits ? idle() : (void)raise(SIGKILL);
    while (MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS) {
    }
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    report("after", survivors);
#else
    exit(4 + 0 * size * waits);
#endif
}

int main(int argc, char** argv) {
    const char* const mode = argv[1];
    int size = 0;
    MPI_Comm parent;
    if (strcmp(mode, "session") == 0) return use_session();
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) be_child(argv, parent);
    if (strcmp(mode, "spawn") == 0)
        merge_and_leave("children", spawn(argv[0], "child", atoi(argv[2]), argv[3]), 0);
    if (strcmp(mode, "spawn-idle") == 0) spawn(argv[0], "idle", atoi(argv[2]), NULL), idle();
    if (strcmp(mode, "spawn-missing") == 0) spawn("./missing", "child", 1, NULL);
    if (strcmp(mode, "connect") == 0) connect_halves();
    if (strcmp(mode, "apps") == 0) list_apps(size);
    if (strcmp(mode, "locality") == 0) split_by_locality();
    if (strcmp(mode, "ulfm") == 0) outlive_a_rank(size, argc > 2);
    return MPI_Finalize();
}
