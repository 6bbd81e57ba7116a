from mesowatt import Policy, register


@register("green")
class Green(Policy):
    """First fit. Idle hosts sleep, and busy ones are capped while the grid is dirty."""

    dirty: float = 300  # g/kWh

    def schedule(self, view):
        carbon = view.tariffs["carbon"]
        for host in view.pool:
            for entry in view.queue:
                while entry.pending and host.fits(entry.job):
                    view.launch(entry, host)
            view.set_cap(host, 0.5 if carbon.at(view.now_us) > self.dirty else 1)
            if not host.jobs:
                view.sleep(host)
        if change_us := carbon.next_change(view.now_us):
            view.wake_at(change_us)
