/* A plain PMIx client: put, fence, get. Rank 0 prints the sum of everyone's rank + 1.
 *
 *   pmix_client            a fence that collects the data
 *   pmix_client direct     one that does not, so that each get is a direct modex
 *   pmix_client pairs      ranks 2k and 2k+1 fence among themselves first
 *   pmix_client fences N   N more fences first, each after a put of 10 KB
 *   pmix_client bulk N K   each rank puts N bytes, checks those of every Kth rank, and says so
 *   pmix_client store      rank 0 first says if it has mapped the shared store
 *   pmix_client spawn      rank 0 first starts a job of three more
 *   pmix_client desert     the last rank finalizes and exits 0 without the fence
 *   pmix_client abort      the last rank aborts with 42
 *   pmix_client names      rank 0 publishes, the others wait for that; then a query, and a group of two
 *   pmix_client log        each rank logs a line to stdout, and one to stderr
 *   pmix_client log-flood  logs to stderr and stdout in turn; exits 3 if stdout refuses within 4 MiB, else 4
 */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(pmix_status_t status, const char* what) {
    if (status == PMIX_SUCCESS) return;
    fprintf(stderr, "%s: %s\n", what, PMIx_Error_string(status));
    exit(1);
}

static uint32_t get_number(pmix_proc_t owner, pmix_rank_t rank, const char* key) {
    pmix_value_t* value = NULL;
    owner.rank = rank;
    check(PMIx_Get(&owner, key, NULL, 0, &value), key);
    const uint32_t number = value->data.uint32;
    free(value);
    return number;
}

static pmix_status_t log_text(const char* stream, char* text) {
    pmix_info_t entry = {.value = {.type = PMIX_STRING, .data.string = text}};
    snprintf(entry.key, sizeof entry.key, "%s", stream);
    return PMIx_Log(&entry, 1, NULL, 0);
}

static void fence_often(long count, pmix_info_t* collect) {
    char text[10000] = "";
    for (long i = 0; i < count; ++i) {
        for (size_t at = 0; at + 1 < sizeof text; ++at) text[at] = (char)('!' + random() % 90);
        pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {text, sizeof text}};
        check(PMIx_Put(PMIX_GLOBAL, "text", &value), "put");
        check(PMIx_Commit(), "commit");
        check(PMIx_Fence(NULL, 0, collect, 1), "fence");
    }
}

static void expect(int holds, const char* what) {
    check(holds ? PMIX_SUCCESS : PMIX_ERROR, what);
}

static char* bytes_of(pmix_rank_t rank, size_t size) {
    char* const bytes = malloc(size);
    uint64_t state = rank + 1;
    for (size_t at = 0; at < size; ++at) {
        state = state * 6364136223846793005U + 1;
        bytes[at] = (char)(state >> 56);
    }
    return bytes;
}

static int exchange_bulk(pmix_proc_t self, uint32_t ranks, size_t size, uint32_t stride,
                         pmix_info_t* collect) {
    pmix_value_t mine = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes_of(self.rank, size), size}};
    check(PMIx_Put(PMIX_GLOBAL, "bulk", &mine), "put");
    free(mine.data.bo.bytes);
    check(PMIx_Commit(), "commit");
    check(PMIx_Fence(NULL, 0, collect, 1), "fence");
    /* From what the fence brought, and not by asking the owner. */
    pmix_info_t here = {.key = PMIX_IMMEDIATE, .value = {.type = PMIX_BOOL, .data.flag = true}};
    for (pmix_proc_t owner = self; (owner.rank += stride) < self.rank + ranks;) {
        pmix_proc_t peer = owner;
        peer.rank %= ranks;
        pmix_value_t* value = NULL;
        check(PMIx_Get(&peer, "bulk", &here, 1, &value), "get");
        char* const expected = bytes_of(peer.rank, size);
        expect(value->data.bo.size == size && memcmp(value->data.bo.bytes, expected, size) == 0, "the data");
        free(expected);
        free(value->data.bo.bytes);
        free(value);
    }
    printf("verified among %u\n", ranks);
    return PMIx_Finalize(NULL, 0);
}

static void mention_shared_store(void) {
    FILE* const maps = fopen("/proc/self/maps", "r");
    char line[4096] = "";
    while (fgets(line, sizeof line, maps) != NULL && strstr(line, "pmix_dstor_ds21") == NULL) {
    }
    if (!feof(maps)) puts("shared");
    fclose(maps);
}

