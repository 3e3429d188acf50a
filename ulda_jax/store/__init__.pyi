from .combined import AnyModel as AnyModel
from .folder import read_record as read_record
from .loading import DEFAULT_MODELS as DEFAULT_MODELS
from .loading import load_network as load_network
from .loading import warn_if_labels_leak as warn_if_labels_leak
from .metrics import read_metrics as read_metrics
from .saving import save_model as save_model
from .sharing import on_all_hosts as on_all_hosts
