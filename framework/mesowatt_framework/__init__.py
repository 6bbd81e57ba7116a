"""A framework: it queues a workload, holds offers, and lets a policy choose what runs where."""
