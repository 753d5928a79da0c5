"""Starts a job's ranks, watches them, and starts them again until the job is over.

`recovery` makes one `attempt` after another. An attempt runs the MPI `launcher`, which starts a
`watchdog` for each rank. The `failure_detector` reads the watchdogs' records. The
`host_monitor` probes hosts and follows the `host_file`, and `membership` chooses among them.
"""
