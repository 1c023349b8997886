"""The places in the tables that kernels read. Importing this does not load Numba."""

KIND, L1, L2, PARAMETER, GROUPED = range(5)  # entries of `shape`
ELASTIC, POWER, MCP, SCAD = range(4)  # kinds
FACTOR, UNIT, LOWER, UPPER, GROUP_WEIGHT = range(5)  # rows of `table`
END, TERMS, TIES = range(3)  # columns of Cox's `times`
