"""Ways to solve Levenberg-Marquardt's damped system, and the choice among them."""
