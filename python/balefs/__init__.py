"""Tells a balefs mount the order in which a job will read its files, so that the files are in memory in time."""

from balefs._sampler import PlannedSampler

__all__ = ["PlannedSampler"]
