"""`compare`: the kinds of model, how they are judged, and the result."""
