"""What an agent has at hand for one piece of work."""

from typing import TYPE_CHECKING

from blackboard.client import AsyncClient

if TYPE_CHECKING:
    from blackboard.models import Model


class Job:
    def __init__(
        self,
        board: AsyncClient,
        person: str,
        *,
        model: str | None = None,
        asked_model: str | None = None,
        task: str | None = None,
    ) -> None:
        self.board = board
        """A client in the work's space and trace, with the agent's own token."""
        self.person = person
        """Whom the agent acts for."""
        self.model_name = asked_model or model
        """The model that the asker named, else the agent's ``model`` setting, else None."""
        self.task = task
        """The task or session that its model calls are counted against."""
        self._configured = model

    async def model(self, kind: str = "respond") -> "Model":
        """Open ``model_name``, or the rule file's route for this kind of call, within the budgets.

        After each reply, writes through ``board`` are recorded as the work of the model that gave it.
        """
        from blackboard.models.routed import RoutedModel

        def answered(model: str) -> None:
            self.board = self.board.using(model=model)

        if self.model_name != self._configured:
            # The name came with the work, so it is a stranger's until the server says that it is allowed.
            await self.board.request("POST", self.board.path("plugins", "models"), {"model": self.model_name})
        return await RoutedModel.open(
            self.board, self.model_name, kind=kind, task=self.task, answered=answered
        )
