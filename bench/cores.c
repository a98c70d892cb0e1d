/* Models how well a training step spreads over more cores than this machine has. It takes the key=value
 * arguments of `hone train`.
 *
 * The linker puts the functions below in place of the thread pool. Work is cut as for so many threads, every
 * task runs on the calling thread and is timed, and each goes to the modelled core that is free first. That
 * shows idle cores, serial work and what finer cuts add. It cannot show limits of memory bandwidth, or what
 * cores take to signal each other. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backend/backend.h"
#include "base/clock.h"
#include "base/memory.h"
#include "hone.h"

enum { MOST_CORES = 64, ALL_OPS = HONE_OP_COUNT };
static const int CORE_COUNTS[] = {1, 8, 32, MOST_CORES};

/* The pool's functions take no context of ours. */
static struct model {
    int cores;
    double overlapped_seconds; /* that other cores would have taken over, so far */
    int steps;
    double *seconds; /* by kind of op, over the steps after the first */
    hone_status (*run)(hone_backend *, const hone_call *, size_t, uint64_t, hone_error *);
} model;

int modelled_count(const hone_threads *threads) __asm__("__wrap_hone_threads_count");
void modelled_run(hone_threads *threads, int64_t count, hone_task_function function,
                  void *context) __asm__("__wrap_hone_threads_run");
hone_status create_timed(hone_backend **backend, const hone_cpu_options *options,
                         hone_error *error) __asm__("__wrap_hone_cpu_create");
hone_status create_untimed(hone_backend **backend, const hone_cpu_options *options,
                           hone_error *error) __asm__("__real_hone_cpu_create");

int modelled_count(const hone_threads *threads) {
    return threads ? model.cores : 1;
}

void modelled_run(hone_threads *threads, int64_t count, hone_task_function function, void *context) {
    double busy[MOST_CORES] = {0}, longest = 0, begun = hone_clock_seconds();
    for (int64_t task = 0; task < count; task++) {
        int core = 0;
        for (int other = 1; other < modelled_count(threads); other++)
            core = busy[other] < busy[core] ? other : core;
        double start = hone_clock_seconds();
        function(context, task, 0); /* one worker's scratch, as a real core keeps its own in cache */
        busy[core] += hone_clock_seconds() - start;
        longest = fmax(longest, busy[core]);
    }
    if (threads && count > 1)
        model.overlapped_seconds += hone_clock_seconds() - begun - longest;
}

static hone_status run_timed(hone_backend *backend, const hone_call *calls, size_t count, uint64_t replay_key,
                             hone_error *error) {
    for (const hone_call *call = calls; call < calls + count; call++) {
        double start = hone_clock_seconds() - model.overlapped_seconds;
        HONE_TRY(model.run(backend, call, 1, replay_key, error));
        double seconds = hone_clock_seconds() - model.overlapped_seconds - start;
        if (model.steps > 0) {
            model.seconds[call->kind] += seconds;
            model.seconds[ALL_OPS] += seconds;
        }
        model.steps += call->kind == HONE_OP_ADAMW;
    }
    return HONE_OK;
}

hone_status create_timed(hone_backend **backend, const hone_cpu_options *options, hone_error *error) {
    HONE_TRY(create_untimed(backend, options, error));
    model.run = (*backend)->run;
    (*backend)->run = run_timed;
    return HONE_OK;
}

static hone_status configure(hone_job *job, char **arguments) {
    static const char *const fixed[][2] = {{"device.type", "cpu"},
                                           {"device.threads", "1"},
                                           {"data.eval_fraction", "0"},
                                           {"training.max_steps", "4"},
                                           {"output.overwrite", "true"}};
    for (size_t i = 0; i < HONE_COUNT(fixed); i++)
        HONE_TRY(hone_job_set(job, fixed[i][0], fixed[i][1]));
    for (char *value; *arguments; arguments++) {
        const char *key = strtok_r(*arguments, "=", &value);
        HONE_TRY(hone_job_set(job, key ? key : "", value));
    }
    return HONE_OK;
}

static hone_status compare_counts(hone_job *job) {
    double seconds[HONE_COUNT(CORE_COUNTS)][ALL_OPS + 1] = {{0}};
    for (size_t i = 0; i < HONE_COUNT(CORE_COUNTS); i++) {
        model = (struct model){.cores = CORE_COUNTS[i], .seconds = seconds[i]};
        HONE_TRY(hone_job_train(job));
    }
    printf("Modelled milliseconds of a step, and speed over one core\n%-16s", "Cores");
    for (size_t i = 0; i < HONE_COUNT(CORE_COUNTS); i++)
        printf(" %9d%7s", CORE_COUNTS[i], "");
    for (int kind = 0; kind <= ALL_OPS; kind++) {
        if (seconds[0][kind] == 0)
            continue;
        printf("\n%-16s", kind == ALL_OPS ? "all" : hone_op_name((hone_op_kind)kind));
        for (size_t i = 0; i < HONE_COUNT(CORE_COUNTS); i++)
            printf(" %9.2f %5.1fx", 1e3 * seconds[i][kind] / (model.steps - 1),
                   seconds[0][kind] / seconds[i][kind]);
    }
    printf("\n");
    return HONE_OK;
}

int main(int count, char **arguments) {
    (void)count;
    hone_job *job = hone_job_create();
    hone_status status = job ? configure(job, arguments + 1) : HONE_ERROR_MEMORY;
    if (status == HONE_OK)
        status = compare_counts(job);
    if (status != HONE_OK)
        fprintf(stderr, "cores: %s\n", job ? hone_job_error(job) : "out of memory");
    hone_job_free(job);
    return status != HONE_OK;
}
