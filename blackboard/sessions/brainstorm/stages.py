"""The two stages of a brainstorm, proposing and ranking: who is waited for, and when each ends."""

from collections.abc import Collection, Iterable, Mapping

from blackboard.access.installed import summon
from blackboard.arbiter import Seat
from blackboard.board import Transaction
from blackboard.errors import Problem
from blackboard.sessions.session import Session, move, progress_of, store, wrong_state
from blackboard.sessions.work import work_row


def brainstormers(kinds: Mapping[str, Collection[str]], model: str | None) -> list[str]:
    """Of installed agents, those that propose ideas. The bundled ones do so only with a model."""
    names = [name for name in kinds if "proposing" in kinds[name]]
    return [name for name in names if model or not name.startswith("brainstorm-")]


async def call_to_stage(tx: Transaction, session: Session, seats: Iterable[Seat]) -> None:
    """The caller stores the session."""
    for seat in seats:
        session.awaited = [*session.awaited, seat.agent]
        tx.set_row(work_row("stage", seat, session.space, session.id))
        await summon(tx, seat.agent, seat.person, session.space)


def dismiss_stage(tx: Transaction, session: Session) -> None:
    for seat in session.seats:
        if seat.agent in session.awaited:
            tx.drop_row(work_row("stage", seat, session.space, session.id))
    session.awaited = []


async def end_stage(tx: Transaction, session: Session) -> None:
    dismiss_stage(tx, session)
    session.wait_for = []
    if session.state == "ranking":
        await move(tx, session, "ranked")
    elif (await progress_of(tx, session.space, session.id)).ideas:
        await call_to_stage(tx, session, session.seats)
        await move(tx, session, "proposed")
    else:
        await move(tx, session, "proposed", "Nobody proposed an idea.")
        await move(tx, session, "ranked", "Nobody proposed an idea.")


async def end_stage_if_all_done(tx: Transaction, session: Session) -> None:
    """With no seats there is nobody to be done, so the stage lasts until someone joins or its time is up."""
    if session.seats and not session.awaited and not session.wait_for:
        await end_stage(tx, session)


async def finish_part(tx: Transaction, session: Session, stage: str, note: str) -> None:
    """The caller has nothing more for this stage. Naming it keeps a late call from skipping the next one."""
    seat = session.seat_of(tx.origin.caller)
    if seat is None:
        raise Problem(403, "not_on_panel", f"You have no seat in {session.id}. Join it first.")
    if session.state != stage:
        raise wrong_state(session)
    if seat.agent not in session.awaited:
        return
    session.awaited = [name for name in session.awaited if name != seat.agent]
    if note:
        session.notes = session.notes | {seat.agent: note}
    tx.drop_row(work_row("stage", seat, session.space, session.id))
    await store(tx, session, "session.part_done")
    await end_stage_if_all_done(tx, session)
