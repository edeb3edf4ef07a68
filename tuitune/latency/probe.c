/*
 * Times a cache line's journey between two CPUs, or the gaps in one CPU's time. All else about measuring is in Python.
 *
 *   tuitune-probe cas|load-store DEADLINE_MS
 *
 * Each line of input holds pairs of CPUs. The answers come together, one line a pair, so that the reader
 * sleeps while pairs are timed:
 *
 *   ok PS...     half a round trip in picoseconds, for each burst
 *   refused CPU  the kernel will not run a thread there
 *   moved CPU    the thread found itself on another CPU
 *   held CPU     the deadline passed, and the thread there had hardly run; the probe then exits
 *   late CPU     the same, but both threads had run, only not at the same time
 *
 *   tuitune-probe gaps CPU SHORTEST_NS MOST_SECONDS
 *
 * It says "ready", and spins there from a line of input until SIGTERM. Then it prints, in nanoseconds, the sum of the
 * gaps, the longest, and one turn of its loop; and a line for each bucket in use, with its upper bound and its count.
 */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BURSTS = 32, ROUND_TRIPS = 48, WARM_UP = 4, MAX_CPUS = 8192 };

/* Twice the usual line: some CPUs fetch lines in pairs, and some have lines this long. */
struct line { _Alignas(128) atomic_uint value; };
struct court { struct line serve, reply; };
struct player { pthread_t thread; int cpu; bool moved; };

static struct player players[2]; /* the first serves and keeps the time */
static struct court *courts;     /* one for each burst */
static struct line started, ready, playing;
static long long picoseconds[BURSTS], clock_cost = 1000000;
static bool use_cas;

static long long read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long time_run(const struct player *player) {
    clockid_t clock;
    pthread_getcpuclockid(player->thread, &clock);
    return read_clock(clock);
}

static void futex(struct line *line, int operation, unsigned value, const struct timespec *timeout) {
    syscall(SYS_futex, &line->value, operation, value, timeout, NULL, 0);
}

static bool pin(const struct player *player, int cpu) {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE] = {0};
    CPU_SET_S(cpu, sizeof mask, mask);
    return pthread_setaffinity_np(player->thread, sizeof mask, mask) == 0;
}

/* Never real-time, whatever the parent is. A short slice lets a thread run as soon as it wakes (Linux 6.12 on). */
static void take_short_turns(void) {
    struct { uint32_t size, policy; uint64_t flags; int32_t nice; uint32_t priority; uint64_t slice, deadline, period; }
        wish = {.size = sizeof wish, .policy = SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0), .slice = 500000};
    syscall(SYS_sched_setattr, 0, &wish, 0);
}

/* Waits for the other side and answers it, `count` times. Counts are even, so each call starts as the first did. */
static void rally(struct court *court, bool serving, unsigned count) {
    atomic_uint *mine = serving ? &court->serve.value : &court->reply.value;
    atomic_uint *theirs = serving ? &court->reply.value : &court->serve.value;
    if (use_cas) {
        for (unsigned trip = 0; trip < count; trip++)
            while (!atomic_compare_exchange_strong_explicit(&court->serve.value, &(unsigned){!serving}, serving,
                                                            memory_order_relaxed, memory_order_relaxed)) {}
    } else {
        for (unsigned trip = 0; trip < count; trip++) {
            while (atomic_load_explicit(theirs, memory_order_acquire) != ((trip + !serving) & 1)) {}
            atomic_store_explicit(mine, (trip + 1) & 1, memory_order_release);
        }
    }
}

static void serve(unsigned pair) {
    /* The first touch of fresh pages puts them on this CPU's node. */
    memset(courts, 0, BURSTS * sizeof *courts);
    atomic_store(&ready.value, pair);
    for (int burst = 0; burst < BURSTS; burst++) {
        rally(&courts[burst], true, WARM_UP);
        long long start = read_clock(CLOCK_MONOTONIC);
        rally(&courts[burst], true, ROUND_TRIPS);
        picoseconds[burst] = (read_clock(CLOCK_MONOTONIC) - start - clock_cost) * 1000 / (2 * ROUND_TRIPS);
    }
}

static void reply(unsigned pair) {
    while (atomic_load(&ready.value) != pair) {}
    for (int burst = 0; burst < BURSTS; burst++) rally(&courts[burst], false, WARM_UP + ROUND_TRIPS);
}

static void *play(void *argument) {
    struct player *self = argument;
    for (unsigned pair = 1;; pair++) {
        while (atomic_load(&started.value) != pair) futex(&started, FUTEX_WAIT_PRIVATE, pair - 1, NULL);
        self->moved = sched_getcpu() != self->cpu;
        (self == players ? serve : reply)(pair);
        self->moved |= sched_getcpu() != self->cpu;
        if (atomic_fetch_sub(&playing.value, 1) == 1) futex(&playing, FUTEX_WAKE_PRIVATE, 1, NULL);
    }
    return NULL;
}

static bool finishes_within(long long nanoseconds) {
    long long deadline = read_clock(CLOCK_MONOTONIC) + nanoseconds;
    for (unsigned left; (left = atomic_load(&playing.value)); nanoseconds = deadline - read_clock(CLOCK_MONOTONIC)) {
        if (nanoseconds <= 0) return false;
        struct timespec timeout = {nanoseconds / 1000000000, nanoseconds % 1000000000};
        futex(&playing, FUTEX_WAIT_PRIVATE, left, &timeout);
    }
    return true;
}

