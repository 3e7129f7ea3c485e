/* stored-maker NAME DIRECTORY: follows a recipe, and writes its store to a new directory. */
#include "base/bytes.h"
#include "io/file.h"
#include "stored/recipes.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static const struct {
    const char *name;
    void (*make)(struct sim *sim);
} recipes[] = {{"v2", make_v2}, {"v2-buckets", make_v2_buckets}};

void test_abort(const char *report)
{
    fprintf(stderr, "%s\n", report);
    exit(EXIT_FAILURE);
}

/* NOLINTNEXTLINE(misc-no-recursion): a store is two levels deep */
static void write_out(const struct sim_node *node, const char *path)
{
    test_context("writing %s", path);
    if (node->is_directory) {
        REQUIRE(mkdir(path, 0777) == 0);
        for (size_t i = 0; i < node->names.count; i++)
            write_out(node->names.items[i].node, lmq_path(path, node->names.items[i].name).text);
        return;
    }
    FILE *file = fopen(path, "wb");
    REQUIRE(file && (node->seen.size == 0 || fwrite(node->seen.data, node->seen.size, 1, file)));
    REQUIRE(fclose(file) == 0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    for (size_t i = 0; i < LMQ_COUNT(recipes); i++) {
        if (strcmp(argv[1], recipes[i].name) != 0)
            continue;
        struct sim sim;
        recipes[i].make(&sim);
        write_out(sim_find(sim.disk.root, "store"), argv[2]);
        sim_free(&sim);
        return EXIT_SUCCESS;
    }
    test_fail(__FILE__, __LINE__, "there is no recipe called %s", argv[1]);
}
