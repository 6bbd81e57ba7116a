"""The largest inputs that are read. docs/reference/formats.md lists them."""

FILE_BYTES = 512 * 2**20  # packed or unpacked
NESTING = 64  # of lists and tables, of Batsim profiles, and of files that include files
LINES = 10_000_000  # of a log or table
ENTRIES = 10_000_000  # of a JSON workload
FRAGMENTS = 50_000_000  # of an OpenDC workload
READINGS = 1_000_000  # of a measured draw, which is one line of a trace
JOBS = 10**12  # an entry keeps its instances as a count, so they cost nothing until they run
JOBS_WITHOUT_UNTIL = 100_000_000
UNITS = 10_000_000
AGENTS = 1_000_000
GPUS = 1024  # of one agent or unit
AMOUNT = 10**12  # CPUs, MiB, watts: their thousandths must fit 64 bits
SECONDS = 10**11
