/* The calls of the API. mqctl-web(1) describes each. */
#ifndef WEB_ROUTES_H
#define WEB_ROUTES_H

#include "request.h"

/* Runs the call at this path. A request with a body is a POST. */
json_t *routes_run(struct request *request, const char *path);

#endif
