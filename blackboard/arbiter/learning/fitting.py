"""From a domain's history to what is learnt about it."""

import numpy as np

from blackboard.arbiter.learning import regression
from blackboard.arbiter.learning.calibration import Calibration, audited_error
from blackboard.arbiter.learning.drift import latest_change, voters_since_change
from blackboard.arbiter.learning.history import History
from blackboard.arbiter.learning.learnt import BOLDNESS_LIMIT, FAMILIAR_AFTER, Learnt, Voter
from blackboard.arbiter.learning.table import Choices, Floats, Indexes, Table

# Until it has this many rulings, the arbiter decides nothing alone.
FEWEST_RULINGS = 20
# A voter or an option gets a term of its own from this many rulings; the most often seen are kept.
OWN_TERM_AFTER = 4
MOST_OWN_TERMS = 100
# The mix of easy and hard questions is judged from this many of the latest.
RECENT = 600
# The audit rate starts near a fifth and falls as audits come in.
AUDIT_PACE = 1.2
LEAST_AUDIT_RATE = 0.05


def fit(history: History) -> Learnt:
    examples = history.examples
    if all(example.ruling is None for example in examples):
        return Learnt(questions=history.questions, rulings=history.rulings)
    model = PanelModel(Table(examples))
    table = model.table

    # If the scores stopped meaning what they did, only the rulings since then say what they mean now.
    wrong, scores = model.held_out_wrong, model.held_out_scores
    since = latest_change(wrong - 1 / (1 + np.exp(scores)), rises_only=True)
    calibration = Calibration(scores[since:], wrong[since:], table.panel_size)
    changed_at = max(model.changed_at, int(np.flatnonzero(table.ruled)[since]) if since else 0)
    audits_since = sum(e.audit is not None and e.ruling is not None for e in examples[changed_at:])

    curves, audits = {}, {}
    for rule in sorted({example.rule for example in examples if example.rule is not None}):
        numbers = [number for number, example in enumerate(examples) if example.rule == rule]
        ruled = [examples[number] for number in numbers if examples[number].ruling is not None]
        audits[rule] = audited_error([(e.audit.rate, e.audit.answer != e.ruling) for e in ruled if e.audit])
        if len(wrong) >= FEWEST_RULINGS:
            decided = [number for number in numbers if number >= changed_at and examples[number].decided]
            recent = _recent(numbers, changed_at)
            curves[rule] = calibration.curve(model.scores[recent], model.scores[decided], audits_since)
    return Learnt(
        questions=history.questions,
        rulings=history.rulings,
        trust=model.trust,
        candour=model.candour,
        voters=model.voters(),
        leanings={
            table.labels[label]: float(model.leanings[label]) for label in np.flatnonzero(model.leanings)
        },
        settled_team=model.is_settled_team(),
        curves=curves,
        audits=audits,
        audit_rate=max(LEAST_AUDIT_RATE, AUDIT_PACE / (6 + audits_since)),
    )


def _recent(numbers: list[int], changed_at: int) -> list[int]:
    since_change = sum(number >= changed_at for number in numbers)
    return numbers[-min(RECENT, max(since_change, 30)) :]


