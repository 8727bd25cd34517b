"""GEO-Bench-2's search for a learning rate and a batch size."""

from collections.abc import Callable

from terraflow.errors import missing_extra
from terraflow.progress import note

RATES = (1e-6, 1e-3)
BATCH_SIZES = (8, 16, 32)


def search(loss_of: Callable[[float, int], float], trials: int, seed: int) -> tuple[float, int]:
    """The pair with the lowest loss. The same losses lead to the same trials, so a run resumes by remembering them."""
    try:
        import optuna
    except ImportError as error:
        raise missing_extra("A search") from error

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(trials // 2, 1)))
    for number in range(1, trials + 1):
        trial = study.ask()
        rate, batch_size = (
            trial.suggest_float("rate", *RATES, log=True),
            trial.suggest_categorical("batch", BATCH_SIZES),
        )
        note(f"Trial {number} of {trials}: learning rate {rate:.2g}, batch size {batch_size}.")
        study.tell(trial, loss_of(rate, batch_size))
    return study.best_params["rate"], study.best_params["batch"]
