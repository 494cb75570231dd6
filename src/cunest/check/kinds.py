"""The kinds of fault, as `--ignore` takes them and SARIF's rules describe them."""

KINDS = {
    "host-deref": "Host code uses device memory.",
    "device-deref": "A kernel uses host memory.",
    "null-deref": "A null pointer is used.",
    "out-of-bounds": "An access or a copy passes the end of a block or a variable.",
    "use-after-free": "An access or a copy uses memory whose life has ended.",
    "double-free": "A block is freed twice.",
    "invalid-free": "A free is given a pointer that its allocator did not return.",
    "bad-copy": "A copy or a fill has the wrong direction, pitch or symbol.",
    "uninit-read": "A kernel reads memory that nothing has written.",
    "leak": "A block is never freed.",
    "heap-exhausted": "A kernel uses the null pointer that a full heap gave.",
    "bad-launch": "A launch has an impossible shape, size of shared memory or stream.",
    "misaligned": "A kernel's access is not aligned to its size.",
    "stack-overflow": "A thread needs more stack than it has.",
    "crash": "The program hit an invalid address.",
    "race": "Two GPU threads touch the same bytes, one of them writes, and nothing orders them.",
    "missing-sync": "The host or a stream uses memory that queued work may still be using.",
    "bad-barrier": "Threads wait at different barriers, or a mask leaves out its caller.",
}
