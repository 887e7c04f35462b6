#include "cli/command.h"
#include "proving/key.h"

Status describe_commitment_key(const StoreFile *file, Summary *summary) {
    CommitmentKey key;
    TRY(key_read(file, &key));
    summary_hex(summary, "id", &key.id, sizeof key.id);
    summary_flag(summary, "hiding", key_hides(&key));
    if (key.budget) {
        summary_count(summary, "budget", key.budget);
        summary_count(summary, "proofs_made", key_slots_spent(&key));
    }
    return STATUS_OK;
}
