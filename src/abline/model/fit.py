"""The fitted model as users see it. Each method hands over to the module that does the work."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from abline import limits
from abline.atomic import PathLike
from abline.design.selection import select
from abline.errors import AblineError
from abline.model import inference, prediction, residuals, uncertainty
from abline.model.result import Coefficients, Printed, one_row
from abline.model.state import Model
from abline.model.summary import Summary, summarise
from abline.sources import output as frames

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from abline.model.anova import Anova
    from abline.model.checks import Checks
    from abline.model.derivation import Derivation
    from abline.model.explanation import Explanation


class Fit(Printed):
    """A fitted linear model, made by `lm` or `load`. It never changes.

    Frames are pandas if the data was pandas, and Polars otherwise. Undefined values are missing.
    """

    __slots__ = ("_model",)

    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def formula(self) -> str:
        """The formula, as R prints it."""
        return self._model.layout.formula.text

    @property
    def coef(self) -> Coefficients:
        """The estimates by name. Aliased ones are NaN."""
        return Coefficients(self._model.layout.names, self._model.coefficients)

    def summary(self) -> Summary:
        """R's summary, followed by notes."""
        return summarise(self._model)

    def tidy(self, level: float = 0.95) -> Any:
        """A row for each coefficient: `term estimate std_error statistic p_value conf_low conf_high`."""
        return self._frame(inference.coefficient_table(self._model, level))

    def glance(self) -> Any:
        """One row: `r_squared adj_r_squared sigma statistic p_value df log_lik aic bic deviance df_residual nobs`."""
        return self._frame(one_row(inference.model_figures(self._model)))

    def confint(self, level: float = 0.95) -> Any:
        """Each coefficient's confidence interval: `term lwr upr`."""
        table = inference.coefficient_table(self._model, level)
        return self._frame({"term": table["term"], "lwr": table["conf_low"], "upr": table["conf_high"]})

    def vcov(self) -> Any:
        """The covariance matrix of the coefficients, as a square frame with a column for each."""
        return frames.matrix(
            uncertainty.covariance(self._model), self._model.layout.names, self._model.library, square=True
        )

    def fitted(self) -> Any:
        """A series with each input row's fitted value, missing for a row that was left out."""
        return self._model.training("fitted()").per_row(residuals.fitted_column)["fitted"]

    def residuals(self) -> Any:
        """A series with each input row's residual, missing for a row that was left out."""
        return self._model.training("residuals()").per_row(residuals.residual_column)["resid"]

    def model_matrix(self) -> Any:
        """The model matrix of the rows that were used, as a frame. Fitting never builds it."""
        model = self._model
        if model.counts.complete * len(model.layout.names) > limits.MATRIX_CELLS:
            raise AblineError(
                f"The model matrix would have more than {limits.MATRIX_CELLS:,} cells, which is the limit."
            )
        training = model.training("model_matrix()")
        found = training.gather(
            lambda light, rows, encoded: (
                {"x": rows.kept(select(light.layout).matrix(encoded))} | residuals.row_numbers(rows)
            )
        )
        index = training.source.index()
        labels = None if index is None else index[residuals.numbered(found["row"]) - 1]
        return frames.matrix(found["x"].T, model.layout.names, model.library, labels)

    def predict(
        self, newdata: Any = None, interval: str | None = None, level: float = 0.95, *, output: PathLike | None = None
    ) -> Any:
        """A row for each input row: `fit se_fit`, and `lwr upr` for a "confidence" or "prediction" interval.

        `newdata` is anything that `lm` takes, and defaults to the training data. With `output`, the rows stream to
        that file and nothing is returned.
        """
        return prediction.predictions(
            self._model, newdata, prediction.predictor(self._model, interval, level).columns, output
        )

    def augment(self, *, output: PathLike | None = None) -> Any:
        """The data, then `fitted resid hat std_resid student_resid cooks_d`. With `output`, streams to that file."""
        return self._model.training("augment()").per_row(residuals.influence_columns, original=True, output=output)

    def test(self, hypothesis: str | Sequence[str], alternative: str = "two-sided") -> inference.Test:
        """A t test of an equation such as "2*a - b = 0", or the joint F test of a list of them.

        `alternative` is "two-sided", "less" or "greater".
        """
        return inference.test(self._model, hypothesis, alternative)

    def anova(self, type: int = 1) -> "Anova":  # noqa: A002
        """The analysis of variance: sequential in formula order, or type 2 as in R's car package."""
        from abline.model.anova import term_table

        return term_table(self._model, type)

    def drop1(self) -> "Anova":
        """The effect of dropping each term that is not part of an interaction."""
        from abline.model.anova import single_deletions

        return single_deletions(self._model)

    def update(self, change: str) -> "Fit":
        """The fit of a changed formula, such as ". ~ . - sex", with the same data and options."""
        from abline.model.selection import update

        return Fit(update(self._model, change))

    def step(
        self, direction: str | None = None, *, scope: str | None = None, keep: str | None = None, criterion: str = "aic"
    ) -> "Fit":
        """Chooses terms one at a time by "aic" or "bic", on the rows that are complete for all of them.

        `direction` is "backward", "forward" or "both"; the default is backward, or both if there is a `scope`.
        `scope` is a formula with the terms that may be added, and `keep` one with those that must stay.
        """
        from abline.model.selection import step

        return Fit(step(self._model, direction, scope, keep, criterion))

    def vif(self) -> Any:
        """Each term's variance inflation: `term gvif df`, and `adjusted`, which is gvif^(1/(2 df))."""
        from abline.model.selection import inflation_factors

        return self._frame(inflation_factors(self._model))

    def check(self) -> "Checks":
        """Checks the assumptions of least squares, each with a figure, a sentence and what to try."""
        from abline.model.checks import check

        return check(self._model)

    def derivation(self) -> "Derivation":
        """The calculation by hand for one predictor, with the numbers filled in."""
        from abline.model.derivation import derivation

        return derivation(self._model)

    def explain(self, level: float = 0.95) -> "Explanation":
        """The model in plain sentences."""
        from abline.model.explanation import explanation

        return explanation(self._model, level)

    def simulate(self, reps: int = 1, seed: int | None = None) -> Any:
        """New responses from the fitted model with normal errors: a column `sim_1`, `sim_2`, ... for each draw."""
        from abline.model.simulation import simulate

        return simulate(self._model, reps, seed)

    def plot(
        self,
        *,
        at: Any = None,
        bands: str | Sequence[str] | None = "both",
        level: float = 0.95,
        bins: Any = None,
        others: "Fit | Sequence[Fit]" = (),
        residuals: bool = False,
        ax: "Axes | Sequence[Axes] | None" = None,
    ) -> "Figure":
        """The data and the fit, drawn in the way that suits the predictors.

        Args:
            at: A value of the predictor, or several, at which to mark the prediction.
            bands: "both", "confidence", "prediction" or None.
            level: The level of the bands.
            bins: Binned means to overlay: a result of `binned_means`, a half-width, or True.
            others: Other fits to overlay.
            residuals: Whether to join each point to the fit.
            ax: Axes to draw into, one for each panel.
        """
        from abline.model.pictures import picture
        from abline.present.plots.effects import plot_picture

        overlaid = [others] if isinstance(others, Fit) else list(others)
        models = models_of(overlaid, "others=") if overlaid else []
        return plot_picture(
            picture(self._model, at=at, bands=bands, level=level, bins=bins, others=models, residuals=residuals), ax
        )

    def plot_coefficients(self, level: float = 0.95, *, intercept: bool = False, ax: "Axes | None" = None) -> "Figure":
        """Each coefficient with its confidence interval."""
        from abline.present.plots.coefficients import plot_coefficients

        return plot_coefficients(inference.coefficient_table(self._model, level), level, intercept, ax)

    def plot_diagnostics(self, *, ax: "Sequence[Axes] | None" = None) -> "Figure":
        """R's four panels: residuals, normal quantiles, scale and leverage. `ax` takes four axes."""
        from abline.model.diagnostics import diagnostics
        from abline.present.plots.diagnostics import plot_diagnostics

        return plot_diagnostics(diagnostics(self._model), ax)

    def report(self, path: PathLike, level: float = 0.95) -> None:
        """Writes one self-contained HTML page about the fit."""
        from abline.present.report import write_report

        write_report(self, self._model, path, level)

    def save(self, path: PathLike) -> None:
        """Writes the model as JSON, for `abline.load`. The file holds no data rows."""
        from abline.model.saving import save

        save(self._model, path)

    def _frame(self, columns: dict[str, Any]) -> Any:
        return frames.frame({name: np.array(values) for name, values in columns.items()}, self._model.library)

    def __reduce__(self) -> tuple[type["Fit"], tuple[Model]]:
        from abline.model.saving import without_data

        model = self._model
        if model.data is None or (model.data.source.portable and model.method.function is None):
            return Fit, (replace(model, memo=dict(model.memo)),)
        return Fit, (without_data(model),)

    def __str__(self) -> str:
        from abline.present.summary import fit_text

        return fit_text(self._model)


def models_of(fits: Sequence[Any], what: str) -> list[Model]:
    """The models behind some fits."""
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise AblineError(f"{what} takes one or more results of lm(), each without by=.")
    return [fit._model for fit in fits]
