"""A seeded country with its calls, and the truth behind them."""
