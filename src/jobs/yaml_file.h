// Job and site files: YAML whose keys are the options of a table. Messages begin FILE:LINE.
#pragma once

#include <yaml.h>

#include "command/options.h"

typedef struct {
    Arena *arena;
    const char *path;
    yaml_document_t *document;
    yaml_node_t *root; // a mapping
} YamlFile;

// The keys and values of a mapping, or the items of a list, whose `key` and `name` are then NULL.
typedef struct {
    const yaml_node_t *key, *value;
    const char *name;
} YamlEntry;

Status yaml_file_load(Arena *arena, const char *path, YamlFile *file);
// Puts the node's place before the message, if `status` is a failure.
Status yaml_file_at(const YamlFile *file, const yaml_node_t *node, Status status);
size_t yaml_file_line(const yaml_node_t *node);

// An empty value has no entries.
Status yaml_file_entries(const YamlFile *file, const yaml_node_t *node, yaml_node_type_t type,
                         const YamlEntry **entries, size_t *count);
// The entry's value as it would be typed on a command line; NULL for a flag that is off.
// The items of a list are joined by commas for numbers, and by newlines for lines.
Status yaml_file_value(const YamlFile *file, const YamlEntry *entry, const Options *options,
                       const char **text);
// Sets an option for each key of the mapping, and checks that none is missing.
Status yaml_file_options(const YamlFile *file, const yaml_node_t *mapping, Options *options);
