#include "output/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/arith/scalar.h"

enum { SHARES_A_ROUND = 1 << 10 };

typedef struct {
    const char *name;
    size_t blocks;
    BlockSum *sums; // rank 0's, once they are gathered
} Account;

// What one piece adds to one block.
typedef struct {
    uint64_t dataset, block;
    BlockSum sum;
} Share;

struct Ledger {
    Arena *arena;
    LIST(Account) accounts;
    LIST(Share) shares;
};

static void release(void *object) {
    Ledger *ledger = object;
    free(ledger->accounts.items);
    free(ledger->shares.items);
}

Ledger *ledger_new(Arena *arena) {
    Ledger *ledger = ARENA_ALLOC(arena, Ledger, 1);
    ledger->arena = arena;
    arena_defer(arena, release, ledger);
    return ledger;
}

size_t ledger_declare(Ledger *ledger, const char *dataset, size_t bytes) {
    if (!ledger)
        return 0;
    const char *name =
        arena_printf(ledger->arena, CHECKSUMS_GROUP "/%s", dataset + (*dataset == '/'));
    return LIST_PUSH(ledger->accounts,
                     (Account){.name = name, .blocks = checksum_blocks(0, bytes)});
}

void ledger_record(Ledger *ledger, size_t dataset, size_t offset, const void *data, size_t bytes) {
    if (!ledger)
        return;
    const size_t blocks = checksum_blocks(offset, bytes);
    BlockSum *sums = HOST_ALLOC(BlockSum, blocks);
    checksum_add(sums, offset, data, bytes);
    for (size_t i = 0; i < blocks; i++)
        LIST_PUSH(ledger->shares, (Share){dataset, offset / CHECKSUM_BLOCK_BYTES + i, sums[i]});
    free(sums);
}

static void credit(Ledger *ledger, const Share *shares, size_t count) {
    for (const Share *share = shares; share < shares + count; share++) {
        if (!share->sum.plain) // zeros, or the padding of a round
            continue;
        BlockSum *sum = &ledger->accounts.items[share->dataset].sums[share->block];
        sum->plain += share->sum.plain;
        sum->weighted += share->sum.weighted;
    }
}

// In rounds, which bound the memory on any number of ranks.
static void gather(Ledger *ledger, Cluster *cluster) {
    const size_t ranks = (size_t)cluster->size, count = ledger->shares.count;
    Share *all = HOST_ALLOC(Share, ranks * SHARES_A_ROUND);
    for (size_t done = 0; cluster_any(cluster, done < count); done += SHARES_A_ROUND) {
        Share mine[SHARES_A_ROUND] = {0};
        if (done < count)
            memcpy(mine, ledger->shares.items + done,
                   min_size(SHARES_A_ROUND, count - done) * sizeof *mine);
        cluster_host_all_gather(cluster, all, mine, sizeof mine);
        if (cluster->rank == 0)
            credit(ledger, all, ranks * SHARES_A_ROUND);
    }
    free(all);
}

void ledger_write(Ledger *ledger, Cluster *cluster, Output *output) {
    if (!ledger)
        return;
    Account *const accounts = ledger->accounts.items;
    for (size_t i = 0; cluster->rank == 0 && i < ledger->accounts.count; i++) {
        accounts[i].sums = ARENA_ALLOC(ledger->arena, BlockSum, accounts[i].blocks);
        for (size_t block = 0; block < accounts[i].blocks; block++)
            accounts[i].sums[block] = BLOCK_SUM_START;
    }
    gather(ledger, cluster);
    for (size_t i = 0; i < ledger->accounts.count; i++)
        output_put(output, accounts[i].name, ELEMENT_U64, 2, (size_t[]){accounts[i].blocks, 2},
                   accounts[i].sums);
}
