# glmnet's side of the race. It speaks as serve.py does, and reads and writes the files of exchange.py.
suppressMessages({
  library(glmnet)
  library(doParallel)
})
glmnet.control(fdev = 0, devmax = 1)
registerDoParallel(2)

read_workload <- function(folder) {
  header <- jsonlite::fromJSON(file.path(folder, "header.json"))
  a <- Map(function(name, layout) {
    kind <- if (startsWith(layout$dtype, "int")) "integer" else "double"
    bytes <- if (endsWith(layout$dtype, "32")) 4 else 8
    values <- readBin(file.path(folder, name), kind, prod(layout$shape), bytes)
    if (length(layout$shape) == 1) return(values)
    matrix(values, layout$shape[1], byrow = layout$order == "C")
  }, names(header$arrays), header$arrays)
  dense <- !is.null(a$X)
  x <- if (dense) a$X else sparseMatrix(a$indices, p = a$indptr, x = a$data, dims = header$shape, index1 = FALSE)
  y <- if (header$family == "cox") survival::Surv(a$y[, 1], a$y[, 2]) else a$y
  function(fitter, ...) {
    fitter(x, y, family = sub("responses", "mgaussian", header$family), offset = a$offset, weights = a$weights,
           alpha = header$l1_ratio, lambda = a$alphas, lower.limits = if (header$nonnegative) 0 else -Inf,
           standardize = dense, cox.ties = "efron", ...)
  }
}

write_fit <- function(fit, file) {
  beta <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercept <- matrix(if (is.null(fit$a0)) 0 else fit$a0, length(beta), length(fit$lambda))
  records <- lapply(seq_along(beta), function(k) rbind(intercept[k, ], as.matrix(beta[[k]])))
  writeBin(as.vector(do.call(rbind, records)), file)
}

say <- function(text) {
  cat(text, "\n", sep = "")
  flush(stdout())
}

jobs <- file("stdin", "r")
loaded <- ""
while (length(line <- readLines(jobs, 1))) {
  job <- jsonlite::fromJSON(line)
  if (job$folder != loaded) {
    run <- read_workload(loaded <- job$folder)
    gc()
  }
  say("ready")
  times <- c()
  while (sum(times) < 0.05) {
    start <- Sys.time()
    fit <- suppressWarnings(
      if (job$cv) run(cv.glmnet, parallel = job$threads > 1)$glmnet.fit else run(glmnet, control = job$control)
    )
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  say(median(times))
  if (!file.exists(job$fit)) write_fit(fit, job$fit)
  say("saved")
}
