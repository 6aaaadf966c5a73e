"""Run one function over many items: in this process, in local worker processes, or on a Dask cluster."""

from __future__ import annotations

import hashlib
import logging
import os
import signal
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

import neuroparc
from neuroparc.errors import InputError, NeuroparcError
from neuroparc.numerics.threads import single_thread

T = TypeVar("T")
R = TypeVar("R")

CLUSTER_TASKS = 1024  # in flight by default: enough for 1,000 workers, and a few megabytes of futures
CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 45  # after the last worker has gone: time for Dask to restart one
_PROGRESS_SECONDS = 2
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_DIED = "Its worker process died repeatedly, most likely out of memory. Use fewer --jobs, or give workers more memory."

log = logging.getLogger(__name__)
_function: Callable[[Any], Any]  # in a local worker, what it was started to run


@dataclass(frozen=True)
class Outcome:
    """What became of one item: a value or an error, and the warnings raised on the way."""

    value: Any = None
    error: Exception | None = None
    warnings: list[Warning] = field(default_factory=list)

    def result(self) -> Any:
        """The value, after raising the warnings and any error here."""
        for warning in self.warnings:
            warnings.warn(warning, stacklevel=2)
        if self.error:
            raise self.error
        return self.value


@dataclass(frozen=True)
class Executor:
    """Each worker receives `function` once, so bind large shared arguments to it with `functools.partial`.

    A task may run twice if a worker dies. Cluster workers have their own working directory: pass absolute paths.
    """

    jobs: int | None
    scheduler: Any

    def map(self, function: Callable[[T], R], items: Sequence[T], what: str = "tasks") -> list[R]:
        """`[function(item) for item in items]`, with the workers' warnings and first error raised here."""
        values, told = {}, time.monotonic()
        with closing(self.outcomes(function, items)) as outcomes:
            for number, outcome in outcomes:
                values[number] = outcome.result()
                if time.monotonic() - told > _PROGRESS_SECONDS:
                    log.info("  %d of %d %s done", len(values), len(items), what)
                    told = time.monotonic()
        return [values[number] for number in range(len(items))]

    def outcomes(self, function: Callable[[T], Any], items: Sequence[T]) -> Generator[tuple[int, Outcome], None, None]:
        """Each item's position and outcome, as they finish. Closing the generator stops the work."""
        if self.scheduler is not None and items:
            yield from _on_cluster(function, items, self.scheduler, self.jobs or CLUSTER_TASKS)
        elif len(items) > 1 and (jobs := min(self.jobs or _cores(), len(items))) > 1:
            yield from _on_processes(function, items, jobs)
        else:
            yield from ((number, _attempt(function, item)) for number, item in enumerate(items))


def executor(jobs: int | None = None, scheduler: Any = None) -> Executor:
    """Work on `jobs` local processes (default: every core), or through a Dask scheduler's address or cluster object.

    With a scheduler, `jobs` limits the tasks in flight. Workers start and stop with each call of the executor.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}. Give 1 or more, or leave it out to use every core.")
    return Executor(jobs, scheduler)


def _cores() -> int:
    from joblib import cpu_count  # unlike os.cpu_count, it respects a container's or a Slurm job's share

    return cpu_count()


class _TaskSettings:
    """Gives each task one BLAS thread and its own list of warnings.

    Both settings belong to the whole process, where a Dask worker may run several tasks in threads. So the first task
    to start makes them, and the last to end undoes them.
    """

    def __init__(self) -> None:
        self._lock, self._undo = threading.Lock(), ExitStack()
        self._caught: dict[int, list[Warning]] = {}  # by thread

    @contextmanager
    def task(self) -> Iterator[list[Warning]]:
        thread = threading.get_ident()
        with self._lock:
            if not self._caught:
                self._undo.enter_context(warnings.catch_warnings())
                self._undo.enter_context(threadpool_limits(1))
                warnings.simplefilter("always", append=True)
                warnings.showwarning = partial(self._show, warnings.showwarning)
            outer, self._caught[thread] = self._caught.get(thread), []
        try:
            yield self._caught[thread]
        finally:
            with self._lock:
                del self._caught[thread]
                if outer is not None:  # this task ran inside another
                    self._caught[thread] = outer
                if not self._caught:
                    self._undo.close()

    def _show(self, otherwise: Callable[..., None], message: Warning | str, category: type[Warning], *at: Any) -> None:
        if (caught := self._caught.get(threading.get_ident())) is None:
            otherwise(message, category, *at)
        elif str(message) not in map(str, caught):
            caught.append(category(str(message)))


_settings = _TaskSettings()


def _attempt(function: Callable[[T], Any], item: T) -> Outcome:
    value, error = None, None
    with _settings.task() as caught, single_thread():
        try:
            value = function(item)
        except Exception as failure:
            error = failure
            if not isinstance(error, NeuroparcError):  # a traceback does not survive the trip between processes
                error.add_note(traceback.format_exc())
    return Outcome(value, error, caught)


def _drain(
    submit: Callable[[int], Future], waiting: deque[int], limit: int, on_idle: Callable[[], None] = lambda: None
) -> Iterator[tuple[int, Future]]:
    """Finished futures of the `waiting` numbers, with at most `limit` in flight; ends early if the pool breaks."""
    running: dict[Future, int] = {}
    while True:
        with suppress(BrokenExecutor):
            while waiting and len(running) < limit:
                running[submit(waiting[0])] = waiting[0]
                waiting.popleft()
        if not running:
            return
        if not (finished := wait(running, _PROGRESS_SECONDS, FIRST_COMPLETED).done):
            on_idle()
        for future in finished:
            yield running.pop(future), future


def _on_processes(function: Callable[[T], Any], items: Sequence[T], jobs: int) -> Iterator[tuple[int, Outcome]]:
    """A dead worker takes the pool's other tasks with it, so those run again singly and only a culprit fails."""
    waiting, suspects = deque(range(len(items))), deque[int]()
    while waiting or suspects:
        alone = bool(suspects)
        with _pool(function, 1 if alone else jobs) as pool:
            queue, limit = (suspects, 1) if alone else (waiting, 2 * jobs)
            for number, future in _drain(lambda n: pool.submit(_run_local, items[n]), queue, limit):
                if not isinstance(future.exception(), BrokenExecutor):
                    yield number, future.result()
                elif alone:
                    yield number, Outcome(error=NeuroparcError(_DIED))
                else:
                    suspects.append(number)


