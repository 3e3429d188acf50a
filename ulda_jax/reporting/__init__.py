"""What can be said of a snapshot: its figures, their page and plots, and a methods paragraph."""
