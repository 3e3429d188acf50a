"""Label tables and folders per class, in and out, and the history of every answer."""
