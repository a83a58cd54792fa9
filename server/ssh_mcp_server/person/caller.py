"""Whoever made a call."""


class CannotAsk(Exception):
    """There is no way to put the question, which is not the same as a refusal."""


class Caller:
    """By itself it stands for nobody, so every answer is no."""

    async def progress(self, done: float, total: float | None, message: str) -> None:
        """Tells the client that the call is still at work."""

    async def approve(self, question: str) -> bool:
        """Whether the person agrees. No answer means no."""
        return False

    async def ask(self, question: str, *, echo: bool = False) -> str | None:
        """A secret, or with `echo` an answer that may be shown. None if they give none."""
        raise CannotAsk

    async def show(self, text: str) -> None:
        """Something that the person must see to go on, such as a sign-in link."""

    async def attended(self) -> float:
        """Returns once someone waits for this call's result, so that nothing starts unseen.

        It gives the time.monotonic at which the person last held things up, or 0. A call's wait
        is counted from then.
        """
        return 0
