#include "server.h"

#include "guard.h"
#include "routes.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CONNECTIONS 128U
#define IDLE_SECONDS 20U
#define MAX_HEAD_BYTES ((size_t)32 << 10)
#define MAX_BODY_BYTES ((size_t)2 << 20)
#define JSON_TYPE "application/json"

/* The pages run only their own scripts, and those can't turn text into markup. */
static const char *const safety_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

/* A request that was admitted, from its head until its answer. */
struct upload {
    const char *path;
    size_t size;
    size_t expected;
    char data[];
};

/* ---- Answers ---- */

/* `name` and `value` are one more header, or NULL. */
static enum MHD_Result send_response(const struct request *request, unsigned status,
                                     struct MHD_Response *response, const char *name,
                                     const char *value)
{
    bool is_whole = response && MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                                                        request->content_type);
    for (size_t i = 0; is_whole && i < sizeof safety_headers / sizeof *safety_headers; i++)
        is_whole = MHD_add_response_header(response, safety_headers[i][0], safety_headers[i][1]);
    is_whole = is_whole && (!name || MHD_add_response_header(response, name, value));
    const enum MHD_Result result =
        is_whole ? MHD_queue_response(request->connection, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *copy_of(const void *data, size_t size)
{
    return MHD_create_response_from_buffer(size, (void *)(uintptr_t)data, /* NOLINT: only read */
                                           MHD_RESPMEM_MUST_COPY);
}

/* Sends the request's failure if it has one, or else its bytes or `value`. */
static enum MHD_Result answer(struct request *request, json_t *value)
{
    if (!value && !request->bytes)
        refuse_as(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
    const unsigned status = has_failed(request) ? failure_status(request) : MHD_HTTP_OK;
    if (has_failed(request)) {
        json_decref(value);
        value = json_pack("{s:o}", "error", document_message(request->error.message));
    }
    if (value) {
        free(request->bytes);
        request->bytes = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(6));
        request->size = request->bytes ? strlen(request->bytes) : 0;
        request->content_type = JSON_TYPE;
        json_decref(value);
    }
    struct MHD_Response *response =
        request->bytes
            ? MHD_create_response_from_buffer(request->size, request->bytes, MHD_RESPMEM_MUST_FREE)
            : NULL;
    if (!response)
        free(request->bytes);
    return send_response(request, status, response,
                         status == MHD_HTTP_UNAUTHORIZED ? MHD_HTTP_HEADER_WWW_AUTHENTICATE : NULL,
                         "Bearer");
}

static const char *type_of(const char *name)
{
    const char *extension = strrchr(name, '.');
    return strcmp(extension, ".html") == 0  ? "text/html; charset=utf-8"
           : strcmp(extension, ".css") == 0 ? "text/css; charset=utf-8"
           : strcmp(extension, ".js") == 0  ? "text/javascript; charset=utf-8"
                                            : "image/svg+xml";
}

static enum MHD_Result get(struct request *request, const char *path)
{
    /* The pages' addresses are relative, so theirs must end in a slash. */
    if (!*path) {
        char location[MAX_TOKEN + 2];
        snprintf(location, sizeof location, "%s/", request->web->token);
        request->content_type = "text/plain";
        return send_response(request, MHD_HTTP_FOUND, copy_of("", 0), MHD_HTTP_HEADER_LOCATION,
                             location);
    }
    for (const struct page_file *file = page_files; file->name; file++) {
        if (strcmp(path[1] ? path + 1 : "index.html", file->name) == 0) {
            request->content_type = type_of(file->name);
            return send_response(request, MHD_HTTP_OK, copy_of(file->data, file->size), NULL, NULL);
        }
    }
    return answer(request, routes_run(request, path));
}

/* ---- Bodies ---- */

/* Returns NULL if the request is refused. No form can send JSON's type, so no form can post. */
static struct upload *read_head(struct request *request, const char *path)
{
    struct MHD_Connection *connection = request->connection;
    const char *type = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Type");
    const char *length = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
    const unsigned long long size = length ? strtoull(length, NULL, 10) : 0;
    if (MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Transfer-Encoding"))
        refuse_as(request, MHD_HTTP_LENGTH_REQUIRED, "a body needs a Content-Length");
    else if (size > MAX_BODY_BYTES)
        refuse_as(request, MHD_HTTP_CONTENT_TOO_LARGE,
                  "a body may have %zu bytes; send a larger record with mqctl produce",
                  MAX_BODY_BYTES);
    else if (size > 0 && (!type || strncasecmp(type, JSON_TYPE, strlen(JSON_TYPE)) != 0))
        refuse_as(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                  "a body needs the header \"Content-Type: " JSON_TYPE "\"");
    struct upload *upload = has_failed(request) ? NULL : malloc(sizeof *upload + (size_t)size);
    if (upload)
        *upload = (struct upload){.path = path, .expected = (size_t)size};
    return upload;
}

static enum MHD_Result finish_post(struct request *request, const struct upload *upload)
{
    json_error_t error = {0};
    json_t *value = NULL;
    request->buffers = json_array();
    request->body = upload->size == 0 ? json_object()
                                      : json_loadb(upload->data, upload->size,
                                                   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (json_is_object(request->body))
        value = routes_run(request, upload->path);
    else
        refuse(request, "the body must be a JSON object%s%s", *error.text ? ": " : "", error.text);
    json_decref(request->body);
    json_decref(request->buffers);
    return answer(request, value);
}

/* ---- libmicrohttpd's callbacks ---- */

/* This is called with the head, then with each piece of the body, and then once more. */
static enum MHD_Result on_request(void *web, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **context)
{
    struct request request = {.web = web, .connection = connection};
    struct upload *upload = *context;
    const bool is_post = strcmp(method, MHD_HTTP_METHOD_POST) == 0;
    (void)version;
    if (upload && *piece_size > 0) {
        if (*piece_size > upload->expected - upload->size)
            return MHD_NO;
        memcpy(upload->data + upload->size, piece, *piece_size);
        upload->size += *piece_size;
        *piece_size = 0;
        return MHD_YES;
    }
    if (upload)
        return is_post ? finish_post(&request, upload) : get(&request, upload->path);

    const char *path = guard_admit(&request, url);
    if (!is_post && strcmp(method, MHD_HTTP_METHOD_GET) != 0 &&
        strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        refuse_as(&request, MHD_HTTP_METHOD_NOT_ALLOWED, "views are GETs, and changes are POSTs");
    *context = has_failed(&request) ? NULL : read_head(&request, path);
    return *context ? MHD_YES : answer(&request, NULL);
}

static void on_completed(void *web, struct MHD_Connection *connection, void **context,
                         enum MHD_RequestTerminationCode code)
{
    (void)web;
    (void)connection;
    (void)code;
    free(*context);
    *context = NULL;
}

struct MHD_Daemon *server_start(struct web *web, int fd)
{
    return MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, on_request,
        web, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_COMPLETED, on_completed, web,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_HEAD_BYTES, MHD_OPTION_THREAD_STACK_SIZE,
        (size_t)1 << 20, MHD_OPTION_END);
}
