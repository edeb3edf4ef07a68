"""How the kernel schedules a thread."""

# By the kernel's numbers, under the names of chrt's options.
POLICIES = {0: "other", 1: "fifo", 2: "rr", 3: "batch", 5: "idle", 6: "deadline", 7: "ext"}
REALTIME_POLICIES = ("fifo", "rr", "deadline")
