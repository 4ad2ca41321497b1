# R's answers for a list of cases, as JSON.
#
#     Rscript tests/r/answers.R tests/r/cases.json tests/r/answers.json
#
# A case has a formula, a data file (relative to the repository), and optionally weights, a subset and a list of
# further analyses. Those need the packages car, sandwich, lmtest and quantreg.
library(jsonlite)
options(width = 200, useFancyQuotes = FALSE, warn = -1)

column <- function(values) I(unname(as.numeric(values)))
columns <- function(table) lapply(as.data.frame(table), column)
printed <- function(value) I(capture.output(print(value)))

analyses <- list(
  anova = function(fit, data) list(text = printed(anova(fit)), table = columns(anova(fit))),
  type2 = function(fit, data) list(text = printed(car::Anova(fit)), table = columns(car::Anova(fit))),
  drop1 = function(fit, data) list(text = printed(drop1(fit, test = "F")), table = columns(drop1(fit, test = "F"))),
  nested = function(fit, data) {
    smaller <- update(fit, paste(". ~ . -", tail(labels(terms(fit)), 1)), data = data)
    list(text = printed(anova(smaller, fit)), table = columns(anova(smaller, fit)))
  },
  step = function(fit, data) list(
    aic = I(labels(terms(step(fit, trace = 0)))),
    bic = I(labels(terms(step(fit, trace = 0, k = log(nobs(fit)))))),
    forward = I(labels(terms(step(update(fit, . ~ 1), formula(fit), direction = "forward", trace = 0))))
  ),
  vif = function(fit, data) column(as.matrix(suppressMessages(car::vif(fit)))[, 1]),
  influence = function(fit, data) columns(data.frame(
    hat = hatvalues(fit), std_resid = rstandard(fit), student_resid = rstudent(fit), cooks_d = cooks.distance(fit)
  )),
  robust = function(fit, data) {
    kinds <- c("HC0", "HC1", "HC2", "HC3")
    covariances <- c(lapply(setNames(kinds, kinds), function(kind) sandwich::vcovHC(fit, kind)),
                     list(cluster = sandwich::vcovCL(fit, data$site, type = "HC1")))
    lapply(covariances, function(covariance) {
      slopes <- names(coef(fit)) != "(Intercept)"
      wald <- coef(fit)[slopes] %*% solve(covariance[slopes, slopes], coef(fit)[slopes]) / sum(slopes)
      list(vcov = column(covariance), statistic = drop(wald))
    })
  },
  checks = function(fit, data) {
    tests <- list(lmtest::resettest(fit), lmtest::bptest(fit), lmtest::dwtest(fit), shapiro.test(resid(fit)))
    list(statistic = column(sapply(tests, `[[`, "statistic")), p_value = column(sapply(tests, `[[`, "p.value")))
  },
  quantile = function(fit, data) lapply(c("0.5" = 0.5, "0.83" = 0.83), function(tau) {
    column(quantreg::rq.wfit(model.matrix(fit), model.response(model.frame(fit)), tau,
                             weights = if (is.null(weights(fit))) rep(1, nobs(fit)) else weights(fit))$coefficients)
  })
)

answer <- function(case) {
  data <- read.csv(case$data, check.names = FALSE, stringsAsFactors = TRUE)
  # step() and update() look for the data where the formula was made.
  assign("frame", data, globalenv())
  arguments <- lapply(case[intersect(c("weights", "subset"), names(case))], str2lang)
  fit <- do.call("lm", c(list(as.formula(case$formula, globalenv()), data = quote(frame)), arguments), envir = globalenv())
  text <- printed(summary(fit))
  rows <- data[head(rownames(model.frame(fit)), 4), , drop = FALSE]
  found <- list(
    names = I(names(coef(fit))),
    estimate = column(coef(fit)),
    std_error = column(sqrt(diag(vcov(fit)))),
    summary = I(text[grep("Residuals:$", text)[1]:length(text)]),
    glance = list(r_squared = summary(fit)$r.squared, sigma = sigma(fit), aic = AIC(fit), bic = BIC(fit), nobs = nobs(fit)),
    rows = I(as.integer(rownames(rows)) - 1L),
    prediction = tryCatch(columns(predict(fit, rows, interval = "prediction", level = 0.9)), error = function(e) NULL)
  )
  c(found, lapply(analyses[unlist(case$analyses)], function(analysis) analysis(fit, data)))
}

paths <- commandArgs(trailingOnly = TRUE)
answers <- lapply(read_json(paths[1]), function(case) tryCatch(answer(case), error = function(e) list(error = conditionMessage(e))))
lines <- sapply(answers, toJSON, auto_unbox = TRUE, digits = I(15), na = "null", null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), paths[2])
