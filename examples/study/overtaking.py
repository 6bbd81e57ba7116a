"""A priority with three numbers to tune; kth.toml searches them."""

from math import log2

from mesowatt import JobSpec, Priority, View, register

HOUR_US = 3600 * 10**6


@register("overtaking")
class Overtaking(Priority):
    """A job counts as arriving later the larger it is, so small jobs overtake it, but only for so long."""

    length: float = 8.0  # hours later for each doubling of its estimate
    width: float = 2.0  # and for each doubling of its processors
    longest: float = 60.0  # hours of estimate beyond which all jobs count alike

    def key(self, job: JobSpec, view: View) -> float:
        estimate_us = max(1, min(job.estimate_us or job.duration_us, self.longest * HOUR_US))
        return job.submit_us / HOUR_US + self.length * log2(estimate_us) + self.width * log2(job.units)
