#include "output/precious.h"

#include <string.h>

#include "files/models.h"

Status check_replaceable(Cluster *cluster, const char *path, const char *format) {
    static const char *const precious[] = {KEY_FORMAT, PUBLIC_MODEL_FORMAT, DATA_FORMAT};
    Arena arena = {0};
    StoreFile file;
    Status status = STATUS_OK;
    if (cluster->rank == 0 && store_is_ours(path) &&
        store_open(&arena, path, NULL, 0, &file) == STATUS_OK && strcmp(file.format, format) != 0)
        for (size_t i = 0; i < COUNT_OF(precious); i++)
            if (strcmp(file.format, precious[i]) == 0)
                status =
                    FAIL(STATUS_BAD_INPUT,
                         "%s is a %s, which cannot be made again; name another file for the result",
                         path, precious[i]);
    arena_free(&arena);
    return cluster_agree(cluster, status);
}
