// A tuned model's file need not copy a large frozen base: it can name the file that has it.
#pragma once

#include "files/models.h"

// A file names another twice: from its own directory, which serves if they move together, and in
// full, which serves if it moves alone. Gives those two paths, to be tried in that order.
Status reference_read(const StoreFile *file, const char *object, const char *name,
                      const char *paths[2]);

bool model_refers_to_base(const StoreFile *file);
// Sets `model->base`. A file that has been copied or touched since must still have the checksum.
Status base_open(Model *model);
// Of the frozen weights, against accidents: the commitment is what binds them.
Status base_checksum(const Model *model, Digest *checksum);
