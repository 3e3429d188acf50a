from .decoding import Entry as Entry
from .folders import Folder as Folder
from .folders import Images as Images
from .folders import scan as scan
from .pictures import EIGHT_BIT as EIGHT_BIT
from .preprocessing import FLAG_HELP as FLAG_HELP
from .preprocessing import Preprocessing as Preprocessing
from .reading import decode as decode
