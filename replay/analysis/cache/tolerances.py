"""How far a provider's token counts may be from ours, or from each other, and mean nothing."""

DENSEST_BYTES_PER_TOKEN, SPARSEST_BYTES_PER_TOKEN = 2, 6
ROUNDING_TOKENS = 8
"""A cache with markers counts one prefix a little differently from call to call."""
DRIFT_TOKENS = 128
"""An automatic one may do so by this much."""
BLOCK_TOKENS = 256
"""What an automatic cache may always fall short by, since it stores no unfinished block."""
SLACK_TOKENS = 512
"""A provider usually puts fewer tokens of its own ahead of a prompt, and reads those too."""
PROVIDERS_OWN_TOKENS = 2000
"""The most that it adds to a prompt, such as its instructions for tools."""
UNSTATED_MINIMUM = 1024
"""A hosted cache whose minimum we do not know is taken to have the usual one."""
