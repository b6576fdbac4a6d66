"""How a provider says that one attempt failed and another may not."""


class AttemptFailed(Exception):
    def __init__(
        self, cause: str, *, maybe_billed: bool = False, busy: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(cause)
        self.maybe_billed = maybe_billed
        """The model may have done the work, as after a timeout."""
        self.busy = busy
        """The right server was reached and asks for patience, as with a 429 or a 503."""
        self.retry_after = retry_after
