from . import parts as parts
from .config import Config as Config
from .names import split_names as split_names
