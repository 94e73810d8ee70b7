# One fit by msm, with its standard errors: Rscript msm.R FOLDER NAME. Prints -2 log L and seconds.
# The initial values are those of msm's manual.
suppressMessages(library(msm))
arguments <- commandArgs(TRUE)
cav <- read.csv(file.path(arguments[1], "cav.csv"), na.strings = "")
cav$ihd <- as.numeric(cav$pdiag == "IHD")
fev <- read.csv(file.path(arguments[1], "fev.csv"))
both_ways <- rbind(c(0, .25, 0, .25), c(.166, 0, .166, .166), c(0, .25, 0, .25), c(0, 0, 0, 0))
one_way <- rbind(c(0, .148, 0, .0171), c(0, 0, .202, .081), c(0, 0, 0, .126), c(0, 0, 0, 0))
errors <- rbind(c(0, .1, 0, 0), c(.1, 0, .1, 0), c(0, .1, 0, 0), c(0, 0, 0, 0))
lungs <- rbind(c(0, exp(-6), exp(-9)), c(0, 0, exp(-6)), c(0, 0, 0))
normals <- list(hmmNorm(100, 16), hmmNorm(54, 18), hmmIdent(999))

fit <- function() switch(arguments[2],
  "cav" = msm(state ~ years, PTNUM, cav, both_ways),
  "exact deaths" = msm(state ~ years, PTNUM, cav, both_ways, deathexact = 4),
  "sex on two rates" = msm(state ~ years, PTNUM, cav, both_ways, deathexact = 4,
                           covariates = list("1-2" = ~sex, "1-4" = ~sex)),
  "sex on all" = msm(state ~ years, PTNUM, cav, both_ways, deathexact = 4, covariates = ~sex),
  # Without the scale, the optimiser overflows.
  "two covariates" = msm(state ~ years, PTNUM, cav[!is.na(cav$ihd), ], both_ways, deathexact = 4,
                         covariates = ~ dage + ihd, control = list(fnscale = 1000)),
  "misclassified" = msm(state ~ years, PTNUM, cav, one_way, ematrix = errors, deathexact = 4,
                        obstrue = firstobs),
  "fev" = msm(fev ~ days, ptnum, fev, lungs, deathexact = 3, hmodel = normals),
  "fev with acute" = msm(fev ~ days, ptnum, fev, lungs, deathexact = 3, hmodel = normals,
                         hcovariates = list(~acute, ~acute, NULL), hcovinits = list(-8, -8, NULL),
                         hconstraint = list(acute = c(1, 1))))
seconds <- numeric()
for (again in 1:3) seconds[again] <- system.time(result <- fit())[["elapsed"]]
cat(format(result$minus2loglik, digits = 10), min(seconds), "\n")
