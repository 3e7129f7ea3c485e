/* One request to the API: its parameters, the fields of its body, and its failure.
 *
 * The first failure is kept. So a handler can read several parameters, and then check once. */
#ifndef WEB_REQUEST_H
#define WEB_REQUEST_H

#include "../mqctl/document.h"

#include <microhttpd.h>

struct web;

struct request {
    struct web *web;
    struct MHD_Connection *connection;
    json_t *body;              /* the object of a POST, or NULL */
    struct libmq_store *store; /* the handle that the route asks for, or NULL */
    json_t *buffers;           /* keeps what field_bytes() has decoded */

    struct libmq_error error; /* its code is 0 until something fails */
    struct libmq_error cause; /* for a call to fill; see outcome() */
    unsigned status;          /* the HTTP status of that failure, or 0 to choose by its code */

    /* An answer that is not JSON. The server frees the bytes. */
    const char *content_type;
    char *bytes;
    size_t size;
};

/* Returns the answer, or NULL after a failure. NULL with no failure means that memory ran out. */
typedef json_t *handler_fn(struct request *request);

static inline bool has_failed(const struct request *request)
{
    return request->error.code != 0;
}

/* Takes the result of a call that was given `cause`, and returns it. */
static inline int outcome(struct request *request, int rc)
{
    if (rc != 0 && !has_failed(request))
        request->error = request->cause;
    return rc;
}

/* These return NULL, for a handler to return. The first is for bad input. */
json_t *refuse(struct request *request, const char *format, ...) PRINTF_LIKE(2);
json_t *refuse_as(struct request *request, unsigned status, const char *format, ...) PRINTF_LIKE(3);

unsigned failure_status(const struct request *request);

/* ---- The query. These give `absent`, or NULL, for a parameter that is missing or empty. ---- */

const char *parameter_text(struct request *request, const char *name);
struct libmq_bytes parameter_bytes(const struct request *request, const char *name);
int64_t parameter_number(struct request *request, const char *name, int64_t max, int64_t absent);

/* The same, but a missing one fails the request, and gives "". */
const char *parameter_required(struct request *request, const char *name);

/* The part of a long list that `skip` and `limit` choose. */
struct page {
    size_t skip;
    size_t end;
};

struct page parameter_page(struct request *request);

static inline bool page_has(struct page page, size_t index)
{
    return index >= page.skip && index < page.end;
}

/* ---- The body. A field that is null counts as missing. ---- */

/* Returns NULL if the field is missing, or has another type, which fails the request. */
json_t *field_of_type(struct request *request, const char *name, json_type type);
bool field_switch(struct request *request, const char *name);
int64_t field_number(struct request *request, const char *name, int64_t min, int64_t max,
                     int64_t absent);

/* These two take a value in the body, which `name` describes. Text can't hold a NUL. Bytes are a
 * string, or {"base64": "..."}, and last as long as the request. */
const char *field_text(struct request *request, const json_t *value, const char *name);
struct libmq_bytes field_bytes(struct request *request, const json_t *value, const char *name);

/* ---- Words for people ---- */

struct phrase {
    char text[96];
};

/* As in "1 job" and "12,500 jobs". */
struct phrase counted(int64_t count, const char *noun);

#endif
