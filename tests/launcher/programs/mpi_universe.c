// Prints MPI_UNIVERSE_SIZE, and spawns one process that does the same. The arguments are the name to spawn,
// and the spawn's "path".
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    int* size = NULL;
    int is_set = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void*)&size, &is_set);
    printf("universe %d\n", is_set ? *size : -1);
    if (other == MPI_COMM_NULL) {
        MPI_Info info;
        MPI_Info_create(&info);
        if (argc > 2) MPI_Info_set(info, "path", argv[2]);
        MPI_Comm_spawn(argv[argc > 1], MPI_ARGV_NULL, 1, info, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    }
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
