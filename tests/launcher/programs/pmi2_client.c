/* A program on Slurm's libpmi2. Each rank prints its rank, its left neighbour by key and by ring, what its
 * node's first rank set, and its app. The last aborts if there is an argument. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int status, const char* what) {
    if (status == PMI2_SUCCESS) return;
    fprintf(stderr, "%s: %d\n", what, status);
    exit(1);
}

int main(int argc, char** argv) {
    int spawned = 0, size = 0, rank = 0, app = 0, length = 0, found = 0, place = 0;
    char job[256], key[64], own[64], left[64], ring_left[64], ring_right[64], node[64];
    check(PMI2_Init(&spawned, &size, &rank, &app), "init");
    check(PMI2_Job_GetId(job, sizeof job), "job");
    if (argc > 1 && rank == size - 1) PMI2_Abort(1, argv[1]);
    snprintf(key, sizeof key, "key%d", rank);
    snprintf(own, sizeof own, "of;%d", rank);
    check(PMI2_KVS_Put(key, own), "put");
    check(PMI2_KVS_Fence(), "fence");
    snprintf(key, sizeof key, "key%d", (rank + size - 1) % size);
    check(PMI2_KVS_Get(job, PMI2_ID_NULL, key, left, sizeof left, &length), "get");
    check(PMIX_Ring(own, &place, &size, ring_left, ring_right, sizeof ring_left), "ring");
    if (strcmp(getenv("LOCAL_RANK"), "0") == 0)
        check(PMI2_Info_PutNodeAttr("first", own), "put for the node");
    check(PMI2_Info_GetNodeAttr("first", node, sizeof node, &found, 1), "get from the node");
    printf("%d %s %s %s %d\n", place, left, ring_left, node, app);
    return PMI2_Finalize();
}
