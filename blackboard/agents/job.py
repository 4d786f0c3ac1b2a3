"""What an agent has at hand for one piece of work."""

from typing import TYPE_CHECKING

from blackboard.client import AsyncClient, Problem

if TYPE_CHECKING:
    from blackboard.models import Model


class Job:
    def __init__(
        self, board: AsyncClient, person: str, *, model: str | None = None, asked_model: str | None = None
    ) -> None:
        self.board = board
        """A client in the work's space and trace, with the agent's own token."""
        self.person = person
        """Whom the agent acts for."""
        self.model_name = asked_model or model
        """The model that the asker named, else the agent's ``model`` setting, else None."""
        self._configured = model

    async def model(self) -> "Model":
        """Open ``model_name``. Later writes through ``board`` are recorded as this model's."""
        from blackboard.models import open_model

        if not self.model_name:
            raise Problem(
                422, "no_model", "No model is set. Use `blackboard plugins enable AGENT --model M`."
            )
        if self.model_name != self._configured:
            # The name came with the work, so it is a stranger's until the server says that it is allowed.
            await self.board.request("POST", self.board.path("plugins", "models"), {"model": self.model_name})
        model = await open_model(self.model_name)
        self.board = self.board.using(model=model.name)
        return model
