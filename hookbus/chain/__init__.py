"""Events, matchers, handlers and the rule that runs them. Standard library only."""
