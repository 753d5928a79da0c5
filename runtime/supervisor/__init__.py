"""Starts a job's ranks, watches them, and starts them again until the job is over.

supervision → attempt → the MPI launcher → a keeper for each rank → the rank
"""
