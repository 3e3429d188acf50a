"""Whole steps of the work in one call, each written on a `Project`."""
