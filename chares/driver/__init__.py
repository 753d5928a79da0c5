"""Lets a script or a notebook, the *driver*, start ranks of its own and get a result back.

`pickling` sends the driver's code, `launching` runs a job with it, and `rank` is what each of that
job's ranks runs. The executor uses `pickling` too.
"""
