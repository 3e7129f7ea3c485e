/* Who may ask. Any user of the machine can reach loopback, and so can any page in a browser. */
#ifndef WEB_GUARD_H
#define WEB_GUARD_H

#include "request.h"
#include "web.h"

/* Makes a random token. With a `path`, it takes the one in that file, or else makes the file. */
enum status guard_choose_token(const char *path, char token[MAX_TOKEN + 1]);

/* Checks the token, Host and Origin. Returns the rest of the path, which is "" or starts with a
 * slash. Returns NULL if the request is refused. */
const char *guard_admit(struct request *request, const char *path);

#endif
