"""Regular expressions that are compiled on first use, since most runs never need most of them."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `cache` would erase the link between the source's type, text or bytes, and the pattern's.
    compiled = re.compile
else:
    compiled = cache(re.compile)
