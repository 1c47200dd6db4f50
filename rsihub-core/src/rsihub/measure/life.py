"""Telling an agent that cannot run here from one that only answers wrongly."""

from collections.abc import Sequence

from rsihub.archive.artifacts import TrialDetails
from rsihub.archive.events import Tried
from rsihub.base.errors import FatalError
from rsihub.base.records import Split
from rsihub.measure.bench import Bench


def require_an_answer(bench: Bench, name: str, trials: Sequence[Tried]) -> None:
    """Raises FatalError, and forgets the trials, if not one got as far as an answer."""
    answer, ledger = bench.store.history.answers.get(trials[0].answer), bench.store.ledger
    if answer and bench.void_if_broken(trials):
        cause = answer.hindrance or _last_words(ledger.get(answer.details, TrialDetails))
        said = f"{name} gave no answer in any of its {len(trials)} trials."
        remedy = "Mend that, and run the same command again."
        if trials[0].split is Split.TRAIN:
            raise FatalError(f'{said} On train task "{trials[0].task}":\n{cause}\n{remedy}')
        raise FatalError(f"{said} {remedy}").with_note(cause)


def _last_words(details: TrialDetails) -> str:
    """How the agent ended, and the end of its standard error without the frames of a stack."""
    lines = details.stderr.splitlines()
    said = [line[:300] for line in lines if line[:1].strip() and not line.startswith("Traceback")]
    return "\n".join(
        [details.feedback.partition(": ")[0], *said[-4:]] if said else [details.feedback]
    )
