from .sheets import guard as guard
from .sheets import read_text as read_text
from .tables import Row as Row
from .tables import read_table as read_table
from .tables import write_table as write_table
