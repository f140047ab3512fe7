"""The text form of a replay."""

from collections.abc import Iterator

from scheduler_core.advice.replay import Replay
from scheduler_core.advice.words import clipped, counted, table

QUEUES_SHOWN = 50
JOBS_SHOWN = 10


def replay_in_text(replay: Replay) -> Iterator[str]:
    unfinished = [job for job in replay.jobs if job.ended is None]
    complete = len(replay.jobs) - len(unfinished)
    yield f"{complete:,} of {counted(len(replay.jobs), 'Job')} complete, over {_duration(replay.seconds)}."
    yield f"The cluster's use: {', '.join(f'{share:.0%} of {resource}' for resource, share in replay.use.items())}."
    yield ""
    title = "Namespace" if replay.by_namespace else "Queue"
    of_waits = "Median wait", "95th percentile", "Longest"
    rows = [(title, "Jobs", "Unfinished", *of_waits, *replay.use, "Evictions", "Work lost")]
    for queue in sorted(replay.queues, key=lambda queue: -queue.jobs)[:QUEUES_SHOWN]:
        wait = queue.wait
        waits = map(_duration, (wait.median, wait.p95, wait.longest)) if wait else ("-",) * 3
        shares = (f"{queue.share[resource]:.0%}" for resource in replay.use)
        jobs = f"{queue.jobs:,}", f"{queue.unfinished:,}"
        rows.append((queue.name, *jobs, *waits, *shares, f"{queue.evictions:,}", _duration(queue.lost_seconds)))
    yield from table(rows, numbers=range(1, len(rows[0])))
    if len(replay.queues) > QUEUES_SHOWN:
        yield f"and {len(replay.queues) - QUEUES_SHOWN:,} more, which -o json lists"
    if any(job.started is None for job in unfinished):
        yield "The waits leave out the Jobs that never started."
    if unfinished:
        yield from ("", "Never complete:")
        yield from (f"  {job.namespace}/{job.name}: {clipped(job.message)}" for job in unfinished[:JOBS_SHOWN])
    if len(unfinished) > JOBS_SHOWN:
        yield f"  and {len(unfinished) - JOBS_SHOWN:,} more, which -o json lists"


def _duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"
