# Writes glmnet.json: generated inputs, and glmnet's paths and CV curves for them at a tight tolerance.
#     Rscript tests/reference/glmnet.R tests/reference/glmnet.json
suppressMessages({
  library(glmnet)
  library(survival)
})
glmnet.control(fdev = 0, devmax = 1, thresh = 1e-20, maxit = 1e6, epsnr = 1e-15, mxitnr = 200, mxit = 1000)

options(warn = 2)  # a path that did not converge is no reference

set.seed(1)
n <- 90
p <- 8
z <- matrix(rnorm(n * p), n) + 0.7 * rnorm(n)
z[, 7] <- z[, 7] > 0.5
x <- round(sweep(z, 2, c(1, 2, 0.5, 1, 3, 1, 1, 0.7), "*") + rep(c(0, 3, 0, -1, 5, 0, 0, 1), each = n), 2)
signal <- z %*% matrix(c(0.8, -0.6, 0.4, 0, 0, -0.3, 0.7, 0, 0, 0.7, -0.8, 0, 0.3, 0, 0, 0, -0.5, 0, 0.3, 0.6, 0, 0, 0, 0), p)
eta <- signal[, 1]
death <- rexp(n, exp(eta))
censoring <- rexp(n, 0.4)
inputs <- list(
  X = x,
  sample_weight = sample(1:4, n, replace = TRUE),
  offset = round(rnorm(n, sd = 0.4), 2),
  strata = sample(0:2, n, replace = TRUE) %% 2,
  fold = sample(rep(1:4, length.out = n)),
  penalty_factor = c(1, 0, 2, 0.5, 1, 1.5, 1, 1),  # they sum to p, so glmnet's rescaling leaves them alone
  bounds = rbind(c(-9, -9, 0, -9, -9, -0.05, -9, 0), c(0.4, 9, 9, 9, 0, 9, 0.3, 9))
)
targets <- list(
  gaussian = round(2 + 3 * eta + 2 * rnorm(n), 2),
  binomial = rbinom(n, 1, plogis(eta)),
  poisson = rpois(n, exp(0.5 * eta + inputs$offset)),
  gamma = round(0.01 + rgamma(n, 3, 3) * exp(0.5 * eta), 2),
  multinomial = max.col(signal - log(matrix(rexp(3 * n), n))) - 1,
  mgaussian = round(signal %*% diag(c(1, 3, 0.5)) + rnorm(3 * n), 2),
  cox = cbind(ceiling(8 * pmin(death, censoring)), death <= censoring)
)

# `uses` names entries of `inputs`.
case <- function(target, uses = character(), l1_ratio = 1, standardize = TRUE, fit_intercept = TRUE,
                 grouped = FALSE, ties = "efron", metrics = "deviance") {
  list(target = target, uses = I(uses), l1_ratio = l1_ratio, standardize = standardize,
       fit_intercept = fit_intercept, grouped = grouped, ties = ties, metrics = metrics)
}
weighted <- c("sample_weight", "penalty_factor")
bounded <- c(weighted, "bounds")
cases <- list(
  gaussian = case("gaussian", metrics = c("deviance", "mae")),
  gaussian_ridge = case("gaussian", "sample_weight", l1_ratio = 0),
  gaussian_mixed = case("gaussian", c(bounded, "offset"), l1_ratio = 0.4),
  gaussian_raw = case("gaussian", weighted, standardize = FALSE, fit_intercept = FALSE),
  binomial = case("binomial", metrics = c("deviance", "error", "auc")),
  binomial_ridge = case("binomial", "sample_weight", l1_ratio = 0),
  binomial_mixed = case("binomial", c(bounded, "offset"), l1_ratio = 0.4),
  binomial_raw = case("binomial", weighted, standardize = FALSE, fit_intercept = FALSE),
  poisson = case("poisson", "offset", metrics = c("deviance", "mse")),
  poisson_mixed = case("poisson", c(bounded, "offset"), l1_ratio = 0.4),
  gamma = case("gamma"),
  gamma_mixed = case("gamma", c(bounded, "offset"), l1_ratio = 0.4),
  multinomial = case("multinomial", metrics = c("deviance", "error")),
  multinomial_mixed = case("multinomial", "sample_weight", l1_ratio = 0.4, standardize = FALSE),
  multinomial_grouped = case("multinomial", grouped = TRUE),
  multinomial_grouped_mixed = case("multinomial", weighted, l1_ratio = 0.4, grouped = TRUE),
  multi_response = case("mgaussian", metrics = c("deviance", "mae")),
  multi_response_mixed = case("mgaussian", weighted, l1_ratio = 0.4),
  cox_efron = case("cox", metrics = c("deviance", "c_index")),
  cox_efron_strata = case("cox", "strata"),
  cox_efron_mixed = case("cox", c(weighted, "offset"), l1_ratio = 0.4),
  cox_breslow = case("cox", ties = "breslow"),
  cox_breslow_mixed = case("cox", c(bounded, "offset", "strata"), l1_ratio = 0.4, ties = "breslow")
)

