"""Analysis-of-variance tables as R and car print them."""

from abline.model.anova import Anova
from abline.present import layout
from abline.present.numbers import formatted, p_values, zapped

_DIGITS = 5
_HEADINGS = {
    "sequential": {"df": "Df", "sum_sq": "Sum Sq", "mean_sq": "Mean Sq", "statistic": "F value"},
    "type 2": {"sum_sq": "Sum Sq", "df": "Df", "statistic": "F value"},
    "drop1": {"df": "Df", "sum_sq": "Sum of Sq", "rss": "RSS", "aic": "AIC", "statistic": "F value"},
    "models": {"df_residual": "Res.Df", "rss": "RSS", "df": "Df", "sum_sq": "Sum of Sq", "statistic": "F"},
}
_TITLES = {
    "sequential": "Analysis of Variance Table\n\nResponse: ",
    "type 2": "Anova Table (Type II tests)\n\nResponse: ",
    "drop1": "Single term deletions\n\nModel:\n",
}


def anova_text(result: Anova) -> str:
    """The table under its title."""
    columns, labels = [], result.columns["term"].tolist()
    for name, heading in _HEADINGS[result.kind].items():
        values = [float(value) for value in result.columns[name]]
        shown = [round(value, _DIGITS - 1) for value in values] if name == "statistic" else zapped(values, _DIGITS)
        columns.append((heading, formatted(shown, _DIGITS, missing="")))
    tails = result.columns["p_value"].tolist()
    columns.append(("Pr(>F)", p_values(tails, _DIGITS - 1, missing="")))
    subjects = list(map(layout.visible, result.subjects))
    if result.kind == "models":
        labels = [str(k + 1) for k in range(len(labels))]
        title = "Analysis of Variance Table\n\n" + "\n".join(
            f"Model {k}: {text}" for k, text in zip(labels, subjects, strict=True)
        )
    else:
        title = _TITLES[result.kind] + subjects[0]
    return f"{title}\n{layout.starred_table(labels, columns, tails)}"
