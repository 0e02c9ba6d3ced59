"""Engines that threads share or nobody closes, odd arguments, and workers that are left alone."""

import gc
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import psutil
import pytest

import openane
from openane.isa.layers import elementwise_task, one_task_program
from openane.isa.task import Nonlinear
from openane.runtime import workers
from openane.sim import tools


def relu(width):
    return one_task_program(elementwise_task((1, 1, 1, width), nonlinear=Nonlinear.RELU))


def ends(process, seconds=60):
    deadline = time.monotonic() + seconds
    try:
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.05)
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("backend", ["golden", "rtl"])
def test_threads_that_share_an_engine_each_get_their_own_result(backend):
    def is_right(seed):
        x = np.random.default_rng(seed).standard_normal(5 + 40 * seed).astype("f2")
        return (engine.run(relu(len(x)), x).outputs["y"].ravel() == np.maximum(x, 0)).all()

    with openane.Engine(backend, "small") as engine, ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(36)))


def test_a_simulator_that_is_dropped_is_freed():
    def use(times):
        for _ in range(times):
            openane.Engine("rtl", "small").run(relu(4), np.ones(4))
        gc.collect()
        return psutil.Process().memory_info().rss

    before = use(3)
    assert use(20) - before < 15 << 20  # each has 2 MiB of L2


def test_arguments_of_other_types(capsys, tmp_path):
    with openane.Engine("rtl", "small", stall_seed=np.int64(3), progress=True) as engine:
        assert engine.run(relu(3000), np.ones(3000)).outputs["y"].sum(dtype=int) == 3000
    assert "Running task 1 of 1" in capsys.readouterr().err
    for wrong in ({"stall_seed": 1.5}, {"progress": "yes"}, {"trace": 3}):
        with pytest.raises(openane.InputError):
            openane.Engine("rtl", "small", **wrong)


def test_a_program_is_saved_and_loaded_from_bytes(tmp_path):
    relu(4).save(tmp_path / "p.hwx")
    assert openane.load((tmp_path / "p.hwx").read_bytes()).tasks == relu(4).tasks
    for wrong in (b"p.hwx", None, "a\0b"):
        with pytest.raises(openane.InputError):
            openane.load(wrong)
    with pytest.raises(openane.InputError, match="not a regular file"):
        relu(4).save(f"{tmp_path}/new/")


def test_a_cancelled_tool_takes_its_children_with_it(tmp_path):
    command, cancelled = ["sh", "-c", "sleep 600 & echo $! > a; mv a pid; wait"], Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(tools.run, command, tmp_path, cancelled)
        while not (tmp_path / "pid").exists():
            assert not running.done()
            time.sleep(0.02)
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        cancelled.set()
        assert ends(child)


def test_workers_end_with_a_parent_that_is_killed():
    script = "from openane.runtime.workers import Workers\n"
    script += "job = 'import os, time; print(os.getpid(), flush=True); time.sleep(600)'\n"
    script += "Workers(2).call(exec, [(job,)] * 2, int)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        children = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.kill()
    assert all(map(ends, children))


@pytest.mark.ci
def test_a_cluster_that_loses_its_last_worker_is_named(monkeypatch):
    from distributed import LocalCluster

    options = {"processes": False, "dashboard_address": None, "protocol": "inproc://"}
    with (
        LocalCluster(n_workers=1, **options) as cluster,
        workers.Workers(scheduler=cluster.scheduler_address) as pool,
        pytest.raises(openane.ToolError, match="has had no workers"),
    ):
        monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
        cluster.scale(0)
        while pool._client.nthreads():
            time.sleep(0.05)
        pool.call(time.sleep, [(0,)], int)
