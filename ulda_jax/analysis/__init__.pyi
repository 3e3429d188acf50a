from . import epochs as epochs
from . import galleries as galleries
from . import plots as plots
from .assessment import Evaluator as Evaluator
from .shift import measure_shift as measure_shift
