"""`chares.Executor`: a pool of processes on the ranks of a supervised job.

| Module | Runs in | Does |
|---|---|---|
| `interface` | The driver | Is the `concurrent.futures.Executor` |
| `task_queue` | The driver | Decides which tasks go next, and what a death means for them |
| `pool` | The driver | Starts the job, and talks to each worker over a socket |
| `nanny` | Each rank | Connects to the driver, and replaces its worker whenever that dies |
| `worker` | Each rank's child | Runs the tasks |
| `connection`, `zero_copy`, `messages` | Both | Carry the tasks and their results |
| `joblib_backend`, `joblib_hook` | The driver | Offer the pool to joblib |
| `sklearn_classes` | Both | Lets fitted estimators come back as results |

The ranks never call each other, so a worker's death disturbs no other. If a rank or its host is
lost, the supervisor starts them all again.
"""