static void use_names(pmix_proc_t self, uint32_t size) {
    pmix_info_t name = {.key = "answer", .value = {.type = PMIX_DOUBLE, .data.dval = 4.5}};
    pmix_info_t patience[2] = {{.key = PMIX_WAIT, .value = {.type = PMIX_INT}},
                               {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = 1}}};
    pmix_pdata_t found = {.key = "answer"};
    if (self.rank == 0) check(PMIx_Publish(&name, 1), "publish");
    check(PMIx_Lookup(&found, 1, patience, 1), "lookup");
    expect(found.value.data.dval == 4.5 && found.proc.rank == 0, "the name");
    expect(PMIx_Publish(&name, 1) == PMIX_ERR_DUPLICATE_KEY, "a second publish");
    check(PMIx_Fence(NULL, 0, NULL, 0), "fence");
    if (self.rank == 0) check(PMIx_Unpublish(NULL, NULL, 0), "unpublish");
    if (self.rank == 0) expect(PMIx_Lookup(&found, 1, patience, 2) == PMIX_ERR_TIMEOUT, "a lookup in vain");

    char* keys[] = {PMIX_QUERY_NAMESPACES, NULL};
    pmix_query_t query = {.keys = keys};
    pmix_info_t* results = NULL;
    size_t count = 0;
    check(PMIx_Query_info(&query, 1, &results, &count), "query");
    expect(count == 1 && strcmp(results->value.data.string, self.nspace) == 0, "the namespaces");

    pmix_proc_t members[2] = {self, self};
    pmix_info_t context = {.key = PMIX_GROUP_ASSIGN_CONTEXT_ID,
                           .value = {.type = PMIX_BOOL, .data.flag = true}};
    members[0].rank = 0;
    members[1].rank = size - 1;
    if (self.rank != 0 && self.rank != size - 1) return;
    check(PMIx_Group_construct("ends", members, 2, &context, 1, &results, &count), "group");
    check(PMIx_Group_destruct("ends", NULL, 0), "end of the group");
}

int main(int argc, char** argv) {
    const char* const mode = argc > 1 ? argv[1] : "";
    pmix_proc_t self;
    check(PMIx_Init(&self, NULL, 0), "init");
    const uint32_t size = get_number(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    if (self.rank == size - 1 && strcmp(mode, "desert") == 0) return PMIx_Finalize(NULL, 0);
    if (self.rank == size - 1 && strcmp(mode, "abort") == 0) PMIx_Abort(42, "no input", NULL, 0);
    if (strcmp(mode, "log") == 0) {
        check(log_text(PMIX_LOG_STDOUT, "news\n"), "log");
        check(log_text(PMIX_LOG_STDERR, "trouble"), "log");
    }
    if (strcmp(mode, "log-flood") == 0) {
        char line[4096] = "";
        memset(line, 'x', sizeof line - 1);
        for (int i = 0; i < 1024; ++i) {
            check(log_text(PMIX_LOG_STDERR, "."), "log");
            if (log_text(PMIX_LOG_STDOUT, line) != PMIX_SUCCESS) return 3;
        }
        return 4;
    }

    if (self.rank == 0 && strcmp(mode, "store") == 0) mention_shared_store();
    if (self.rank == 0 && strcmp(mode, "spawn") == 0) {
        pmix_app_t app = {.cmd = argv[0], .argv = (char*[]){argv[0], NULL}, .maxprocs = 3};
        pmix_nspace_t child;
        check(PMIx_Spawn(NULL, 0, &app, 1, child), "spawn");
    }
    if (strcmp(mode, "names") == 0) use_names(self, size);

    pmix_value_t mine = {.type = PMIX_UINT32, .data.uint32 = self.rank + 1};
    check(PMIx_Put(PMIX_GLOBAL, "number", &mine), "put");
    check(PMIx_Commit(), "commit");
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
    if (strcmp(mode, "bulk") == 0)
        return exchange_bulk(self, size, strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10), &collect);
    if (strcmp(mode, "pairs") == 0 && (self.rank | 1U) < size) {
        pmix_proc_t pair[2] = {self, self};
        pair[0].rank = self.rank & ~1U;
        pair[1].rank = self.rank | 1U;
        check(PMIx_Fence(pair, 2, &collect, 1), "fence of two");
    }
    if (strcmp(mode, "fences") == 0) fence_often(strtol(argv[2], NULL, 10), &collect);
    const int direct = strcmp(mode, "direct") == 0;
    check(PMIx_Fence(NULL, 0, direct ? NULL : &collect, direct ? 0 : 1), "fence");

    uint32_t sum = 0;
    for (pmix_rank_t rank = 0; rank < size; ++rank) sum += get_number(self, rank, "number");
    if (direct) check(PMIx_Fence(NULL, 0, NULL, 0), "last fence");
    if (self.rank == 0) printf("size %u sum %u\n", size, sum);
    check(PMIx_Finalize(NULL, 0), "finalize");
    return sum == size * (size + 1) / 2 ? 0 : 1;
}
