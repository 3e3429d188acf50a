from .listing import find_regions as find_regions
from .results import boxes_with_classes as boxes_with_classes
from .results import class_map as class_map
from .results import counts_by_image as counts_by_image
