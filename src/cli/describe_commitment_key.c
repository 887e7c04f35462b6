#include <string.h>

#include "cli/command.h"
#include "proving/key.h"

Status describe_commitment_key(const StoreFile *file, Summary *summary) {
    CommitmentKey key;
    TRY(key_read(file, &key));
    summary_hex(summary, "id", &key.id, sizeof key.id);
    if (key_read_parts(file, &key) != STATUS_OK) {
        summary_text(summary, "warning", "%s", status_message());
        key.base = NULL;
    }
    summary_flag(summary, "hiding", key_hides(&key) && (!key.base || key_hides(key.base)));
    const CommitmentKey *counted = key_nearest_its_end(&key);
    if (counted->budget) {
        summary_count(summary, "budget", counted->budget);
        summary_count(summary, "proofs_made", key_slots_spent(counted));
    }
    if (key.base && key.base->budget && strcmp(key.base->path, key.path) != 0)
        summary_text(summary, "base_key", "%s", key.base->path);
    return STATUS_OK;
}
