"""From programs to DAGs and batch plans, and the loop that runs a plan."""
