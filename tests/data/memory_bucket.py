from tests.bucket_emulator import bucket  # noqa: F401
