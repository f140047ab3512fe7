"""Changes that let a refused pod fit. This package only guesses at them: the engine's rules say which ones work."""
