"""The joblib back end "chares", through which scikit-learn's `n_jobs` reaches an allocation."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from chares.executor.interface import Executor
from chares.executor.sklearn_classes import register_imported_classes
from chares.job import usual_rank_count

# A program calls `Parallel` many times, so the last executor is kept for the next call.
_kept: list[Executor] = []
# Its ranks started in this folder, with this import path, and have these versions of the modules.
_places: list[str] = []
_module_specs: dict[str, object] = {}
_lock = threading.Lock()


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    default_n_jobs = -1
    supports_retrieve_callback = True

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs cannot be 0")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        return max(usual_rank_count() + 1 + (n_jobs or -1), 1)

    def configure(self, n_jobs: int | None = -1, parallel: object = None, **_: object) -> int:
        self.parallel, self._ranks = parallel, self.effective_n_jobs(n_jobs)
        self._unfinished: set[Future[Any]] = set()
        self._executor: Executor | None = None
        register_imported_classes()
        return self._ranks

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Future[Any]:
        self._executor = self._executor or _executor_of(self._ranks)
        self._unfinished.add(future := self._executor.submit(func))
        future.add_done_callback(self._unfinished.discard)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    apply_async = submit  # This is its name before joblib 1.5.

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def terminate(self) -> None:
        self._executor = None
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        """Ends the ranks if they are still at work, since nobody wants their results."""
        executor, self._executor = self._executor, None
        if executor is not None and self._unfinished:
            executor.terminate_workers()


def _executor_of(ranks: int) -> Executor:
    places = [os.getcwd(), *sys.path]
    # Reloading a module gives it a new spec. An attribute is not asked for, as that may import.
    modules = [x for x in list(sys.modules.items()) if type(x[1]) is type(sys)]
    specs = {name: vars(module).get("__spec__") for name, module in modules}
    with _lock:
        is_reloaded = any(_module_specs.get(name, x) is not x for name, x in specs.items())
        is_usable = _kept and _kept[0].ranks == ranks and _kept[0].is_open
        if is_reloaded or places != _places or not is_usable:
            _kept[:], _places[:] = [Executor(ranks)], places
        _module_specs.update(specs)
        return _kept[0]
