"""From files to uint8 arrays. Nothing here imports JAX, so decoding workers start quickly."""
