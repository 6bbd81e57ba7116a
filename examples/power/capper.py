"""A capper of your own: mesowatt simulate ... --plugin capper.py --capper proportional:watts=1234"""

from mesowatt import Capper, register


@register("proportional")
class Proportional(Capper):
    """Move every agent's cap towards the one that brings the cluster to `watts`."""

    steady = True  # it looks at nothing but the readings
    watts: float

    def tick(self, readings):
        ratio = self.watts / max(readings.watts, 1)
        return {name: round(min(1, max(0.2, a.cap * ratio)), 2) for name, a in readings.agents.items()}
