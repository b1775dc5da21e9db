"""The one way in which this package declines a job."""


class UntunableError(Exception):
    """A valid op that cannot be tuned. The message is the reason shown to the user."""
