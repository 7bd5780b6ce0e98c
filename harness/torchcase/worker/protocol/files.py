"""The files in a job's folder, through which the host and the job's process talk."""

import errno
import os

JOB_FILE = "job.json"
# A line for the `Answer` without its calls. Then one for each call, with the fields that the last one had
# otherwise: so neither side holds all the text, and what stays the same is held once.
ANSWER_FILE = "answer.jsonl"
TENSOR_FILE = "tensors.bin"
# The answer to an `InfoJob` or a `ListingJob`, as JSON.
REPLY_FILE = "reply.json"
# The process id, then a line for each stage entered: all that is left after a crash.
PROGRESS_FILE = "progress"
STACK_FILE = "stack"
# For a rank: how many collectives it has started in each process group, as JSON.
COLLECTIVES_FILE = "collectives"
# With `--watch`: entries of a kind and a name, each ended by a NUL. A file is `read` or `written`, or
# inherited as `server` or `preloaded`. An `import` names a module, found or not.
READINGS_FILE = "readings"
# The exit status of a worker that cannot write its own files.
CANNOT_WRITE = 117


def no_room_in(text: str) -> str:
    """Returns the system's words for a full disk, if they stand in an exception or a compiler's message."""
    signs = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "File size limit exceeded")
    return next((sign for sign in signs if sign in text), "")
