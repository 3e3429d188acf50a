"""What `import experiments` finds under `ulda`: our commands, then the user's own folder."""

import pkgutil
import sys
from pathlib import Path

if __name__ == "experiments":
    sys.path.append(str(Path.cwd()))  # for `module:factory`; last, so that it hides no library
    __path__ = pkgutil.extend_path([str(Path(__file__).parents[2] / __name__)], __name__)
