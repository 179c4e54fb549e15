//! Checks of PyTorch plans.
