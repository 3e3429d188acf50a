from .assembly import build_sampler as build_sampler
from .loop import train as train
from .run_info import RunInfo as RunInfo
