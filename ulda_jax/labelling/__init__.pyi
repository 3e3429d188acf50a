from .comparison import Comparison as Comparison
from .report_page import ACCURACIES as ACCURACIES
from .report_page import report_html as report_html
from .results import Results as Results
from .results import check_output as check_output
from .results import write_classifier as write_classifier
from .results import write_results as write_results