# cv.glmnet 5.0 scores even Efron fits by Breslow's deviance. This is its formula with Efron's: a fold's
# deviance is that of all rows less that of the training rows.
efron_curve <- function(arguments, alphas, fold) {
  size <- tabulate(fold)
  means <- sapply(seq_along(size), function(k) {
    train <- fold != k
    part <- modifyList(arguments, with(arguments, list(x = x[train, ], y = y[train], lambda = alphas)))
    part$offset <- arguments$offset[train]
    beta <- as.matrix(do.call(glmnet, part)$beta)
    deviance <- function(a) coxnet.deviance(x = a$x, y = a$y, offset = a$offset, beta = beta, cox.ties = "efron")
    (deviance(arguments) - deviance(part)) / size[k]
  })
  mean <- drop(means %*% size) / sum(size)
  list(cvm = mean, cvsd = sqrt(drop((means - mean)^2 %*% size) / sum(size) / (length(size) - 1)))
}

solve_case <- function(case) {
  used <- inputs[case$uses]
  rows <- seq_len(n)
  efron <- case$target == "cox" && case$ties == "efron"
  if (efron && !is.null(used$sample_weight)) {
    # taut's integer weights equal repeated rows, and glmnet's Efron correction differs between the two.
    rows <- rep(rows, used$sample_weight)
    used$sample_weight <- NULL
  }
  y <- drop(as.matrix(targets[[case$target]])[rows, ])
  if (case$target == "cox") y <- Surv(y[, 1], y[, 2])
  if (!is.null(used$strata)) y <- stratifySurv(y, used$strata[rows])
  # The string "gaussian" would divide the ridge term by sd(y).
  family <- switch(case$target, gaussian = gaussian(), gamma = Gamma(link = "log"), case$target)
  arguments <- Filter(Negate(is.null), list(
    x = x[rows, ], y = y, family = family, alpha = case$l1_ratio, standardize = case$standardize,
    intercept = if (!case$fit_intercept) FALSE, weights = used$sample_weight, offset = used$offset[rows],
    penalty.factor = used$penalty_factor, lower.limits = used$bounds[1, ], upper.limits = used$bounds[2, ],
    type.multinomial = if (case$grouped) "grouped", cox.ties = case$ties
  ))
  run <- function(fitter, ...) do.call(fitter, c(arguments, list(...)))
  first <- do.call(glmnet, c(arguments[!endsWith(names(arguments), "limits")], nlambda = 10))$lambda[1]
  alphas <- signif(first * 10^seq(-0.1, if (case$l1_ratio > 0) -2 else -4, length.out = 8), 3)
  fit <- run(glmnet, lambda = alphas)
  curves <- sapply(case$metrics, simplify = FALSE, function(metric) {
    measure <- switch(metric, error = "class", c_index = "C", metric)
    curve <- if (efron && metric == "deviance") {
      efron_curve(arguments, alphas, inputs$fold[rows])
    } else {
      run(cv.glmnet, lambda = alphas, foldid = inputs$fold[rows], type.measure = measure)
    }
    list(mean = unname(curve$cvm), se = unname(curve$cvsd))
  })
  beta <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  c(case[names(case) != "metrics"], list(
    first_alpha = first,
    alphas = alphas,
    coef = aperm(simplify2array(lapply(beta, as.matrix)), c(2, 3, 1)),
    intercept = t(matrix(if (is.null(fit$a0)) 0 else fit$a0, length(beta), length(alphas))),
    deviance_explained = fit$dev.ratio,
    curves = curves
  ))
}

entries <- c(
  list(version = as.character(packageVersion("glmnet")), inputs = inputs, targets = targets),
  lapply(cases, solve_case)
)
lines <- sapply(entries, jsonlite::toJSON, auto_unbox = TRUE, digits = I(9))
writeLines(c("{", paste0('"', names(lines), '":', lines, collapse = ",\n"), "}"), commandArgs(TRUE)[1])
