"""The child process that holds the weights and serves Chat Completions on a Unix socket."""

import os
import signal

import psutil
import xllamacpp

from repomaster.daemon.child import read_job, report

# Prompts that another one displaces wait here, so neither a summary nor a second conversation makes the
# next question start from nothing. Unlike a second slot, it takes memory only as it fills.
_PROMPT_CACHE_MIB = 1024
# A hang-up is noticed only between batches, so one batch must take about a second on any machine.
_BATCH_PER_THREAD = 16
# When old turns leave the window, later runs of this many tokens are moved up rather than read again.
_REUSED_TOKENS = 8


def main() -> None:
    job = read_job()
    threads = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        threads = min(threads, len(os.sched_getaffinity(0)))

    params = xllamacpp.CommonParams()
    params.model.path = job["gguf"]
    params.hostnames = [job["socket"]]
    params.n_ctx = job["window"]
    params.n_parallel = 1
    params.n_batch = params.n_ubatch = min(max(_BATCH_PER_THREAD * threads, 32), 512)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.n_cache_reuse = _REUSED_TOKENS
    params.ui = params.endpoint_slots = params.warmup = params.fit_params = False
    params.offline = True
    params.verbosity = 1  # errors only: the log must not hold anyone's words

    server = xllamacpp.Server(params)
    report(server.listening_address)
    signal.pause()


if __name__ == "__main__":
    main()
