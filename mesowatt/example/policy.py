"""Try it: mesowatt simulate workload.json --cluster cluster.toml --plugin policy.py -p longest-first"""

from mesowatt import Offer, OfferPolicy, View, register


@register("longest-first")
class LongestFirst(OfferPolicy):
    """Fill each offer, starting with the jobs that run longest."""

    def prepare(self, view: View) -> None:
        self.longest = view.queue.ordered(lambda job: job.duration_us, reverse=True)

    def consider(self, offer: Offer) -> None:
        offer.pack(self.longest)
