"""The summary of a fit, as data."""

from dataclasses import dataclass
from typing import Any

from abline.model.inference import coefficient_table, model_figures, t_table
from abline.model.residuals import ResidualSummary, residual_summary
from abline.model.result import Printed
from abline.model.state import Model
from abline.model.uncertainty import Uncertainty, uncertainty
from abline.sources import output


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed):
    """R's summary of a linear model, followed by notes."""

    model: Model
    table: dict[str, Any]
    figures: dict[str, Any]
    residuals: ResidualSummary
    uncertainty: Uncertainty

    def tidy(self) -> Any:
        """The coefficient table as a frame."""
        return output.frame(coefficient_table(self.model, 0.95), self.model.library)

    def __str__(self) -> str:
        from abline.present.summary import summary_text

        return summary_text(self)


def summarise(model: Model) -> Summary:
    """Works out everything that the summary prints."""
    return Summary(model, t_table(model), model_figures(model), residual_summary(model), uncertainty(model))
