"""The commands for HMMs, a module each. `data` loads a model and reads its data, `fit_options`
holds the options of `fit` and `backtest`, and `parsing` reads the values of options."""
