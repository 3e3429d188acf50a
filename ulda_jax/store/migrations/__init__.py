"""Bringing what earlier releases stored up to today's formats: a file a format."""
