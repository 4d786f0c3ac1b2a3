"""A question's way from its panel to a decision: seats, opinions, rounds and mediation."""
