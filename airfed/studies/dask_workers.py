"""Running many scenarios on a Dask cluster. Each of Dask's workers keeps a pool of airfed's own."""

import secrets
from collections.abc import Iterator
from typing import Any

import distributed

from airfed.core.errors import InputError
from airfed.studies.workers import Done, Job, WorkerPool


class PoolPlugin(distributed.WorkerPlugin):
    def setup(self, worker: Any) -> None:
        self.pool = WorkerPool()

    def teardown(self, worker: Any) -> None:
        self.pool.stop()
        self.pool.close()


def _execute(plugin: str, keys: dict[str, Any], folder: str) -> str:
    return distributed.get_worker().plugins[plugin].pool.run(Job(keys, folder)).error


def run_on_cluster(jobs: list[Job], scheduler: str) -> Iterator[Done]:
    """The jobs, as they end."""
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {scheduler}: {error}") from error
    plugin = f"airfed-{secrets.token_hex(8)}"  # Other sweeps may share the cluster.
    with client:
        client.register_plugin(PoolPlugin(), name=plugin)
        try:
            futures = {client.submit(_execute, plugin, job.keys, job.folder, pure=False): job for job in jobs}
            for future in distributed.as_completed(futures):
                error_text = future.result() if future.status == "finished" else f"Dask: {future.exception()}"
                yield Done(futures[future], error_text)
        finally:
            client.unregister_worker_plugin(plugin)
