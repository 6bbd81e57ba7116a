"""Why jobs waited, and what slowed them, from a stored trace.

entries, room, tasks    what was submitted, what would have fitted, and what ran
causes                  folds a trace's lines into those, and finds what kept each entry waiting
history                 feeds that as a trace grows, and gives each job's life
waits, blame, slowing   cut a life into stretches, name the jobs in its way, and split its lost time
job                     puts that together for one job
"""
