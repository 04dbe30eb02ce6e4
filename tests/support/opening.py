from replay.loading import NO_FILTERS, Loader
from replay.survey.workers import Workers


def open_target(text=None, within=None, filters=NO_FILTERS):
    """With the payloads of all its calls."""
    with Workers() as workers:
        return Loader(text, within, filters, workers).open(with_payloads=True)
