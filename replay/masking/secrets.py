"""All that is masked in every capture."""

from replay.masking.labelled import LabelledSecrets
from replay.masking.logins import LOGINS
from replay.masking.private_keys import PrivateKeys
from replay.masking.tokens import TOKENS

# Where two find the same text, the earlier gives it its kind.
CREDENTIALS = (PrivateKeys(), *TOKENS, LabelledSecrets(), *LOGINS)
