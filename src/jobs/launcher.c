#include "jobs/launcher.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "command/programs.h"
#include "kernels/arith/scalar.h"

bool launcher_is(Arena *arena, const char *launcher, const char *program) {
    launcher += strspn(launcher, " \t\n");
    char *first = arena_printf(arena, "%.*s", (int)strcspn(launcher, " \t\n"), launcher);
    return strcmp(basename(first), program) == 0;
}

const char **launcher_arguments(const JobFile *job, LaunchPlan plan) {
    const Options *outer = job->source.options;
    Arena *arena = outer->arena;
    LIST(const char *) words = {0};
    char *rest = arena_printf(arena, "%s", plan.launcher ? plan.launcher : "");
    for (const char *word; (word = strsep(&rest, " \t\n"));)
        if (*word)
            LIST_PUSH(words, word);
    if (words.count && launcher_is(arena, words.items[0], "srun")) {
        // srun would spread a small step over the whole allocation.
        if (plan.ranks_a_node)
            LIST_PUSH(words,
                      arena_printf(arena, "--nodes=%zu", div_ceil(plan.ranks, plan.ranks_a_node)));
        LIST_PUSH(words, arena_printf(arena, "--ntasks=%zu", (size_t)plan.ranks));
    } else if (words.count) {
        LIST_PUSH(words, "-n");
        LIST_PUSH(words, arena_printf(arena, "%zu", (size_t)plan.ranks));
    }
    LIST_PUSH(words, program_path(arena));
    LIST_PUSH(words, "run");
    LIST_PUSH(words,
              arena_printf(arena, "%s%s", *job->file_name == '-' ? "./" : "", job->file_name));
    if (plan.argument)
        LIST_PUSH(words, plan.argument);
    for (const char **word = options_arguments(outer, option_passes_to_steps); *word; word++)
        LIST_PUSH(words, *word);
    LIST_PUSH(words, NULL);
    arena_defer(arena, free, words.items);
    return words.items;
}
