/* The flags of mqctl web, which the program mqctl-web reads too. */
#ifndef MQCTL_WEB_H
#define MQCTL_WEB_H

#include "../arguments.h"

enum {
    WEB_LISTEN,
    WEB_READ_ONLY,
    WEB_ALLOW_REMOTE,
    WEB_TOKEN_FILE
};

#endif
