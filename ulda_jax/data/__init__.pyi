from .arrays import LabelledImages as LabelledImages
from .arrays import load as load
from .cache import ImageSet as ImageSet
from .datasets import Dataset as Dataset
from .datasets import open_dataset as open_dataset
