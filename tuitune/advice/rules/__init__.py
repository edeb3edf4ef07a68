"""Each rule is a pure function from a situation to what it observes there."""