class PanelModel:
    """The regression of one table, unpacked by voter and option."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.voter = voters_since_change(table)
        self.count = 2 * len(table.voters)
        former = self.voter >= len(table.voters)
        self.changed_at = int(table.question[former].max()) + 1 if former.any() else 0
        self.rulings = np.bincount(self.voter[table.ruled[table.question]], minlength=self.count)
        self.usual, self.scatter, self.boldness = self._habits()
        self._regress()

    def _habits(self) -> tuple[Floats, Floats, Floats]:
        """Confidence is read against each voter's habit, so one that is always sure says nothing by it."""
        stated = ~np.isnan(self.table.log_odds)
        voter, log_odds = self.voter[stated], self.table.log_odds[stated]
        times = np.maximum(np.bincount(voter, minlength=self.count), 1)
        usual = np.bincount(voter, log_odds, self.count) / times
        variance = np.bincount(voter, (log_odds - usual[voter]) ** 2, self.count) / times
        scatter = np.where(variance > 1e-9, np.sqrt(variance + 0.1), 0.0)
        boldness = np.zeros(len(stated))
        boldness[stated] = (log_odds - usual[voter]) / np.where(scatter, scatter, np.inf)[voter]
        return usual, scatter, np.clip(boldness, -BOLDNESS_LIMIT, BOLDNESS_LIMIT)

    def _regress(self) -> None:
        table = self.table
        ruled_rows = table.ruled[table.choices.question]
        ruled = table.ruled[table.question]
        rows = (np.cumsum(ruled_rows) - 1)[table.row[ruled]]
        voter, share, boldness = self.voter[ruled], table.share[ruled], self.boldness[ruled]
        trusted = _most_seen(self.rulings)
        candid = trusted[self.scatter[trusted] > 0]
        labels = _most_seen(np.bincount(table.label[ruled_rows], minlength=len(table.labels)))

        kinds = np.repeat(np.arange(5), [1, 1, len(trusted), len(candid), len(labels)])
        features = np.zeros((ruled_rows.sum(), len(kinds)))
        np.add.at(features[:, 0], rows, share)
        np.add.at(features[:, 1], rows, share * boldness)
        for kind, owners, values in (
            (regression.OWN_TRUST, trusted, np.ones(len(rows))),
            (regression.OWN_CANDOUR, candid, boldness),
        ):
            column = np.full(self.count, -1)
            column[owners] = np.flatnonzero(kinds == kind)
            own = column[voter] >= 0
            features[rows[own], column[voter[own]]] = values[own]
        # Voters' own terms move trust among them and leave its sum alone. Otherwise, rulings on disagreements
        # would change what an agreement is worth, of which they say nothing.
        presence = np.bincount(self.voter, minlength=self.count)[trusted] / len(table.ruled)
        features[:, kinds == regression.OWN_TRUST] -= np.outer(features[:, 0], presence)
        features[:, kinds == regression.LEANING] = table.label[ruled_rows][:, None] == labels

        choices = Choices(table.choices.sizes[table.ruled])
        right = table.right[ruled_rows]
        fitted = regression.regress(features, kinds, right.astype(float), choices, table.panel_size)
        leaders, self.held_out_scores = choices.leaders(fitted.held_out, table.backers[ruled_rows] > 0)
        self.held_out_wrong = ~right[leaders]
        self.held_out_losses: Floats = -np.log(choices.chances(fitted.held_out)[right] + 1e-9)

        self.trust, self.candour = fitted.terms[:2].tolist()
        self.own_trust, self.own_candour = np.zeros((2, self.count))
        self.leanings = np.zeros(len(table.labels))
        self.own_trust[trusted] = fitted.terms[kinds == regression.OWN_TRUST]
        self.trust -= float(presence @ self.own_trust[trusted])
        self.own_candour[candid] = fitted.terms[kinds == regression.OWN_CANDOUR]
        self.leanings[labels] = fitted.terms[kinds == regression.LEANING]

        self.credit = credit = (self.trust + self.candour * self.boldness) * table.share
        credit += self.own_trust[self.voter] + self.own_candour[self.voter] * self.boldness
        self.totals = totals = self.leanings[table.label] + np.bincount(table.row, credit, len(table.label))
        self.leaders, self.scores = table.choices.leaders(totals, table.backers > 0)

    def is_settled_team(self) -> bool:
        """Whether the same few voters sit on most questions, as against a crowd that takes turns."""
        familiar = np.mean(self.rulings[self.voter[-RECENT:]] >= FAMILIAR_AFTER)
        return bool(familiar > 0.9 and len(self.table.voters) <= 3 * np.bincount(self.table.question).max())

    def voters(self) -> dict[str, dict[str, Voter]]:
        present = len(self.table.voters)
        changed = np.bincount(self.voter, minlength=self.count)[present:] > 0
        voters: dict[str, dict[str, Voter]] = {}
        for n, (agent, model) in enumerate(self.table.voters):
            voters.setdefault(agent, {})[model] = Voter(
                rulings=int(self.rulings[n]),
                trust=float(self.own_trust[n]),
                candour=float(self.own_candour[n]),
                usual=float(self.usual[n]),
                scatter=float(self.scatter[n]),
                changed=bool(changed[n]),
            )
        return voters


def _most_seen(counts: Indexes) -> Indexes:
    ranked = np.argsort(-counts, kind="stable")[:MOST_OWN_TERMS]
    return ranked[counts[ranked] >= OWN_TERM_AFTER]
