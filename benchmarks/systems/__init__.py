"""One module for each system that does the workload's job, with the same three functions.

`serve(url)` is one worker process. `alone(url, seconds)` gives the time of each of one caller's verdicts.
`crowd(url, seconds)` gives the verdicts a second with 64 calls in flight.
"""
