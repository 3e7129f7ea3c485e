"""libmq from Python, with ctypes alone. Each run appends its arguments, and prints what is new.

    python3 binding.py store tea rice
"""

import ctypes
import os
import sys
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_int, c_int32, c_int64
from ctypes import c_size_t, c_void_p

ANY_PARTITION = -1
ETIMEDOUT = -5


class Error(ctypes.Structure):
    _fields_ = [
        ("code", c_int),
        ("system_error", c_int),
        ("first_offset", c_int64),
        ("end_offset", c_int64),
        ("partition", c_int32),
        ("topic", c_char * 252),
        ("message", c_char * 1024),
    ]


class Bytes(ctypes.Structure):
    _fields_ = [("data", POINTER(c_char)), ("size", c_size_t)]


class Record(ctypes.Structure):
    _fields_ = [
        ("key", Bytes),
        ("value", Bytes),
        ("headers", c_void_p),
        ("header_count", c_size_t),
        ("timestamp", c_int64),
        ("options", c_void_p),
    ]


# A binding may stop short in a struct that the library hands out, or in one that has a `size`.
class Message(ctypes.Structure):
    _fields_ = [
        ("topic", c_char_p),
        ("partition", c_int32),
        ("offset", c_int64),
        ("timestamp", c_int64),
        ("key", Bytes),
        ("value", Bytes),
    ]


class ConsumerOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("start_at_end", c_bool), ("group", c_char_p)]


libmq = ctypes.CDLL("libmq.so.0")


def call(name: str, *arguments: object, allowed: int = 0) -> bool:
    """False if it has failed in the way that is allowed."""
    error = Error()
    code: int = libmq[f"libmq_{name}"](*arguments, byref(error))
    if code not in (0, allowed):
        sys.exit(error.message.decode(errors="replace"))
    return code == 0


def append(store: c_void_p, values: list[bytes]) -> None:
    producer = c_void_p()
    call("producer_open", store, None, byref(producer))
    for value in values:
        record = Record(value=Bytes(ctypes.create_string_buffer(value), len(value)))
        call("produce", producer, b"orders", ANY_PARTITION, byref(record))
    call("producer_close", producer)


def print_new(store: c_void_p) -> None:
    consumer = c_void_p()
    message = POINTER(Message)()
    options = ConsumerOptions(size=ctypes.sizeof(ConsumerOptions), group=b"billing")
    call("consumer_open", store, byref(options), byref(consumer))
    call("subscribe", consumer, b"orders")
    while call("poll", consumer, c_int64(0), byref(message), allowed=ETIMEDOUT):
        offset, value = message.contents.offset, message.contents.value
        sys.stdout.buffer.write(b"%d %s\n" % (offset, value.data[: value.size]))
    sys.stdout.flush()
    call("commit", consumer)
    call("consumer_close", consumer)


def main(path: bytes, values: list[bytes]) -> None:
    store = c_void_p()
    call("open", path, None, byref(store))
    call("topic_ensure", store, b"orders", None)
    append(store, values)
    print_new(store)
    call("close", store)


if __name__ == "__main__":
    words = [os.fsencode(word) for word in sys.argv[1:]] or [b"store"]
    main(words[0], words[1:])
