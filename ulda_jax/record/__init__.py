"""Every answer as an event, the file that holds them, and the table that shows them."""
