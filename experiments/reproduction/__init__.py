"""What `reproduce` runs, when it runs it, and what it reports."""
