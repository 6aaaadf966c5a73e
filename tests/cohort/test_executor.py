import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info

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
