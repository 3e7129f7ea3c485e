"""Amalgamates a small library whose files share names in every way, and runs the result.

    clashes.py GENERATOR COMPILER
"""

import shlex
import subprocess
import sys
from pathlib import Path

PUBLIC = """
#define LIBMQ_VERSION "1"
int libmq_a(void);
int libmq_b(void);
int libmq_c(void);
"""

COMMON = """
#include <libmq.h>
#include <stddef.h>
struct lmq_hooks { int (*run)(void); int link; };
struct lmq_opaque;
extern const int lmq_zero;
int lmq_peek(const struct lmq_opaque *opaque);
#define LMQ_PLACE(member) (int)offsetof(struct lmq_hooks, member)
#define LMQ_CALL() implied()
"""

# Each of these two is written twice, with @ as 1 and as 2.
PRIVATE = """
#include "common.h"
#define LMQ_LIMIT @
struct lmq_plan { char bytes[@]; };
static inline int lmq_helper(void) { return @; }
"""

TWIN = """
#include "private.h"
#include <string.h>
#define N @
#define PRIVATE static
#define TABLE(name) static const int name = sizeof name##_items / sizeof(int)
#define TEXT(name) #name
enum colour { RED = N, GREEN };
typedef struct item { int count, run; int (*format)(void); char room[RED]; } item;
static const int link = N, count = N;
static const int list_items[N] = {0};
TABLE(list);
PRIVATE int run(void) { return N; }
static int implied(void) { return N; }
static int (*const pointer)(void) = run;
__attribute__((format(printf, 1, 2))) static int format(const char *f, ...) { return *f ? N : 0; }

int libmq_NAME(void)
{
    const struct lmq_hooks hooks = {.run = run};
    const item one = {.count = count, .run = link, .format = pointer};
    const int all[] = {hooks.run(), one.count, one.run, one.format(), (int)sizeof one.room,
                       GREEN - 1, list, LMQ_CALL(), format("run"), LMQ_LIMIT, lmq_helper(),
                       (int)sizeof(struct lmq_plan)};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (all[i] != N)
            return -1;
    return LMQ_PLACE(link) > 0 && strcmp(TEXT(list), "list") == 0 ? N + lmq_zero : -1;
}
"""

# It has the twins' private names from the system, or as plain variables.
THIRD = """
#include "common.h"
#include <unistd.h>
struct lmq_opaque { int value; };
const int lmq_zero = 0;
int lmq_peek(const struct lmq_opaque *opaque) { return opaque->value; }
int libmq_c(void)
{
    const struct lmq_opaque N = {3};
    return link("", "") == -1 ? lmq_peek(&N) : -1;
}
"""

MAIN = """
#include "libmq.h"
int main(void) { return !(libmq_a() == 1 && libmq_b() == 2 && libmq_c() == 3); }
"""


def main(generator: str, compiler: str) -> None:
    files = {"libmq.h": PUBLIC, "lib/common.h": COMMON, "lib/third.c": THIRD, "main.c": MAIN}
    for name, number in (("a", "1"), ("b", "2")):
        files[f"lib/{name}/private.h"] = PRIVATE.replace("@", number)
        files[f"lib/{name}/twin.c"] = TWIN.replace("@", number).replace("NAME", name)
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    with open("libmq.c", "w") as output:
        subprocess.run([sys.executable, "-B", generator, "libmq.h", "lib"], stdout=output, check=True)
    subprocess.run([*shlex.split(compiler), "-Wall", "-Werror", "main.c", "libmq.c"], check=True)
    subprocess.run(["./a.out"], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
