"""All that is masked in every capture."""

from replay.store.masking.labelled import LabelledSecrets
from replay.store.masking.logins import LOGINS
from replay.store.masking.private_keys import PrivateKeys
from replay.store.masking.tokens import TOKENS

# Where two find the same text, the earlier gives it its kind.
CREDENTIALS = (PrivateKeys(), *TOKENS, LabelledSecrets(), *LOGINS)
