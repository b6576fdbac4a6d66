"""How a provider says that one attempt failed and another may not, or that its reply is of no use."""

TOO_LARGE, PROMPT_TOO_LONG, FILTERED = "too_large", "prompt_too_long", "content_filter"
"""The `finish_reason` of a reply that counts as empty."""


class AttemptFailed(Exception):
    def __init__(
        self,
        cause: str,
        *,
        maybe_billed: bool = False,
        busy: bool = False,
        retry_after: float | None = None,
        may_be_kept: bool = False,
    ) -> None:
        super().__init__(cause)
        self.maybe_billed = maybe_billed
        """The model may have done the work, as after a timeout."""
        self.busy = busy
        """The right server was reached and asks for patience, as with a 429 or a 503."""
        self.retry_after = retry_after
        self.may_be_kept = may_be_kept
        """A server may repeat this answer for as long as the Query's key stays the same, as with a 500."""


class ReplyTooLarge(Exception):
    """Raised as soon as it is plain that a reply passes `REPLY_BYTES`."""
