// A command's options, declared in a table that serves the command line, --help and job files.
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/status.h"

typedef enum {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_INPUT,   // a file or array that is read
    OPTION_OUTPUT,  // a file that is written, which may not be one of the inputs
    OPTION_PATH,    // any other path
    OPTION_NUMBER,  // a whole number in [min, max]; a max of 0 means no limit
    OPTION_NUMBERS, // the same, several, with commas between
    OPTION_LINES,   // text, which a YAML file may give as a list of lines
    OPTION_REAL,    // finite
    OPTION_CHOICE,  // one of the words in `value`, such as "mse|cross-entropy"
} OptionKind;

// A table ends with {0}. The option named "output" is also -o.
typedef struct {
    const char *name; // the long option, and the key in a job file
    OptionKind kind;
    const char *value; // what --help calls the value
    const char *help;
    const char *fallback; // the default, as it would be typed
    bool required;
    bool positional; // given bare on the command line; one a table
    uint64_t min, max;
    bool may_name_hub_model; // an input that may be OWNER/NAME, and so need not exist
    // It takes several values: the bare words after it, or a list in a job file. Each has a
    // setting.
    bool repeats;
} Option;

typedef struct {
    const Option *option;
    const char *text; // NULL if neither given nor defaulted
    bool given;
} Setting;

typedef struct {
    Arena *arena;
    Setting *settings;
    size_t count;
} Options;

// Values were checked when they were set. A name that is not in the tables aborts.
bool option_given(const Options *options, const char *name); // also a flag's value
const char *option_text(const Options *options, const char *name);
// All values of an option that repeats; `option_text` gives the first.
size_t option_texts(const Options *options, const char *name, const char ***texts);
uint64_t option_number(const Options *options, const char *name); // 0 if there is none
double option_real(const Options *options, const char *name);
size_t option_numbers(const Options *options, const char *name, const uint64_t **numbers);
// The word's position among the choices, or -1 if there is none.
int option_choice(const Options *options, const char *name);

// Refuses the option if it was given. `instead` ends the sentence "--NAME is for ...".
Status option_refuse(const Options *options, const char *name, const char *instead);

// Adds a table's options, but for names that are already there.
void options_add(Options *options, const Option *table);
// NULL if there is no such option.
Setting *options_find(const Options *options, const char *name);
// Messages put `prefix` before an option's name: "--" on the command line.
Status options_set(Options *options, const char *prefix, const char *name, const char *text);
Status options_refuse_unknown(const Options *options, const char *prefix, const char *name);
Status options_check_required(const Options *options, const char *prefix);
Status options_parse(Options *options, int count, char *const *arguments);

// The options that were given, as arguments that would give them again; ends with NULL.
const char **options_arguments(const Options *options, bool (*wanted)(const Option *));
// Prints the lines of --help for a table.
void options_print_help(const Option *table);
