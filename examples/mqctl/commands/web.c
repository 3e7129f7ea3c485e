/* The server is a program of its own, so that other commands neither need nor load its libraries.
 */
#include "web.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROGRAM "mqctl-web"

static enum status web(const struct arguments *arguments)
{
    char self[PATH_MAX];
    char program[PATH_MAX + sizeof PROGRAM] = PROGRAM;
    if (realpath("/proc/self/exe", self))
        snprintf(program, sizeof program, "%s/" PROGRAM, dirname(self));
    execvp(program, arguments->argv);
    return FAIL("cannot run %s: %s%s", program, strerror(errno),
                errno == ENOENT ? "; it is built only where libmicrohttpd is installed" : "");
}

const struct command web_command = {
    .name = "web",
    .summary = "show the store live in a browser",
    .details = "Serves pages that show and manage the store, a JSON API and Prometheus's\n"
               "metrics, until it is interrupted. It prints the address to open. That has a\n"
               "token in it, and whoever has the token can read and change the store.\n"
               "The manual is mqctl-web(1).",
    .operands = {"STORE"},
    .required_operands = 1,
    .flags =
        {
            [WEB_LISTEN] = {"listen", "HOST:PORT",
                            .help = "127.0.0.1:8080 by default; port 0 picks one"},
            [WEB_READ_ONLY] = {"read-only", .help = "refuse every change"},
            [WEB_ALLOW_REMOTE] = {"allow-remote",
                                  .help = "allow an address or a name beyond loopback"},
            [WEB_TOKEN_FILE] = {"token-file", "FILE",
                                .help = "keep the token in FILE, from one run to the next"},
        },
    .run = web,
};