/* This thread never spins, so it can keep the deadline. False means that the players are stuck. */
static bool measure(long long deadline) {
    long long ran[2];
    for (int side = 0; side < 2; side++) {
        if (!pin(&players[side], players[side].cpu)) return printf("refused %d\n", players[side].cpu) > 0;
        ran[side] = time_run(&players[side]);
    }
    madvise(courts, BURSTS * sizeof *courts, MADV_DONTNEED);
    atomic_store(&playing.value, 2);
    atomic_fetch_add(&started.value, 1);
    futex(&started, FUTEX_WAKE_PRIVATE, 2, NULL);
    if (!finishes_within(deadline)) {
        for (int side = 0; side < 2; side++) ran[side] = time_run(&players[side]) - ran[side];
        int slower = ran[1] < ran[0];
        printf("%s %d\n", 4 * ran[slower] <= ran[!slower] ? "held" : "late", players[slower].cpu);
        return false;
    }
    if (players[0].moved || players[1].moved) return printf("moved %d\n", players[players[1].moved].cpu) > 0;
    printf("ok");
    for (int burst = 0; burst < BURSTS; burst++) printf(" %lld", picoseconds[burst]);
    return printf("\n") > 0;
}

/* Each power of two has this many buckets, so a bucket's bounds differ by 3% at most. */
enum { SUB_BUCKET_BITS = 5, SUB_BUCKETS = 1 << SUB_BUCKET_BITS };

static uint64_t buckets[64 * SUB_BUCKETS];
static volatile sig_atomic_t stopped;

static void stop(int number) { stopped = number; }

static uint64_t read_ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return read_clock(CLOCK_MONOTONIC);
#endif
}

static double ticks_a_nanosecond(void) {
    uint64_t ticks = read_ticks();
    long long start = read_clock(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){0, 20000000}, NULL);
    return (double)(read_ticks() - ticks) / (read_clock(CLOCK_MONOTONIC) - start);
}

static int find_gaps(int cpu, long long shortest_ns, int most_seconds) {
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    double rate = ticks_a_nanosecond();
    if (!pin(&(struct player){.thread = pthread_self()}, cpu)) return 1;
    memset(buckets, 0, sizeof buckets); /* a page fault would be a gap */
    signal(SIGTERM, stop);
    signal(SIGALRM, stop);
    puts("ready");
    fflush(stdout);
    if (getchar() == EOF) return 1;
    alarm(most_seconds);
    long long started_ns = read_clock(CLOCK_MONOTONIC);
    uint64_t shortest = shortest_ns * rate, first = read_ticks(), last = first, turns = 1, total = 0, longest = 0;
    for (;; turns++) {
        uint64_t now = read_ticks(), gap = now - last;
        last = now;
        if (stopped) break; /* the signal's own gap is none of the machine's */
        if (gap < shortest || gap < SUB_BUCKETS || gap > INT64_MAX) continue;
        int shift = 63 - __builtin_clzll(gap) - SUB_BUCKET_BITS;
        buckets[shift * SUB_BUCKETS + (gap >> shift) - SUB_BUCKETS]++;
        total += gap;
        if (gap > longest) longest = gap;
    }
    long long spun_ns = read_clock(CLOCK_MONOTONIC) - started_ns;
    if (spun_ns > 100000000) rate = (double)(last - first) / spun_ns;
    printf("%.0f %.0f %.2f\n", total / rate, longest / rate, (last - first - total) / rate / turns);
    for (int index = 0; index < 58 * SUB_BUCKETS; index++) {
        uint64_t bound = (uint64_t)(index % SUB_BUCKETS + SUB_BUCKETS + 1) << (index / SUB_BUCKETS);
        if (buckets[index]) printf("%.0f %llu\n", bound / rate, (unsigned long long)buckets[index]);
    }
    return 0;
}

int main(int argc, char **argv) {
    static char answers[1 << 16];
    /* A parent that died before this call has closed the input, which also ends the probe. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (argc == 5 && strcmp(argv[1], "gaps") == 0) return find_gaps(atoi(argv[2]), atoll(argv[3]), atoi(argv[4]));
    if (argc != 3) return fputs("usage: tuitune-probe cas|load-store DEADLINE_MS\n", stderr), 2;
    take_short_turns();
    setvbuf(stdout, answers, _IOFBF, sizeof answers);
    use_cas = strcmp(argv[1], "cas") == 0;
    for (int attempt = 0; attempt < 100; attempt++) {
        long long start = read_clock(CLOCK_MONOTONIC), cost = read_clock(CLOCK_MONOTONIC) - start;
        if (cost < clock_cost) clock_cost = cost;
    }
    courts = mmap(NULL, BURSTS * sizeof *courts, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (courts == MAP_FAILED) return fputs("no memory\n", stderr), 1;
    for (int side = 0; side < 2; side++)
        if (pthread_create(&players[side].thread, NULL, play, &players[side])) return fputs("no threads\n", stderr), 1;
    puts("ready");
    fflush(stdout);
    for (char end; scanf("%d %d%c", &players[0].cpu, &players[1].cpu, &end) == 3;) {
        if (!measure(atoll(argv[2]) * 1000000)) break;
        if (end == '\n') fflush(stdout);
    }
    /* A thread has to run in order to exit, and on a held CPU it might never. */
    for (int side = 0; side < 2; side++) pin(&players[side], sched_getcpu());
    return 0;
}
