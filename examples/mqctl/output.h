/* Buffered standard output that, unlike stdio, knows exactly how many bytes have left.
 * After the first failure it discards what it is given. */
#ifndef MQCTL_OUTPUT_H
#define MQCTL_OUTPUT_H

#include "report.h"

#define OUTPUT_MAX_NUMBER 20

struct output {
    uint64_t added; /* bytes, since the start */
    uint64_t written;
    int error;                  /* the errno of the first failure, or 0 */
    unsigned long unread_ioctl; /* counts what the reader has yet to read; 0 if not tracked */
    bool is_name_synced;
    size_t used;
    char buffer[64 * 1024];
};

void output_add(struct output *output, const void *data, size_t size);

void output_add_number(struct output *output, int64_t number);

/* Writes at most OUTPUT_MAX_NUMBER characters, with no NUL, and returns their end. */
char *output_format_number(char *at, int64_t number);

/* If standard output is a pipe or a Unix stream socket, makes each later flush wait until the
 * reader has read everything. Other sockets can't tell that, and are refused. */
enum status output_track_reader(struct output *output);

void output_flush(struct output *output);

/* If standard output is a file, puts what was written on stable storage, and the file's name too.
 * Returns false, and sets `error`, if that fails. */
bool output_sync(struct output *output);

/* Fails with EPIPE if the reader has gone, without having to write. */
void output_probe(struct output *output);

/* Reports the failure, if there was one. */
enum status output_status(const struct output *output);

#endif
