"""The commands for HMMs, a module each, and the options and reading that they share."""
