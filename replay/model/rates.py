"""What tokens cost."""

from msgspec import Struct

from replay.model.usage import Usage


class Rates(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars per million tokens."""

    input: float
    output: float
    read: float
    write: float
    write_long: float

    def cost(self, usage: Usage) -> float:
        read = usage.read or 0
        return (read * self.read + usage.output * self.output) / 1e6 + self._paid(usage, usage.input - read)

    def waste(self, usage: Usage, tokens: int) -> float:
        """What the first `tokens` after the part that was read cost, beyond the price of reading them."""
        return self._paid(usage, tokens) - tokens * self.read / 1e6

    def _paid(self, usage: Usage, tokens: int) -> float:
        # A prompt is billed in this order: read, long write, short write, plain.
        long = min(tokens, usage.write_long)
        short = min(tokens, max(usage.write or 0, long)) - long
        return (long * self.write_long + short * self.write + (tokens - long - short) * self.input) / 1e6
