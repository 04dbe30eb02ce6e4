"""Regular expressions that are compiled on first use, since most runs never need most of them."""

import re
from functools import cache


@cache
def compiled(source: str) -> re.Pattern[str]:
    return re.compile(source)
