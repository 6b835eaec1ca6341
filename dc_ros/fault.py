"""Why a frame was not served."""


class FaultError(ValueError):
    """`cause` is a short key that drops are counted under. The text names the cure too."""

    def __init__(self, cause: str, text: str) -> None:
        super().__init__(text)
        self.cause = cause