@contextmanager
def _pool(function: Callable[[Any], Any], jobs: int) -> Iterator[Any]:
    from joblib.externals.loky import ProcessPoolExecutor  # fresh interpreters that never import the user's script

    warnings.filterwarnings("ignore", "A worker stopped while some jobs")  # loky renews a worker that has grown
    lifeline, held = Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(function, lifeline), env=_ONE_THREAD)
    with lifeline, held:
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def _start_worker(function: Callable[[Any], Any], lifeline: Any) -> None:
    def die_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()  # nothing is ever sent: this returns when the parent's end closes
        os._exit(1)

    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=die_with_parent, daemon=True).start()


def _run_local(item: Any) -> Outcome:
    return _attempt(_function, item)


def _on_cluster(
    function: Callable[[T], Any], items: Sequence[T], scheduler: Any, limit: int
) -> Iterator[tuple[int, Outcome]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise NeuroparcError(
            '--scheduler needs Dask. In the neuroparc folder, run: pip install ".[cluster]"'
        ) from error

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{scheduler}: no Dask scheduler answers there ({error}). Give the address that `dask scheduler` printed."
        ) from error
    warnings.filterwarnings("ignore", "Sending large graph")  # that is `function`, sent once
    with client:
        # A task, not scattered data: the scheduler can make it again after losing every worker that held it.
        # Arguments go inside partials because Dask searches bare containers and strings for its own keys.
        shared = client.submit(partial(_identity, function), pure=False)
        run, watch = client.get_executor(pure=False).submit, _WorkerWatch(client, scheduler)

        def submit(number: int) -> Future:
            return run(partial(_attempt_as, version=_version(), item=items[number]), shared)

        try:
            watch.check()
            for number, future in _drain(submit, deque(range(len(items))), limit, watch.check):
                watch.last_seen, died = time.monotonic(), isinstance(future.exception(), KilledWorker)
                yield number, Outcome(error=NeuroparcError(_DIED)) if died else future.result()
        except NeuroparcError:
            raise
        except Exception as error:  # a task's own errors are inside its Outcome
            raise NeuroparcError(
                f"{scheduler}: the cluster stopped running tasks ({error!r}). Check that the scheduler is still up, "
                "and that it and its workers have this version of neuroparc."
            ) from error


@dataclass
class _WorkerWatch:
    """Waits as long as it takes for the first worker, which may be in a queue, but not after the last has gone."""

    client: Any
    scheduler: Any
    last_seen: float | None = None
    told: bool = False

    def check(self) -> None:
        if self.client.nthreads():
            self.last_seen, self.told = time.monotonic(), False
            return
        if not self.told:
            log.warning("The scheduler has no workers. Waiting for one to join.")
            self.told = True
        if self.last_seen and time.monotonic() - self.last_seen > NO_WORKER_SECONDS:
            raise NeuroparcError(
                f"{self.scheduler}: its last worker has gone. Start new workers, and run the same command again."
            )


@cache
def _code_digest() -> str:
    sources = sorted(Path(neuroparc.__file__).parent.rglob("*.py"))
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in sources).encode()).hexdigest()[:8]


def _version() -> str:
    """With a digest of the code, since two installs from git may have one version number."""
    return f"{neuroparc.__version__} (code {_code_digest()})"


def _attempt_as(function: Callable[[T], Any], version: str, item: T) -> Outcome:
    if _version() != version:
        raise NeuroparcError(
            f"A worker has neuroparc version {_version()}, but this is {version}. "
            "Install the same version everywhere, and restart the workers."
        )
    return _attempt(function, item)


def _identity(value: T) -> T:
    return value
