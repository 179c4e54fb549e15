//! Checks of checkpoints and error logs.
