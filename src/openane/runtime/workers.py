"""Spreading independent calls over this machine's cores, or over a Dask cluster."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

from openane.isa.errors import InputError, ToolError
from openane.sim.tools import stop_tree

T = TypeVar("T")
CONNECT_SECONDS = 10
_POLL_SECONDS = 1


class Workers:
    """`jobs` processes, by default one for each core, or the cluster at the `scheduler` address."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self._stack = ExitStack()
        self._client = None if scheduler is None else self._stack.enter_context(_connect(scheduler))
        self.count = sum(self._client.nthreads().values()) if self._client else jobs or _cores()
        self._last_manned = time.monotonic()

    @property
    def is_cluster(self) -> bool:
        return self._client is not None

    def call(
        self,
        function: Callable[..., T],
        calls: Sequence[tuple[Any, ...]],
        progress: Callable[[int], None],
    ) -> list[T]:
        """A result for each tuple of arguments, in order. `progress` gets the number done."""
        if not self.is_cluster and min(self.count, len(calls)) == 1:
            results: list[T] = []
            for arguments in calls:
                progress(len(results))
                results.append(function(*arguments))
            return results
        with self._executor(len(calls)) as executor:
            futures = [executor.submit(function, *arguments) for arguments in calls]
            progress(0)
            pending, self._last_manned = set(futures), time.monotonic()
            while pending:
                done, pending = wait(pending, _POLL_SECONDS, FIRST_COMPLETED)
                self._check_cluster()
                for future in done:
                    future.result()  # the first failure ends them all
                if done:
                    progress(len(futures) - len(pending))
            return [future.result() for future in futures]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _check_cluster(self) -> None:
        """Dask would wait for new workers for ever."""
        try:
            if not self._client or self._client.nthreads():
                self._last_manned = time.monotonic()
        except Exception as error:  # its errors have no common base
            raise ToolError(f"the Dask scheduler no longer answers: {error}") from None
        if time.monotonic() - self._last_manned > CONNECT_SECONDS:
            raise ToolError(f"the Dask cluster has had no workers for {CONNECT_SECONDS} s")

    @contextmanager
    def _executor(self, calls: int) -> Iterator[Executor]:
        if self._client:
            with _on_cluster(self._client) as executor:
                yield executor
            return
        others = set(multiprocessing.active_children())
        context = multiprocessing.get_context("spawn")  # forking is unsafe beside threads
        with ProcessPoolExecutor(min(self.count, calls), context, _follow_parent) as pool:
            try:
                yield pool
            except BaseException as error:
                workers = set(multiprocessing.active_children()) - others
                for pid in filter(None, (each.pid for each in workers)):
                    stop_tree(pid)
                if isinstance(error, BrokenExecutor):
                    message = "a worker process died, perhaps out of memory; try fewer --jobs"
                    raise ToolError(message) from None
                raise


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and its death is the end of this worker too."""

    def watch(parent: Any) -> None:
        parent.join()
        stop_tree(os.getpid())

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()
    # Not SIG_IGN, which a compiler that the worker starts would inherit.
    signal.signal(signal.SIGINT, lambda *_: None)


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ToolError("--scheduler needs Dask: pip install 'openane[dask]'") from None
    if not address.strip():
        raise InputError("--scheduler needs an address, such as tcp://localhost:8786")
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise ToolError(f"the Dask cluster at {address} has no workers") from None
        yield client


@contextmanager
def _on_cluster(client: Any) -> Iterator[Executor]:
    from distributed import KilledWorker

    executor = client.get_executor(pure=False)
    try:
        yield executor
    except KilledWorker:
        raise ToolError("the cluster's workers died; is openane installed on them?") from None
    finally:
        executor.shutdown(wait=False)
