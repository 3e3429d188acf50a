from .loop import train as train
from .run_info import RunInfo as RunInfo
