import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from neuroparc.cohort import executor as module
from neuroparc.cohort.executor import executor
from neuroparc.errors import InputError, InputWarning, NeuroparcError
from neuroparc.numerics.threads import threads


@pytest.mark.parametrize("jobs", [1, 2])
def test_map_keeps_order_and_relays_warnings_on_one_blas_thread(jobs):
    def task(item):
        if item == 3:
            warnings.warn("three is odd", InputWarning, stacklevel=1)
        time.sleep(0.05 * (item == 0))
        return np.dot(item, item), max(threads(4), *(pool["num_threads"] for pool in threadpool_info()))

    with pytest.warns(InputWarning, match="three is odd"):
        assert executor(jobs).map(task, range(9)) == [(n * n, 1) for n in range(9)]


def test_map_raises_a_task_error_with_its_traceback():
    with pytest.raises(ZeroDivisionError) as caught:
        executor(2).map(partial(divmod, 1), [1, 0, 2])
    assert "Traceback" in caught.value.__notes__[0]


def test_only_the_item_that_always_kills_its_worker_fails(tmp_path):
    def task(item):
        first_time = not (tmp_path / str(item)).exists()
        (tmp_path / str(item)).touch()
        if item == 2 or (item == 1 and first_time):
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    outcomes = dict(executor(2).outcomes(task, range(8)))
    assert "died" in str(outcomes.pop(2).error)
    assert {n: outcome.value for n, outcome in outcomes.items()} == {n: n for n in range(8) if n != 2}


def test_few_tasks_are_in_flight_and_closing_stops_them(tmp_path):
    with closing(executor(2).outcomes(lambda n: (tmp_path / str(n)).touch(), range(1000))) as outcomes:
        next(outcomes)
        time.sleep(0.3)
    assert 1 <= len(list(tmp_path.iterdir())) <= 4


def test_an_unguarded_script_runs_once_and_its_workers_die_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time\n"
        "from neuroparc.cohort.executor import executor\n"
        "os.write(1, b'started\\n')\n"
        "def task(n):\n"
        "    os.write(1, b'%d\\n' % os.getpid())\n"
        "    time.sleep(60)\n"
        "executor(2).map(task, range(4))\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == b"started\n"
        workers = {int(parent.stdout.readline()) for _ in range(2)}
        parent.kill()
        assert parent.communicate(timeout=20)[0] == b""  # the pipe closes only when every worker has gone
    assert len(workers) == 2


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(NeuroparcError, match=r'pip install "\.\[cluster\]"'):
        executor(scheduler="unused").map(abs, [1])


def test_no_jobs_is_refused():
    with pytest.raises(InputError, match="--jobs"):
        executor(0)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and one worker of two threads, inside this process."""
    distributed = pytest.importorskip("distributed")
    options = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path,
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        yield cluster


def test_tasks_in_threads_keep_their_own_warnings(cluster):
    def task(number):
        time.sleep(0.1 + 0.1 * (number % 2))
        warnings.warn(f"from {number}", InputWarning, stacklevel=1)
        warnings.warn("from all", InputWarning, stacklevel=1)

    for number, outcome in executor(scheduler=cluster).outcomes(task, range(4)):
        assert list(map(str, outcome.warnings)) == [f"from {number}", "from all"]


def test_a_worker_of_another_version_does_no_work(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_version", lambda: str(threading.current_thread() is threading.main_thread()))
    with pytest.raises(NeuroparcError, match=r"^A worker has neuroparc version False, but this is True"):
        executor(scheduler=cluster).map(Path.touch, [tmp_path / "done"])
    assert not (tmp_path / "done").exists()


def test_losing_the_last_worker_ends_the_run(cluster, monkeypatch):
    monkeypatch.setattr(module, "NO_WORKER_SECONDS", 0.3)
    monkeypatch.setattr(module, "_PROGRESS_SECONDS", 0.1)
    with pytest.raises(NeuroparcError, match="its last worker has gone"):
        for _ in executor(1, cluster).outcomes(time.sleep, [0.1] * 50):
            cluster.scale(0)
