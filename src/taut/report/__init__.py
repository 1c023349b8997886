"""Self-contained HTML pages. They show results and fit nothing."""
