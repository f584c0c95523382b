library(testthat)
library(trainsize)

test_check("trainsize")
