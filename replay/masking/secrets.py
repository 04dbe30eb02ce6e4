"""All that is masked in every capture."""

from replay.masking.labelled import LABELLED
from replay.masking.logins import LOGINS
from replay.masking.private_keys import PRIVATE_KEYS
from replay.masking.tokens import TOKENS

# Where two find the same text, the earlier gives it its kind.
CREDENTIALS = (PRIVATE_KEYS, *TOKENS, LABELLED, *LOGINS)
